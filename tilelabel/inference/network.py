"""Running a bundle over batches of blocks, on whichever back end works."""

import shutil
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from importlib.metadata import entry_points
from typing import NamedTuple, Protocol

import numpy as np

from api_schemas.model_card import ModelCard
from api_schemas.options import Device
from tilelabel.errors import DeviceError, ModelError
from tilelabel.geometry.preprocess import NetworkInputs, preprocess
from tilelabel.geometry.pyramid import Pyramid, join_pyramids
from tilelabel.geometry.wide_context import NO_WIDE_CONTEXT
from tilelabel.inference.bundle import Bundle

GPU_BATCH_POINTS = 1_000_000
GPU_CALLS = 2  # at once: one computes while the other is copied over
CPU_HEAD_BATCH, GPU_HEAD_BATCH = 4096, 1 << 18  # points; on a CPU, what stays in the cache
_EXTRAS = {"onnx": "cpu", "torch": "torch"}  # that install each back end


class Backend(Protocol):
    """Threads may share one. It raises MemoryError when its device is full."""

    provider: str

    def embed(self, features: np.ndarray, pyramid: Pyramid) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """Run the backbone, and return the head: from points' voxels and features to their class probabilities."""


class Request(NamedTuple):
    """The class probabilities of a block's `points` are to be added to the (len(points), classes) `sums`."""

    inputs: NetworkInputs
    points: np.ndarray
    sums: np.ndarray


class Network:
    """A back end, proven by a trial run."""

    def __init__(self, card: ModelCard, backend: Backend, on_gpu: bool) -> None:
        self.card, self.provider, self._backend = card, backend.provider, backend
        self.batch_points = GPU_BATCH_POINTS if on_gpu else 0  # blocks are joined until they hold this many
        self._head_batch = GPU_HEAD_BATCH if on_gpu else CPU_HEAD_BATCH
        self._most_voxels = np.inf  # falls when the device runs out of memory
        self._turn: AbstractContextManager[object] = threading.Semaphore(GPU_CALLS) if on_gpu else nullcontext()
        trial = preprocess(np.zeros((1, 3), np.int32), np.zeros(1, np.uint8), NO_WIDE_CONTEXT, card.preprocessing)
        self.add_probabilities([Request(trial, np.zeros(1, np.int32), np.zeros((1, len(card.classes)), np.float32))])

    def add_probabilities(self, batch: list[Request]) -> None:
        features = [request.inputs.voxel_features for request in batch]
        voxels = sum(map(len, features))
        if len(batch) == 1 or voxels <= self._most_voxels:
            pyramid = join_pyramids([request.inputs.pyramid for request in batch])
            try:
                with self._turn:
                    classify = self._backend.embed(np.concatenate(features) if batch[1:] else features[0], pyramid)
            except MemoryError:
                if len(batch) == 1:
                    raise DeviceError(f"{self.provider} ran out of memory on one block of {voxels:,} voxels") from None
                self._most_voxels = min(self._most_voxels, voxels // 2)
            else:
                return self._classify(batch, classify)
        self.add_probabilities(batch[: len(batch) // 2])
        return self.add_probabilities(batch[len(batch) // 2 :])

    def _classify(self, batch: list[Request], classify: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> None:
        first_voxel = 0
        for inputs, points, sums in batch:
            start = 0
            while len(part := points[start : start + self._head_batch]):
                voxels, features = inputs.grid.voxel_of_point.take(part) + first_voxel, inputs.point_features(part)
                try:
                    with self._turn:
                        sums[start : start + len(part)] += classify(voxels, features)
                    start += len(part)
                except MemoryError:
                    if len(part) <= CPU_HEAD_BATCH:
                        raise DeviceError(f"{self.provider} ran out of memory on {len(part):,} points") from None
                    self._head_batch = len(part) // 2
            first_voxel += len(inputs.voxel_features)


def load_network(bundle: Bundle, device: Device, backend: str = "auto") -> Network:
    """A library may list CUDA without a GPU and fall back quietly, so only a run shows that it works."""
    names, failures = ["onnx", "torch"] if backend == "auto" else [backend], []
    for name in names if device != "cpu" else ():
        if name == "torch" and backend == device == "auto" and not shutil.which("nvidia-smi"):
            continue  # importing torch takes seconds
        try:
            return _load(bundle, name, on_gpu=True)
        except Exception as error:  # the libraries' errors have no narrower base
            failures.append(_first_line(error))
    if device == "cuda":
        raise DeviceError(f"CUDA does not work here: {'; '.join(failures)}")
    for name in names:
        try:
            return _load(bundle, name, on_gpu=False)
        except ModuleNotFoundError:
            continue
        except Exception as error:
            raise ModelError(f"the model {bundle.card.name!r} does not run: {_first_line(error)}") from error
    raise ModelError(f"nothing here can run a model: install the project with its [{_EXTRAS[names[0]]}] extra")


def _load(bundle: Bundle, name: str, on_gpu: bool) -> Network:
    # Entry points keep torch out of this package.
    return Network(bundle.card, entry_points(group="tilelabel.backends")[name].load()(bundle, on_gpu), on_gpu)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
