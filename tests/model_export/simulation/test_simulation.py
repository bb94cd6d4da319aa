import laspy
import numpy as np
import pytest

from model_export.simulation.landscape import LANDSCAPES
from model_export.simulation.scanner import scan
from model_export.simulation.scene import Scene
from model_export.simulation.shapes import Clumps, Solid
from model_export.simulation.simulator import ORIGIN, simulate
from tests.support.servers import run_cli


def scans_of(*shapes, seeds=12):
    for seed in range(seeds):
        scene = Scene(40, np.random.default_rng(seed))
        for shape in shapes:
            (scene.solids if isinstance(shape, Solid) else scene.clumps).append(shape)
        yield scan(scene, 20)


def test_a_house_hides_the_ground_and_shows_its_roof_and_some_walls():
    walls = 0
    for returns in scans_of(Solid(20, 20, 0, 10, 5, -1, 6, side_pitch=0.6, rise=9)):
        along, across, z = (abs(returns.xyz[:, 0] - 20), abs(returns.xyz[:, 1] - 20), returns.xyz[:, 2])
        under_roof = (along < 9) & (across < 4)
        assert set(returns.classes[under_roof]) == {6}
        assert np.median(abs(z - 6 - 0.6 * (5 - across))[under_roof]) < 0.25
        assert set(returns.classes[(along > 11.5) | (across > 6.5)]) == {2}
        walls += ((z > 1) & (z < 5)).sum()
    assert walls > 500


def test_pulses_pass_through_an_open_crown_but_not_a_closed_one():
    def shares(extinction, opacity):
        scans = list(scans_of(Clumps(20, 20, 10, 12, 5, extinction, opacity, tufts=0)))
        multiple = np.mean([(each.number_of_returns[each.classes == 5] > 1).mean() for each in scans])
        return multiple, np.mean(
            [(each.classes[np.hypot(*(each.xyz[:, :2] - 20).T) < 4] == 2).mean() for each in scans]
        )

    assert min(shares(0.2, 0.3)) > 0.3
    assert max(shares(5, 1.4)) < 0.1


@pytest.mark.parametrize("landscape", LANDSCAPES)
@pytest.mark.parametrize(("size", "density"), [(10, 0.01), (10, 100), (300, 0.3)])
def test_returns_are_numbered_and_classes_fit_their_heights(landscape, size, density):
    for seed in range(4):
        made = simulate(size, density, seed, landscape)
        assert (abs((made.xyz - ORIGIN)[:, :2] - size / 2) <= size / 2).all()
        assert ((made.return_number >= 1) & (made.return_number <= made.number_of_returns)).all()
        assert set(made.classes) <= {1, 2, 3, 4, 5, 6, 7, 9, 14, 15, 17, 18}
        assert (made.heights[made.classes == 5] >= 2).all()
        if size == 300:
            assert np.median(abs(made.heights[made.classes == 2])) < 0.4


@pytest.mark.slow
def test_the_landscapes_hold_every_class():
    classes = [simulate(300, 0.5, seed, landscape).classes for landscape in LANDSCAPES for seed in range(3)]
    assert set(np.concatenate(classes)) == {1, 2, 3, 4, 5, 6, 7, 9, 14, 15, 17, 18}


def test_the_command_writes_the_same_scan_for_the_same_seed(tmp_path):
    assert run_cli("simulate", tmp_path / "a.las", "--size", 60, "--seed", 3, "--landscape", "City").returncode == 0
    written, made = laspy.read(tmp_path / "a.las"), simulate(60, seed=3, landscape="city")
    assert np.array_equal(written.classification, made.classes)
    assert abs(written.xyz - made.xyz).max() < 0.006
    assert len(simulate(60, seed=4, landscape="city").xyz) != len(made.xyz)
