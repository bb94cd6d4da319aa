"""From a checkpoint to a bundle, whose two ONNX graphs take any number of voxels and points."""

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
from model_export.training.batches import Batch, join
from model_export.training.checkpoint import Checkpoint
from tilelabel.geometry.preprocess import NetworkInputs, preprocess
from tilelabel.geometry.voxels import MM_PER_METRE
from tilelabel.geometry.wide_context import NO_WIDE_CONTEXT
from tilelabel.inference.bundle import BACKBONE_FILE, CARD_FILE, HEAD_FILE, WEIGHTS_FILE, Bundle
from tilelabel.inference.onnx_backend import backbone_feed

_EXAMPLE_POINTS = 3000  # at least, in the block that the network is traced on
_EXAMPLE_FLATNESS = 50  # that block's width over its height


class _Embeddings(nn.Module):
    """The backbone as it is exported: plain lists in, and only the embeddings out."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, features: Tensor, levels: tuple[list[Tensor], ...]) -> Tensor:
        embeddings, _ = self.backbone(features, Levels(*levels))
        return embeddings


class _Probabilities(nn.Module):
    """The head as it is exported, with a softmax."""

    def __init__(self, head: Head) -> None:
        super().__init__()
        self.head = head

    def forward(self, embeddings: Tensor, point_features: Tensor) -> Tensor:
        return self.head(embeddings, point_features).softmax(dim=1)


def export_bundle(checkpoint: Checkpoint, folder: Path, description: str = "") -> Bundle:
    """Write a bundle named after `folder`. An older bundle there is replaced only once the new one is complete."""
    network = checkpoint.network()
    card = checkpoint.card(folder.resolve().name, description)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as name:
        staging = Path(name)
        (staging / WEIGHTS_FILE).write_bytes(weights_to_bytes(network.state_dict()))
        (staging / CARD_FILE).write_text(card.model_dump_json(indent=2) + "\n", encoding="utf-8")
        _write_graphs(network, card.preprocessing, staging)
        for file in staging.iterdir():
            file.replace(folder / file.name)
    return Bundle.load(folder)


def _write_graphs(network: Segmenter, settings: Preprocessing, folder: Path) -> None:
    """Write the backbone's and the head's graph. The network is changed, and can no longer be trained."""
    network.eval().fold_norms()
    block = _example_block(settings)
    batch = join([block], [np.arange(len(block.xyz))])
    input_names = list(backbone_feed(block.voxel_features, block.pyramid))
    onnx.save(_backbone_graph(network, batch, input_names), folder / BACKBONE_FILE)
    onnx.save(_head_graph(network, batch), folder / HEAD_FILE)


def _example_block(settings: Preprocessing) -> NetworkInputs:
    """A random block with several voxels on every level: the exporter takes a size of one for a constant."""
    width_mm = settings.voxel_width * MM_PER_METRE * 2 ** (settings.levels + 1)
    far_corner = [width_mm, width_mm, width_mm / _EXAMPLE_FLATNESS]
    count = _EXAMPLE_POINTS + 4**settings.levels  # a level of a random pyramid keeps a quarter
    xyz = np.random.default_rng(0).uniform(0, far_corner, (count, 3)).astype(np.int32)
    return preprocess(xyz, np.zeros(count, np.uint8), NO_WIDE_CONTEXT, settings)


def _backbone_graph(network: Segmenter, example: Batch, input_names: list[str]) -> onnx.ModelProto:
    level_count = len(example.levels.positions)
    rows = [{0: torch.export.Dim(f"voxels_{level}")} for level in range(level_count)]
    level_shapes = (rows, rows, rows[1:], rows[:-1])  # positions, neighbours, pools and parents
    model = _to_onnx(
        _Embeddings(network.backbone),
        example_inputs=(example.voxel_features, tuple(example.levels)),
        dynamic_shapes=(rows[0], level_shapes),
        input_names=input_names,
        output_name="voxel_embeddings",
    )
    reduce_in_slabs(model.graph)
    return model


def _head_graph(network: Segmenter, example: Batch) -> onnx.ModelProto:
    with torch.no_grad():
        voxel_embeddings, _ = network.backbone(example.voxel_features, example.levels)
    rows = {0: torch.export.Dim("points")}
    return _to_onnx(
        _Probabilities(network.head),
        example_inputs=(voxel_embeddings[example.voxel_of_point], example.point_features),
        dynamic_shapes=(rows, rows),
        input_names=["embeddings", "point_features"],
        output_name="probabilities",
    )


def _to_onnx(
    module: nn.Module,
    example_inputs: tuple[object, ...],
    dynamic_shapes: tuple[object, ...],
    input_names: list[str],
    output_name: str,
) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            module.eval(),
            example_inputs,
            input_names=input_names,
            output_names=[output_name],
            dynamic_shapes=dynamic_shapes,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with the exporting machine's paths
    del model.graph.metadata_props[:]
    return model
