import json
import subprocess
import sys

import laspy
import numpy as np
import pyproj
import pytest

import tilelabel
from tests.support.clouds import classes_of, make_las, merged, pdal_environment, wkt, write_ply, xyz_columns
from tests.support.servers import serving
from tilelabel.errors import BadFileError


def unchanged(test_data, source, result):
    checker = [sys.executable, test_data.parent / "tools/check_unchanged.py", source, result]
    return subprocess.run(checker, capture_output=True, text=True).stdout.strip()


def test_a_real_suburb_through_the_service(test_data, tmp_path):
    las = laspy.read(test_data / "airborne/val/france_suburb.laz")
    truth = merged(np.array(las.classification))
    las.classification[:] = 0
    las.write(tmp_path / "in.laz")
    with serving(tmp_path) as service:
        service.label(tmp_path / "in.laz", tmp_path / "out.laz")
        service.label(write_ply(tmp_path / "in.ply", xyz_columns(las.xyz)), tmp_path / "from_ply.las")
    labels, from_ply = merged(classes_of(tmp_path / "out.laz")), laspy.read(tmp_path / "from_ply.las")
    assert (labels == truth).mean() >= 0.93
    assert ((labels == 6) & (truth == 6)).sum() / ((labels == 6) | (truth == 6)).sum() >= 0.6
    assert unchanged(test_data, tmp_path / "in.laz", tmp_path / "out.laz") == "unchanged"
    assert (merged(np.array(from_ply.classification)) == truth).mean() >= 0.9
    assert abs(from_ply.xyz - las.xyz).max() < 1e-6


def test_unusual_las_files_change_in_class_only(test_data, tmp_path):
    outcomes = {}
    for source in (test_data / "formats").glob("*.la[sz]"):
        tilelabel.label(source, tmp_path / source.name)
        outcomes[source.name] = unchanged(test_data, source, tmp_path / source.name)
    assert set(outcomes.values()) == {"unchanged"}, outcomes


def test_unusual_las_files_gain_confidence_and_lose_nothing(test_data, tmp_path):
    for source in (test_data / "formats").glob("*.la[sz]"):
        tilelabel.label(source, tmp_path / "plain.las")
        tilelabel.label(source, tmp_path / source.name, confidence=True)
        plain, wider = laspy.read(tmp_path / "plain.las"), laspy.read(tmp_path / source.name)
        before, after = (las.points.array.view(np.uint8).reshape(-1, las.point_format.size) for las in (plain, wider))
        assert np.array_equal(before, after[:, :-1]), source.name
        assert np.allclose(wider[list(wider.point_format.dimension_names)[-1]], after[:, -1] / 100), source.name


def test_damage_in_a_layer_that_labelling_does_not_need_is_refused(test_data, tmp_path):
    data = bytearray((test_data / "formats/laspy_append-bug.laz").read_bytes())
    data[77_824 : 77_824 + 4096] = bytes(4096)
    (tmp_path / "in.laz").write_bytes(data)
    with pytest.raises(BadFileError, match="damaged"):
        tilelabel.label(tmp_path / "in.laz", tmp_path / "out.laz")


def test_a_street_scan_gets_a_warning_and_airborne_tiles_get_none(test_data, tmp_path):
    street = tilelabel.label(test_data / "street/oakland_part3_an.ply", tmp_path / "out.las")
    assert "from a tripod or a vehicle" in street.warnings[0]
    for name in ("amsterdam_dense", "isprs_54", "mountain_lake"):
        assert tilelabel.label(test_data / f"airborne/val/{name}.laz", tmp_path / "out.las").warnings == []


def test_unusual_ply_files_are_labelled_unless_they_lack_z(test_data, tmp_path):
    refused = set()
    for source in (test_data / "formats").glob("*.ply"):
        try:
            assert tilelabel.label(source, tmp_path / "out.las").points == len(laspy.read(tmp_path / "out.las").points)
        except BadFileError:
            refused.add(source.name)
    assert refused == {"pdal_sized_dims.ply"}


@pytest.mark.parametrize("name", ["lasrs_autzen.copc.laz", "pdal_autzen_clip_4326.copc.laz"])
def test_copc_can_still_be_queried(test_data, tmp_path, name):
    tilelabel.label(test_data / "formats" / name, tmp_path / name)
    with laspy.CopcReader.open(tmp_path / name) as reader:
        assert sorted(reader.query().array.tolist()) == sorted(laspy.read(tmp_path / name).points.array.tolist())


def test_a_real_scene_gets_the_same_labels_however_it_is_saved(test_data, tmp_path):
    scene, rng, foot = laspy.read(test_data / "airborne/val/amsterdam_dense.laz"), np.random.default_rng(0), 1200 / 3937
    count, xyz = len(scene.points), scene.xyz + np.array([500_000, 5_000_000, 0])

    def labels(points, crs=32632, scale=0.001):
        las = make_las(points, scale=scale, vlrs=[wkt(crs)])
        las.return_number[:count], las.number_of_returns[:count] = scene.return_number, scene.number_of_returns
        las.write(tmp_path / "in.las")
        tilelabel.label(tmp_path / "in.las", tmp_path / "out.las")
        return merged(classes_of(tmp_path / "out.las"))[:count]

    noise = rng.choice(xyz[scene.classification == 2], count // 200)
    noise[:, 2] -= rng.uniform(2, 30, len(noise))
    degrees = np.column_stack(pyproj.Transformer.from_crs(32632, 4326, always_xy=True).transform(*xyz.T))
    in_metres, others = (
        labels(xyz),
        {
            "feet, elsewhere": labels((xyz + np.array([777.7, 333.3, 55.5])) / foot, 2263),
            "Z in feet": labels(xyz / [1, 1, foot], "EPSG:32632+6360"),
            "degrees": labels(degrees, 4326, [1e-7, 1e-7, 0.001]),
            "low noise": labels(np.vstack([xyz, noise])),
            "stray point": labels(np.vstack([xyz, [0, 0, 0]]), scale=0.01),
        },
    )
    shares = {name: (each == in_metres).mean() for name, each in others.items()}
    assert min(shares.values()) >= 0.97, shares


def seen_by_pdal(path):
    """The CRS and the number of points, or None."""
    run = subprocess.run(["pdal", "info", "--metadata", "--stats", path], capture_output=True, env=pdal_environment())
    if run.returncode:
        return None
    info = json.loads(run.stdout.decode(errors="replace"))
    return info["metadata"].get("srs", {}).get("compoundwkt", ""), {
        each["count"] for each in info["stats"]["statistic"]
    }


def test_pdal_finds_the_same_points_and_crs_in_each_result(test_data, tmp_path):
    before = {path: seen for path in (test_data / "formats").glob("*.[lp][al][szy]") if (seen := seen_by_pdal(path))}
    before.pop(test_data / "formats/pdal_sized_dims.ply", None)
    for source, seen in before.items():
        tilelabel.label(source, tmp_path / source.name)
        assert seen_by_pdal(tmp_path / source.name) == seen, source.name
    assert len(before) > 20
