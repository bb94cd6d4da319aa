import laspy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from laspy.vlrs.vlrlist import VLRList

from tests.clouds import classes_of, make_las, rewrite, write_las
from tilelabel.errors import BadFileError, BadOptionError
from tilelabel.formats import open_cloud
from tilelabel.formats.output import choose_writer


def noisy_las(point_format, count=300, seed=0):
    """Random bytes in every field, with an extra dimension, a VLR and an EVLR."""
    las = make_las(np.zeros((count, 3)), point_format=point_format, vlrs=[laspy.VLR("vendor", 1, "", b"\xff\0kept")])
    las.add_extra_dim(laspy.ExtraBytesParams("echo", "u2"))
    raw = las.points.array.view(np.uint8)
    raw[:] = np.random.default_rng(seed).integers(0, 256, len(raw))
    las.evlrs = VLRList([laspy.VLR("vendor", 2, "", b"at the end")])
    return las


def read(path):
    return laspy.read(path, laz_backend=laspy.LazBackend.Laszip)


@given(st.integers(0, 10), st.integers(1, 300), st.integers(0, 2**32))
def test_only_the_class_bits_change(tmp_path, point_format, count, seed):
    las, source = noisy_las(point_format, count, seed), tmp_path / "in.las"
    las.write(source)
    labels = np.arange(count) % 19
    result = rewrite(source, tmp_path / "out.las", labels)
    assert np.array_equal(read(result).classification, labels)
    assert rewrite(result, tmp_path / "back.las", las.classification).read_bytes() == source.read_bytes()


@pytest.mark.parametrize("point_format", range(11))
def test_compression_loses_nothing(tmp_path, point_format):
    las, source = noisy_las(point_format), tmp_path / "in.las"
    las.write(source)
    compressed = rewrite(source, tmp_path / "out.laz", las.classification)
    assert read(compressed).points.array.tobytes() == las.points.array.tobytes()
    assert read(compressed).evlrs[0].record_data == b"at the end"
    assert rewrite(compressed, tmp_path / "back.las", las.classification).read_bytes() == source.read_bytes()


@given(
    st.integers(6, 10),
    st.sampled_from([1, 2, 300, 50_000, 50_001]),
    st.sampled_from([1, 2, 256]),
    st.sampled_from([laspy.LazBackend.Lazrs, laspy.LazBackend.Laszip]),
)
def test_layered_laz_changes_only_in_its_class_layer(tmp_path, monkeypatch, point_format, count, codes, backend):
    monkeypatch.setattr("tilelabel.formats.cloud.CHUNK_POINTS", 20_000)
    source, labels = tmp_path / "in.laz", np.random.default_rng(0).integers(256 - codes, 256, count)
    noisy_las(point_format, count).write(source, laz_backend=backend)
    result = rewrite(source, tmp_path / "out.laz", labels)
    for reader in (laspy.LazBackend.Lazrs, laspy.LazBackend.Laszip):
        expected = laspy.read(source, laz_backend=reader)
        old_classes, expected.classification = np.array(expected.classification), labels
        assert laspy.read(result, laz_backend=reader).points.array.tobytes() == expected.points.array.tobytes()
    assert rewrite(result, tmp_path / "back.laz", old_classes).read_bytes() == source.read_bytes()


@pytest.mark.parametrize("point_format", [1, 6])
def test_chunks_give_what_laspy_reads(tmp_path, point_format):
    las = noisy_las(point_format)
    las.write(tmp_path / "in.laz")
    (chunk,) = open_cloud(tmp_path / "in.laz").chunks()
    assert np.array_equal(chunk.xyz.T, las.xyz)
    assert np.array_equal(chunk.classes, las.classification)
    assert np.array_equal(chunk.withheld, las.withheld)
    assert np.array_equal([chunk.returns & 15, chunk.returns >> 4], [las.return_number, las.number_of_returns])


