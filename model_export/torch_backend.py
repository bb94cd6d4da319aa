"""A bundle's weights on torch, for GPU hosts that have torch but not onnxruntime-gpu."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from safetensors.torch import load_file

from model_export.networks.pointnest import PointNest, PointNestConfig
from tilelabel.bundle import WEIGHTS_FILE, Bundle
from tilelabel.geometry.pyramid import Pyramid


class TorchBackend:
    def __init__(self, bundle: Bundle, on_gpu: bool) -> None:
        if on_gpu and not torch.cuda.is_available():
            raise RuntimeError("torch finds no GPU")
        card, self._device = bundle.card, "cuda" if on_gpu else "cpu"
        self.provider = f"torch-{self._device}"
        self._network = PointNest(PointNestConfig.model_validate(card.network), card.preprocessing, len(card.classes))
        self._network.load_state_dict(load_file(bundle.folder / WEIGHTS_FILE))
        self._network.eval().fold_norms()
        self._network.to(self._device)

    def embed(self, features: np.ndarray, pyramid: Pyramid) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        with _inferring():
            levels = {kind: list(map(self._upload, arrays)) for kind, arrays in vars(pyramid).items()}
            embeddings = self._network.backbone(self._upload(features), **levels)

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
