"""A bundle's weights on torch, for GPU hosts that have torch but not onnxruntime-gpu."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

from model_export.networks.layers import Levels
from model_export.networks.segmenter import Segmenter
from tilelabel.geometry.pyramid import Pyramid
from tilelabel.inference.bundle import Bundle


def open_backend(bundle: Bundle, on_gpu: bool) -> "TorchBackend":
    if on_gpu and not torch.cuda.is_available():
        raise RuntimeError("torch finds no GPU")
    return TorchBackend(Segmenter.load(bundle), "cuda" if on_gpu else "cpu")


class TorchBackend:
    def __init__(self, network: Segmenter, device: str) -> None:
        """The network is changed, and can no longer be trained."""
        self.provider, self._device = f"torch-{device}", device
        network.eval().fold_norms()
        self._network = network.to(device)

    def embed(self, features: np.ndarray, pyramid: Pyramid) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        with _inferring():
            levels = {kind: list(map(self._upload, arrays)) for kind, arrays in vars(pyramid).items()}
            embeddings, _ = self._network.backbone(self._upload(features), Levels(**levels))

        def classify(voxels: np.ndarray, point_features: np.ndarray) -> np.ndarray:
            with _inferring():
                own = embeddings.index_select(0, self._upload(voxels))
                return self._network.head(own, self._upload(point_features)).softmax(1).cpu().numpy()

        return classify

    def _upload(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self._device)


@contextmanager
def _inferring() -> Iterator[None]:
    try:
        with torch.inference_mode():
            yield
    except torch.OutOfMemoryError as error:
        raise MemoryError from error
