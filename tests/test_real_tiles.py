import subprocess
import sys

import laspy
import numpy as np
import pytest

import tilelabel
from tests.clouds import classes_of, merged, write_ply, xyz_columns
from tests.servers import serving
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
    verdicts = {}
    for source in (test_data / "formats").glob("*.la[sz]"):
        tilelabel.label(source, tmp_path / source.name)
        verdicts[source.name] = unchanged(test_data, source, tmp_path / source.name)
    assert set(verdicts.values()) == {"unchanged"}, verdicts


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


def test_unusual_ply_files_are_labelled_unless_they_lack_z_or_have_list_vertices(test_data, tmp_path):
    refused = set()
    for source in (test_data / "formats").glob("*.ply"):
        try:
            assert tilelabel.label(source, tmp_path / "out.las").points == len(laspy.read(tmp_path / "out.las").points)
        except BadFileError:
            refused.add(source.name)
    assert refused == {"pdal_sized_dims.ply", "assimp_issue623.ply"}


@pytest.mark.parametrize("name", ["lasrs_autzen.copc.laz", "pdal_autzen_clip_4326.copc.laz"])
def test_copc_can_still_be_queried(test_data, tmp_path, name):
    tilelabel.label(test_data / "formats" / name, tmp_path / name)
    with laspy.CopcReader.open(tmp_path / name) as reader:
        assert sorted(reader.query().array.tolist()) == sorted(laspy.read(tmp_path / name).points.array.tolist())
