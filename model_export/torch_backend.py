"""Inference in torch: for validation during training, and for GPU hosts that have torch but not onnxruntime-gpu."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

from model_export.networks.layers import Levels
from model_export.networks.segmenter import Segmenter
from tilelabel.geometry.pyramid import Pyramid
from tilelabel.inference.bundle import Bundle


def open_backend(bundle: Bundle, on_gpu: bool) -> "TorchBackend":
    """The back end for a bundle's weights."""
    if on_gpu and not torch.cuda.is_available():
        raise RuntimeError("torch finds no GPU")
    return TorchBackend(Segmenter.load(bundle), "cuda" if on_gpu else "cpu")


class TorchBackend:
    """A back end that runs a `Segmenter`. The network is changed, and can no longer be trained."""

    def __init__(self, network: Segmenter, device: str) -> None:
        self.provider = f"torch-{device}"
        self._device = device
        network.eval().fold_norms()
        self._network = network.to(device)

    def embed(self, features: np.ndarray, pyramid: Pyramid) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """Run the backbone on (V, C) voxel features, and return a function that runs the head on its embeddings."""
        with _inference_mode():
            levels = Levels.of(pyramid, self._to_device)
            embeddings, _ = self._network.backbone(self._to_device(features), levels)

        def classify(voxel_of_point: np.ndarray, point_features: np.ndarray) -> np.ndarray:
            """The (N, classes) probabilities of N points."""
            with _inference_mode():
                point_embeddings = embeddings.index_select(0, self._to_device(voxel_of_point))
                logits = self._network.head(point_embeddings, self._to_device(point_features))
                return logits.softmax(dim=1).cpu().numpy()

        return classify

    def _to_device(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self._device)


@contextmanager
def _inference_mode() -> Iterator[None]:
    """torch's inference mode, in which a full GPU raises Python's MemoryError."""
    try:
        with torch.inference_mode():
            yield
    except torch.OutOfMemoryError as error:
        raise MemoryError from error
