import numpy as np
import onnxruntime
import pytest
import torch

import tilelabel
from model_export.simulation.simulator import simulate
from tests.support.clouds import classes_of, write_las
from tilelabel.errors import DeviceError, ModelError
from tilelabel.inference.network import Network, load_network
from tilelabel.inference.onnx_backend import CPU, CUDA, OnnxBackend


class SmallDevice(OnnxBackend):
    """The CPU, with the memory of a GPU that holds only so many voxels."""

    def __init__(self, bundle, voxels):
        super().__init__(bundle, on_gpu=False)
        self.voxels, self.calls = voxels, []

    def embed(self, features, pyramid):
        self.calls.append(len(features) <= self.voxels)
        if not self.calls[-1]:
            raise MemoryError
        head = super().embed(features, pyramid)

        def classify(voxels, point_features):
            if len(voxels) > self.voxels / 4:
                raise MemoryError
            return head(voxels, point_features)

        return classify


@pytest.fixture(scope="module")
def tile(tmp_path_factory):
    """A tile of twelve blocks, and its labels from ONNX Runtime on the CPU."""
    folder = tmp_path_factory.mktemp("backends")
    tilelabel.label(write_las(folder / "in.las", simulate(450, 0.2).xyz), folder / "out.las", device="cpu")
    return folder / "in.las", classes_of(folder / "out.las")


def label_as_on_a_gpu(tile, out, bundle, backend, monkeypatch):
    monkeypatch.setattr(
        "tilelabel.pipeline.context.load_network", lambda *_: Network(bundle.card, backend, on_gpu=True)
    )
    tilelabel.label(tile, out)
    return classes_of(out)


def test_batched_blocks_get_the_labels_of_single_ones(tile, tmp_path, bundle, monkeypatch):
    backend = SmallDevice(bundle, np.inf)
    assert (label_as_on_a_gpu(tile[0], tmp_path / "out.las", bundle, backend, monkeypatch) == tile[1]).mean() > 0.999
    assert len(backend.calls) <= 3  # one is the trial


def test_running_out_of_memory_shrinks_the_batch(tile, tmp_path, bundle, monkeypatch):
    backend = SmallDevice(bundle, 20_000)
    assert (label_as_on_a_gpu(tile[0], tmp_path / "out.las", bundle, backend, monkeypatch) == tile[1]).mean() > 0.999
    assert 1 <= backend.calls.count(False) <= 3


def test_a_block_too_large_for_the_device_is_named(tile, tmp_path, bundle, monkeypatch):
    with pytest.raises(DeviceError, match="out of memory on one block"):
        label_as_on_a_gpu(tile[0], tmp_path / "out.las", bundle, SmallDevice(bundle, 100), monkeypatch)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("device", ["cpu", "auto"])
def test_torch_gives_the_labels_of_onnx_runtime(tile, tmp_path, monkeypatch, device):
    monkeypatch.setenv("TILELABEL_BACKEND", "Torch")
    provider = tilelabel.label(tile[0], tmp_path / "out.las", device=device).provider
    assert provider == ("torch-cuda" if device == "auto" and torch.cuda.is_available() else "torch-cpu")
    assert (classes_of(tmp_path / "out.las") == tile[1]).mean() > 0.999


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_cuda_that_is_listed_but_does_not_work_is_never_claimed(village, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA, CPU])
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert tilelabel.label(village, tmp_path / "out.las").provider == CPU
    with pytest.raises(DeviceError, match=r"CUDA does not work.*torch finds no GPU"):
        tilelabel.label(village, tmp_path / "out.las", device="cuda")


@pytest.mark.parametrize(
    ("missing", "message"),
    [
        ("onnxruntime", r"install the project with its \[cpu\] extra"),
        ("other", "does not run: No module named 'other'"),
    ],
)
def test_only_a_missing_back_end_library_asks_for_its_extra(bundle, monkeypatch, missing, message):
    def fail(*_):
        raise ModuleNotFoundError(f"No module named {missing!r}", name=missing)

    monkeypatch.setattr(OnnxBackend, "__init__", fail)
    with pytest.raises(ModelError, match=message):
        load_network(bundle, "cpu", backend="onnx")
