"""A bundle's graphs on ONNX Runtime."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime

from tilelabel.geometry.pyramid import Pyramid
from tilelabel.inference.bundle import BACKBONE_FILE, HEAD_FILE, Bundle

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
SLAB_INPUT, _SLAB = "voxels_at_once", {CPU: 512, CUDA: 1 << 30}  # whose neighbours the backbone gathers
_PROVIDER_OPTIONS = {CPU: {}, CUDA: {"use_tf32": "0"}}  # TF32 is too coarse for differences of positions
_OUT_OF_MEMORY = ("failed to allocate", "out of memory", "bad_alloc", "alloc_failed")


def backbone_feed(features: np.ndarray, pyramid: Pyramid) -> dict[str, np.ndarray]:
    """The backbone graph's inputs by name, in the order of the network's arguments."""
    levels = {f"{kind}_{level}": array for kind, arrays in vars(pyramid).items() for level, array in enumerate(arrays)}
    return {"voxel_features": features} | levels


class OnnxBackend:
    def __init__(self, bundle: Bundle, on_gpu: bool) -> None:
        self.provider = CUDA if on_gpu else CPU
        if self.provider not in onnxruntime.get_available_providers():
            raise RuntimeError("onnxruntime-gpu is not installed")
        self._backbone = _open_session(bundle.folder / BACKBONE_FILE, self.provider)
        self._head = _open_session(bundle.folder / HEAD_FILE, self.provider)

    def embed(self, features: np.ndarray, pyramid: Pyramid) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        slab = {SLAB_INPUT: np.array([_SLAB[self.provider]], np.int64)}
        embeddings = _run(self._backbone, backbone_feed(features, pyramid) | slab)

        def classify(voxels: np.ndarray, point_features: np.ndarray) -> np.ndarray:
            feed = {"embeddings": embeddings.take(voxels, axis=0), "point_features": point_features}
            return _run(self._head, feed)

        return classify


def _run(session: onnxruntime.InferenceSession, feed: dict[str, np.ndarray]) -> np.ndarray:
    try:
        return session.run(None, {entry.name: feed[entry.name] for entry in session.get_inputs()})[0]
    except Exception as error:  # ONNX Runtime tells the cause only in words
        if any(words in str(error).lower() for words in _OUT_OF_MEMORY):
            raise MemoryError from error
        raise


def _open_session(graph: Path, provider: str) -> onnxruntime.InferenceSession:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1  # the cores are spent on whole blocks
    settings.enable_mem_pattern = False  # no two blocks have the same shapes
    settings.log_severity_level = 4  # failures are raised
    session = onnxruntime.InferenceSession(graph.read_bytes(), settings, [(provider, _PROVIDER_OPTIONS[provider])])
    session.disable_fallback()
    if session.get_providers()[0] != provider:
        raise RuntimeError("its libraries or a GPU are missing")
    return session
