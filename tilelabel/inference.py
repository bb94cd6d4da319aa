"""Running a bundle's graphs on ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnxruntime

from api_schemas.model_card import ModelCard
from api_schemas.options import Device
from tilelabel.bundle import BACKBONE_FILE, HEAD_FILE, Bundle
from tilelabel.errors import DeviceError, ModelError
from tilelabel.geometry.preprocess import NetworkInputs, preprocess

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_HEAD_BATCH = {CPU: 4096, CUDA: 1 << 19}  # points; on a CPU, what stays in the cache
_PROVIDER_OPTIONS = {CPU: {}, CUDA: {"use_tf32": "0"}}  # TF32 is too coarse for differences of positions


def backbone_feed(inputs: NetworkInputs) -> dict[str, np.ndarray]:
    """The backbone graph's inputs by name, in the order of the network's arguments."""
    levels = {
        f"{kind}_{level}": array for kind, arrays in vars(inputs.pyramid).items() for level, array in enumerate(arrays)
    }
    return {"voxel_features": inputs.voxel_features} | levels


class Network:
    """A bundle, loaded on one provider and proven by a trial run. Threads may share it."""

    def __init__(self, bundle: Bundle, provider: str) -> None:
        self.card: ModelCard = bundle.card
        self.provider = provider
        self._backbone = _open_session(bundle.folder / BACKBONE_FILE, provider)
        self._head = _open_session(bundle.folder / HEAD_FILE, provider)
        self._head_inputs = [entry.name for entry in self._head.get_inputs()]
        trial = preprocess(np.zeros((1, 3), np.int32), np.zeros(1, np.uint8), self.card.preprocessing)
        self.add_probabilities(trial, np.zeros(1, np.int32), np.zeros((1, len(self.card.classes)), np.float32))

    def add_probabilities(self, inputs: NetworkInputs, points: np.ndarray, sums: np.ndarray) -> None:
        """Add the class probabilities of a block's `points` to the (len(points), classes) `sums`."""
        (embeddings,) = self._backbone.run(None, backbone_feed(inputs))
        size = _HEAD_BATCH[self.provider]
        for start in range(0, len(points), size):
            batch = points[start : start + size]
            feed = {"embeddings": embeddings.take(inputs.grid.voxel_of_point.take(batch), axis=0)}
            if "point_features" in self._head_inputs:
                feed["point_features"] = inputs.point_features(batch)
            sums[start : start + size] += self._head.run(None, feed)[0]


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


def load_network(bundle: Bundle, device: Device) -> Network:
    """ONNX Runtime lists CUDA without a GPU and falls back quietly, so only a run shows that it works."""
    if device != "cpu":
        try:
            if CUDA not in onnxruntime.get_available_providers():
                raise RuntimeError("onnxruntime-gpu is not installed")
            return Network(bundle, CUDA)
        except Exception as error:  # ONNX Runtime's errors have no narrower base
            if device == "cuda":
                raise DeviceError(f"CUDA does not work here: {_first_line(error)}") from error
    try:
        return Network(bundle, CPU)
    except Exception as error:
        raise ModelError(f"the model {bundle.card.name!r} does not run: {_first_line(error)}") from error


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
