"""From a checkpoint to a bundle whose graphs take any number of points."""

import logging
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from safetensors.torch import save as weights_to_bytes
from torch import Tensor, nn

from api_schemas.model_card import Preprocessing
from model_export.networks.layers import Backbone, Head, Levels
from model_export.networks.segmenter import Segmenter
from model_export.slabs import reduce_in_slabs
from model_export.training.batches import join
from model_export.training.checkpoint import Checkpoint
from tilelabel.geometry.preprocess import NetworkInputs, preprocess
from tilelabel.geometry.voxels import MM_PER_METRE
from tilelabel.geometry.wide_context import NO_WIDE_CONTEXT
from tilelabel.inference.bundle import BACKBONE_FILE, CARD_FILE, HEAD_FILE, WEIGHTS_FILE, Bundle
from tilelabel.inference.onnx_backend import backbone_feed


class _Embeddings(nn.Module):
    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, features: Tensor, levels: tuple[list[Tensor], ...]) -> Tensor:
        return self.backbone(features, Levels(*levels))[0]


class _Probabilities(nn.Module):
    def __init__(self, head: Head) -> None:
        super().__init__()
        self.head = head

    def forward(self, embeddings: Tensor, point_features: Tensor) -> Tensor:
        return self.head(embeddings, point_features).softmax(1)


def export_bundle(checkpoint: Checkpoint, folder: Path, description: str = "") -> Bundle:
    """Write a bundle named after `folder`. An older bundle there is replaced only once the new one is complete."""
    network, card = checkpoint.network(), checkpoint.card(folder.resolve().name, description)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as name:
        staging = Path(name)
        (staging / WEIGHTS_FILE).write_bytes(weights_to_bytes(network.state_dict()))
        (staging / CARD_FILE).write_text(card.model_dump_json(indent=2) + "\n", encoding="utf-8")
        _export_graphs(network.eval(), card.preprocessing, staging)
        for file in staging.iterdir():
            file.replace(folder / file.name)
    return Bundle.load(folder)


def _export_graphs(network: Segmenter, settings: Preprocessing, folder: Path) -> None:
    network.fold_norms()
    block = _example_block(settings)
    batch = join([block], [np.arange(len(block.xyz))])
    arguments = (batch.voxel_features, tuple(batch.levels))
    voxels = [{0: torch.export.Dim(f"voxels_{level}")} for level in range(settings.levels)]
    shapes = (voxels[0], (voxels, voxels, voxels[1:], voxels[:-1]))
    backbone = _export(
        _Embeddings(network.backbone).eval(),
        arguments,
        shapes,
        list(backbone_feed(block.voxel_features, block.pyramid)),
        "voxel_embeddings",
    )
    reduce_in_slabs(backbone.graph)
    onnx.save(backbone, folder / BACKBONE_FILE)

    with torch.no_grad():
        embeddings = network.backbone(batch.voxel_features, batch.levels)[0][batch.voxel_of_point]
    points, names = {0: torch.export.Dim("points")}, ["embeddings", "point_features"]
    head = _Probabilities(network.head).eval()
    graph = _export(head, (embeddings, batch.point_features), (points, points), names, "probabilities")
    onnx.save(graph, folder / HEAD_FILE)


def _example_block(settings: Preprocessing) -> NetworkInputs:
    """Several voxels on every level: the exporter takes a size of one for a constant."""
    extent = settings.voxel_width * MM_PER_METRE * 2 ** (settings.levels + 1)
    xyz = (
        np.random.default_rng(0)
        .uniform(0, [extent, extent, extent / 50], (3000 + 4**settings.levels, 3))
        .astype(np.int32)
    )
    return preprocess(xyz, np.zeros(len(xyz), np.uint8), NO_WIDE_CONTEXT, settings)


def _export(
    module: nn.Module, arguments: tuple[object, ...], shapes: tuple[object, ...], inputs: list[str], output: str
) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            module, arguments, input_names=inputs, output_names=[output], dynamic_shapes=shapes, verbose=False
        )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with the exporting machine's paths
    del model.graph.metadata_props[:]
    return model
