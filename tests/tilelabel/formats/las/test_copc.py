import laspy
import numpy as np
import pytest

from tests.support.clouds import rewrite, write_copc, write_las


@pytest.fixture
def copc(tmp_path):
    return write_copc(tmp_path / "in.copc.laz")


@pytest.mark.parametrize("percents", [None, np.arange(350) % 101])
def test_each_level_can_be_queried_even_when_nodes_span_reads(copc, tmp_path, monkeypatch, percents):
    monkeypatch.setattr("tilelabel.formats.cloud.CHUNK_POINTS", 100)
    labels = np.random.default_rng(0).integers(1, 19, 350)
    with laspy.CopcReader.open(rewrite(copc, tmp_path / "out.copc.laz", labels, percents)) as reader:
        assert np.array_equal(reader.query(level=0).classification, labels[:70])
        assert sorted(reader.query(level=1).classification) == sorted(labels[70:])
        if percents is not None:
            assert np.array_equal(reader.query(level=0).array["confidence"], percents[:70])


def test_las_output_drops_the_index(copc, tmp_path):
    las = laspy.read(rewrite(copc, tmp_path / "out.las", np.ones(350)))
    assert (len(las.points), len(las.vlrs), len(las.evlrs)) == (350, 0, 0)


def test_a_plain_laz_with_leftover_records_stays_plain(tmp_path):
    source = write_las(tmp_path / "in.laz", [[1, 2, 3]], vlrs=[laspy.VLR("copc", 1, "", bytes(160))])
    las = laspy.read(rewrite(source, tmp_path / "out.laz", [6]))
    assert (list(las.classification), len(las.vlrs)) == ([6], 0)
