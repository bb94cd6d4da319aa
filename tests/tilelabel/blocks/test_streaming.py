import os
import threading
import time
from contextlib import nullcontext
from pathlib import Path

import laspy
import numpy as np
import pytest

import tilelabel
from model_export.simulation.simulator import ORIGIN, simulate
from tests.support.clouds import classes_of, write_las
from tilelabel.blocks.batches import plan_batches
from tilelabel.blocks.subsampling import choose_subsample, subsample_rows
from tilelabel.errors import BadFileError, BadOptionError
from tilelabel.runtime.parallel import ordered_map


def labels_of(folder, xyz):
    tilelabel.label(write_las(folder / "in.las", xyz), folder / "out.las", confidence=True)
    assert laspy.read(folder / "out.las").points.array["confidence"].all()  # a point with no vote has none
    return classes_of(folder / "out.las")


def test_a_subsample_has_points_of_the_same_cell_in_any_order():
    rng = np.random.default_rng(0)
    xyz, returns = rng.integers(-2000, 2000, (30_000, 3), np.int32), rng.integers(0, 99, 30_000, np.uint8)
    orders = np.array_split(np.arange(30_000), 1), np.array_split(rng.permutation(30_000), 7)
    plain, shuffled = (
        choose_subsample(lambda o=o: ((xyz[part], returns[part]) for part in o), 1500, returns.dtype) for o in orders
    )
    assert (plain.cell, len(plain.xyz)) == (400, 1000)
    assert np.array_equal(plain.xyz[subsample_rows(plain, xyz)] // 400, xyz // 400)
    assert np.array_equal(plain.xyz[subsample_rows(plain, xyz)], shuffled.xyz[subsample_rows(shuffled, xyz)])


@pytest.mark.slow
def test_dense_blocks_among_others_get_nearly_the_same_labels_in_any_order(tmp_path, monkeypatch):
    xyz = simulate(size=100, density=12).xyz - ORIGIN - [25, 25, 0]  # most of it in one of four blocks
    xyz = np.vstack([xyz, np.tile([60, 60, 300], (200_000, 1))])
    order, roomy = np.random.default_rng(0).permutation(len(xyz)), labels_of(tmp_path, xyz)
    monkeypatch.setattr("tilelabel.blocks.block_store.MAX_BLOCK_POINTS", 150_000)
    monkeypatch.setattr("tilelabel.formats.cloud.CHUNK_POINTS", 30_000)
    dense = labels_of(tmp_path, xyz)
    assert 0.97 < (dense == roomy)[:-200_000].mean() < 1
    assert len(set(dense[-200_000:])) == 1
    assert np.array_equal(labels_of(tmp_path, xyz[order]), dense[order])


def test_a_stray_point_far_away_changes_no_other_label(tmp_path):
    xyz = simulate(size=50).xyz
    assert np.array_equal(labels_of(tmp_path, np.vstack([xyz, xyz[0] + [1e6, 0, 0]]))[:-1], labels_of(tmp_path, xyz))


def test_a_volume_full_of_points_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("tilelabel.geometry.preprocess.MAX_VOXELS", 5000)
    with pytest.raises(BadFileError, match="voxels of one block"):
        labels_of(tmp_path, np.random.default_rng(0).uniform(30, 130, (6000, 3)))


@pytest.mark.parametrize("stops_in", ["tile", "infer", None])
def test_no_scratch_file_outlives_a_run(village, tmp_path, monkeypatch, stops_in):
    def cancel(stage, percent):
        if stage == stops_in:
            raise TimeoutError

    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    with pytest.raises(TimeoutError) if stops_in else nullcontext():
        tilelabel.label(village, tmp_path / "out.las", on_progress=cancel)
    still_open = [os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()]
    assert not [*scratch.iterdir(), *(path for path in still_open if path.startswith(str(scratch)))]


@pytest.mark.parametrize(("share", "most"), [(0.01, 4), (0.4, 2), (7, 1)])
def test_work_in_progress_stays_within_the_budget(share, most):
    running, counts, lock = set(), [], threading.Lock()

    def work(item):
        with lock:
            running.add(item)
            counts.append(len(running))
        time.sleep(0.05)
        running.remove(item)
        return item

    with ordered_map(work, [(item, share) for item in range(12)], threads=4) as results:
        assert list(results) == list(range(12))
    assert max(counts) == most


def test_small_blocks_are_batched_in_order():
    sizes = {(x, 0): 400 for x in range(7)}
    assert [len(keys) for keys, _ in plan_batches(sizes, 1000, 2400, 1 << 30)] == [3, 3, 1]
    assert [keys for keys, _ in plan_batches(sizes, 0, 2400, 1 << 30)] == [[key] for key in sizes]


def test_a_bad_setting_is_named(village, tmp_path, monkeypatch):
    monkeypatch.setenv("TILELABEL_MEMORY_MB", "lots")
    with pytest.raises(BadOptionError, match="memory_mb"):
        tilelabel.label(village, tmp_path / "out.las")