def test_ply_output_has_every_dimension(tmp_path):
    las = noisy_las(3)
    las.write(tmp_path / "in.las")
    result = rewrite(tmp_path / "in.las", tmp_path / "out.ply", np.full(300, 6))
    (records,) = open_cloud(result).records()
    assert np.array_equal(records["x"], las.x)
    assert all(np.array_equal(records[name], las[name]) for name in ("intensity", "red", "echo", "withheld"))
    assert (classes_of(result) == 6).all()


@pytest.mark.parametrize("suffix", ["las", "laz"])
@given(share=st.floats(0.001, 0.9999))
def test_a_file_cut_anywhere_is_refused_from_its_header(tmp_path, suffix, share):
    path = tmp_path / f"in.{suffix}"
    noisy_las(6).write(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(BadFileError, match="cut short"):
        open_cloud(path)


@pytest.mark.parametrize(
    ("offset", "patch", "cause"),
    [
        (104, b"\x0b", "no point format 11"),
        (104, b"\x86", "no LASzip record"),
        (105, b"\x05\x00", "too short"),
        (131, bytes(8), "scales"),
        (96, b"\xff\xff\xff\x7f", "limit of 64 MiB"),
        (247, bytes(8), "counts 0 points, but more follow"),
        (247, (3_000_000_000).to_bytes(8, "little"), "promises 3,000,000,000 points"),
    ],
)
def test_a_damaged_header_is_named(tmp_path, offset, patch, cause):
    path = tmp_path / "in.las"
    noisy_las(6).write(path)
    with path.open("r+b") as stream:
        stream.seek(offset)
        stream.write(patch)
    with pytest.raises(BadFileError, match=cause):
        open_cloud(path)


def test_a_code_too_large_for_the_point_format_is_refused(tmp_path):
    noisy_las(3).write(tmp_path / "in.las")
    with pytest.raises(BadOptionError, match="cannot hold class 64"):
        choose_writer(open_cloud(tmp_path / "in.las"), tmp_path / "out.las", 64)


@pytest.mark.parametrize("count", [0, 30_000, 59_990, 50_000])
@pytest.mark.parametrize("name", ["1.las", "1.laz", "6.laz"])
def test_a_header_that_counts_too_few_points_is_refused(tmp_path, name, count):
    path = tmp_path / name
    make_las(np.random.default_rng(0).uniform(1, 99, (60_000, 3)), point_format=int(name[0])).write(path)
    with path.open("r+b") as stream:
        stream.seek(247)
        stream.write(count.to_bytes(8, "little"))
    with pytest.raises(BadFileError, match="header counts"):
        list(open_cloud(path).chunks())


@given(st.integers(0, 3), st.integers(1, 200), st.sampled_from([0, 0.01, 100]))
def test_a_sound_laz_is_never_taken_to_hide_points(tmp_path, point_format, count, spread):
    xyz = np.random.default_rng(count).uniform(0, spread, (count, 3))
    assert len(classes_of(write_las(tmp_path / "in.laz", xyz, point_format=point_format))) == count


@pytest.mark.parametrize("trailer", [bytes(100), b"written by a vendor" * 9])
def test_bytes_after_the_points_are_kept(tmp_path, trailer):
    source = write_las(tmp_path / "in.las", [[1, 2, 3], [4, 5, 6]])
    source.write_bytes(source.read_bytes() + trailer)
    assert rewrite(source, tmp_path / "out.las", [0, 0]).read_bytes() == source.read_bytes()


def test_a_huge_chunk_size_needs_no_huge_buffer(tmp_path):
    source = write_las(tmp_path / "in.laz", [[1, 2, 3], [4, 5, 6]], classes=6)
    source.write_bytes(source.read_bytes().replace((50_000).to_bytes(4, "little"), (2 * 10**9).to_bytes(4, "little")))
    assert classes_of(source).tolist() == [6, 6]


def test_points_outside_the_headers_bounds_are_noted(tmp_path):
    source = write_las(tmp_path / "in.las", [[1, 2, 3], [400, 5, 6]])
    source.write_bytes(source.read_bytes().replace(np.float64(400).tobytes(), np.float64(40).tobytes()))
    cloud = open_cloud(source)
    list(cloud.chunks())
    assert "outside the header's bounds" in cloud.warnings.pop()
