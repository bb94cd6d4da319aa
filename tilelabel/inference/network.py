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
CPU_HEAD_BATCH = 4096  # points: what stays in the cache
GPU_HEAD_BATCH = 1 << 18  # points

# Each back end, in order of preference, with the library that it imports and the extra that installs that.
_LIBRARIES = {"onnx": "onnxruntime", "torch": "torch"}
_EXTRAS = {"onnx": "cpu", "torch": "torch"}

# From points' (N,) voxels and (N, features) to their (N, classes) probabilities.
Head = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Backend(Protocol):
    """A library that runs a bundle. Threads may share one. It raises MemoryError when its device is full."""

    provider: str

    def embed(self, features: np.ndarray, pyramid: Pyramid) -> Head:
        """Run the backbone on (V, features) voxels, and return the head that classifies their points."""


class Request(NamedTuple):
    """The class probabilities of a block's `points` are to be added to the (len(points), classes) `sums`."""

    inputs: NetworkInputs
    points: np.ndarray
    sums: np.ndarray


class Network:
    """A model on a back end, with batches that shrink to fit the device. Construction includes a trial run."""

    def __init__(self, card: ModelCard, backend: Backend, on_gpu: bool) -> None:
        self.card = card
        self.provider = backend.provider
        self.batch_points = GPU_BATCH_POINTS if on_gpu else 0  # blocks are joined until they hold this many
        self._backend = backend
        self._head_batch = GPU_HEAD_BATCH if on_gpu else CPU_HEAD_BATCH
        self._max_voxels = np.inf  # in a batch; falls when the device runs out of memory
        self._device_slot: AbstractContextManager[object] = threading.Semaphore(GPU_CALLS) if on_gpu else nullcontext()
        self._run_one_point()

    def _run_one_point(self) -> None:
        xyz = np.zeros((1, 3), np.int32)
        readings = np.zeros(1, np.uint8)
        inputs = preprocess(xyz, readings, NO_WIDE_CONTEXT, self.card.preprocessing)
        sums = np.zeros((1, len(self.card.classes)), np.float32)
        self.add_probabilities([Request(inputs, np.zeros(1, np.int32), sums)])

    def add_probabilities(self, batch: list[Request]) -> None:
        """Answer the requests: all at once, or in halves if the device cannot hold them."""
        head = self._embed(batch)
        if head is None:
            half = len(batch) // 2
            self.add_probabilities(batch[:half])
            self.add_probabilities(batch[half:])
            return
        first_voxel = 0
        for request in batch:
            self._classify(request, head, first_voxel)
            first_voxel += len(request.inputs.voxel_features)

    def _embed(self, batch: list[Request]) -> Head | None:
        """Run the backbone on the batch's blocks together. None if they must be split."""
        features = [request.inputs.voxel_features for request in batch]
        voxels = sum(map(len, features))
        is_one_block = len(batch) == 1
        if not is_one_block and voxels > self._max_voxels:
            return None
        pyramid = join_pyramids([request.inputs.pyramid for request in batch])
        try:
            with self._device_slot:
                return self._backend.embed(features[0] if is_one_block else np.concatenate(features), pyramid)
        except MemoryError:
            if is_one_block:
                raise DeviceError(f"{self.provider} ran out of memory on one block of {voxels:,} voxels") from None
            self._max_voxels = min(self._max_voxels, voxels // 2)
            return None

    def _classify(self, request: Request, head: Head, first_voxel: int) -> None:
        """Run the head on the request's points. Its block's voxels start at `first_voxel` of the batch."""
        inputs, points, sums = request
        start = 0
        while start < len(points):
            part = points[start : start + self._head_batch]
            voxels = inputs.grid.voxel_of_point.take(part) + first_voxel
            features = inputs.point_features(part)
            try:
                with self._device_slot:
                    sums[start : start + len(part)] += head(voxels, features)
                start += len(part)
            except MemoryError:
                if len(part) <= CPU_HEAD_BATCH:
                    raise DeviceError(f"{self.provider} ran out of memory on {len(part):,} points") from None
                self._head_batch = len(part) // 2


def load_network(bundle: Bundle, device: Device, backend: str = "auto") -> Network:
    """The bundle on the first back end that works: on a GPU if `device` allows and one works, or else on the CPU."""
    names = list(_LIBRARIES) if backend == "auto" else [backend]
    if device == "cpu":
        return _load_on_cpu(bundle, names)

    # A library may list CUDA without a GPU and fall back quietly, so only a run shows that it works.
    failures = []
    for name in names:
        if name == "torch" and backend == device == "auto" and not shutil.which("nvidia-smi"):
            continue  # importing torch takes seconds
        try:
            return _load(bundle, name, on_gpu=True)
        except Exception as error:  # the libraries' errors have no narrower base
            failures.append(_first_line(error))
    if device == "cuda":
        raise DeviceError(f"CUDA does not work here: {'; '.join(failures)}")
    return _load_on_cpu(bundle, names)


def _load_on_cpu(bundle: Bundle, names: list[str]) -> Network:
    """The bundle on the first of the named back ends whose library is installed."""
    for name in names:
        try:
            return _load(bundle, name, on_gpu=False)
        except Exception as error:
            is_not_installed = isinstance(error, ModuleNotFoundError) and error.name == _LIBRARIES[name]
            if not is_not_installed:
                raise ModelError(f"the model {bundle.card.name!r} does not run: {_first_line(error)}") from error
    raise ModelError(f"nothing here can run a model: install the project with its [{_EXTRAS[names[0]]}] extra")


def _load(bundle: Bundle, name: str, on_gpu: bool) -> Network:
    # Entry points keep torch out of this package.
    open_backend = entry_points(group="tilelabel.backends")[name].load()
    return Network(bundle.card, open_backend(bundle, on_gpu), on_gpu)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
