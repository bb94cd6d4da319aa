"""The back end that runs a bundle's graphs on ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnxruntime

from tilelabel.geometry.pyramid import Pyramid
from tilelabel.inference.bundle import BACKBONE_FILE, HEAD_FILE, Bundle
from tilelabel.inference.network import Head

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
SLAB_INPUT = "voxels_at_once"  # the backbone's input that says of how many voxels it gathers the neighbours at once
_SLAB_VOXELS = {CPU: 512, CUDA: 1 << 30}  # what stays in a CPU's cache, and all on a GPU
_LOG_FATAL_ONLY = 4
_PROVIDER_OPTIONS = {CPU: {}, CUDA: {"use_tf32": "0"}}  # TF32 is too coarse for differences of positions
_OUT_OF_MEMORY = ("failed to allocate", "out of memory", "bad_alloc", "alloc_failed")


def backbone_feed(features: np.ndarray, pyramid: Pyramid) -> dict[str, np.ndarray]:
    """The backbone graph's inputs by name, in the order of the network's arguments."""
    feed = {"voxel_features": features}
    for kind, arrays in vars(pyramid).items():
        for level, array in enumerate(arrays):
            feed[f"{kind}_{level}"] = array
    return feed


class OnnxBackend:
    """A `Backend` with one session for the backbone and one for the head."""

    def __init__(self, bundle: Bundle, on_gpu: bool) -> None:
        self.provider = CUDA if on_gpu else CPU
        if self.provider not in onnxruntime.get_available_providers():
            raise RuntimeError("onnxruntime-gpu is not installed")
        self._backbone = _open_session(bundle.folder / BACKBONE_FILE, self.provider)
        self._head = _open_session(bundle.folder / HEAD_FILE, self.provider)

    def embed(self, features: np.ndarray, pyramid: Pyramid) -> Head:
        slab = {SLAB_INPUT: np.array([_SLAB_VOXELS[self.provider]], np.int64)}
        embeddings = _run(self._backbone, backbone_feed(features, pyramid) | slab)

        def classify(voxels: np.ndarray, point_features: np.ndarray) -> np.ndarray:
            feed = {"embeddings": embeddings.take(voxels, axis=0), "point_features": point_features}
            return _run(self._head, feed)

        return classify


def _run(session: onnxruntime.InferenceSession, feed: dict[str, np.ndarray]) -> np.ndarray:
    """The graph's first output. `feed` may hold inputs that the graph does not take."""
    try:
        inputs = {entry.name: feed[entry.name] for entry in session.get_inputs()}
        return session.run(None, inputs)[0]
    except Exception as error:  # ONNX Runtime tells the cause only in words
        if any(words in str(error).lower() for words in _OUT_OF_MEMORY):
            raise MemoryError from error
        raise


def _open_session(graph: Path, provider: str) -> onnxruntime.InferenceSession:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1  # the cores are spent on whole blocks
    settings.enable_mem_pattern = False  # no two blocks have the same shapes
    settings.log_severity_level = _LOG_FATAL_ONLY  # failures are raised
    session = onnxruntime.InferenceSession(graph.read_bytes(), settings, [(provider, _PROVIDER_OPTIONS[provider])])
    session.disable_fallback()
    if session.get_providers()[0] != provider:
        raise RuntimeError("its libraries or a GPU are missing")
    return session
