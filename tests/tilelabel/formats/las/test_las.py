import struct
from functools import reduce

import laspy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.clouds import classes_of, make_las, noisy_las, rewrite, without_chunk_table, write_las
from tilelabel.errors import BadFileError, BadOptionError
from tilelabel.formats.las import layout
from tilelabel.formats.opening import open_cloud
from tilelabel.formats.writing import choose_writer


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


@pytest.mark.slow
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
        (105, b"\xff\xff", "limit of 4,096"),
        (243, b"\xff\xff\xff\xff", "limit of 100,000 EVLRs"),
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
@pytest.mark.parametrize(("count", "scale"), [(2, 0.001), (2, 1e-7), (0, 0.001)])
def test_bytes_after_the_points_are_kept(tmp_path, trailer, count, scale):
    source = write_las(tmp_path / "in.las", np.eye(3)[:count], scale=scale)
    source.write_bytes(source.read_bytes() + trailer)
    for names in (["out.las"], ["once.laz", "twice.laz", "back.las"]):
        result = reduce(lambda path, name: rewrite(path, tmp_path / name, [0] * count), names, source)
        assert result.read_bytes() == source.read_bytes()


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


@pytest.mark.parametrize(("minor", "point_format"), [(0, 0), (0, 1), (1, 1), (2, 2), (2, 3), (3, 4), (3, 5), (5, 8)])
def test_every_version_keeps_its_header_text_and_padding(tmp_path, minor, point_format):
    source = tmp_path / "in.las"
    make_las(np.eye(3), 5, point_format, version=f"1.{max(minor, 1)}").write(source)
    with source.open("rb") as stream:
        header, points = bytearray(layout.Preamble.read(stream).header), stream.read()
    header[25], header[26:32] = minor, "Zürich".encode("latin-1")
    vlrs = [layout.Vlr(b"\xbb\xaa" + b"Gel\xe4nde".ljust(16, b"\0") + struct.pack("<HH32s", 9, 1, b"\xb0") + b"!")]
    source.write_bytes(bytes(layout.Preamble(bytes(header), [], b"\xdd\xcc").with_vlrs(vlrs, False)) + points)
    compressed = rewrite(source, tmp_path / "out.laz", [2, 6, 9])
    assert classes_of(compressed).tolist() == [2, 6, 9]
    assert rewrite(compressed, tmp_path / "back.las", [5, 5, 5]).read_bytes() == source.read_bytes()


@pytest.mark.parametrize("point_format", [1, 6])
@pytest.mark.parametrize("offset", [None, -1, 0])
def test_a_laz_without_a_chunk_table_gains_one(tmp_path, point_format, offset):
    las, source = make_las(np.random.default_rng(0).uniform(0, 99, (60_000, 3)), 6, point_format), tmp_path / "in.laz"
    las.write(source)
    result = rewrite(without_chunk_table(source, offset), tmp_path / "out.laz", las.classification)
    assert laspy.read(result).points.array.tobytes() == las.points.array.tobytes()
    assert (len(open_cloud(source).warnings), open_cloud(result).warnings) == (1, set())


@pytest.mark.parametrize(("count", "cause"), [(5000, "holds more than"), (30_000, "cut short"), (3 * 10**9, "in only")])
def test_a_wrong_count_is_found_without_a_chunk_table(tmp_path, count, cause):
    source = without_chunk_table(
        write_las(tmp_path / "in.laz", np.random.default_rng(0).uniform(0, 99, (20_000, 3)), point_format=1)
    )
    layout.POINT_COUNT.set(data := bytearray(source.read_bytes()), count)
    source.write_bytes(data)
    with pytest.raises(BadFileError, match=cause):
        classes_of(source)


def test_an_index_appended_to_a_laz_can_still_be_found(tmp_path):
    source = write_las(tmp_path / "in.laz", np.eye(3))
    data, index = bytearray(source.read_bytes()), layout.EVLR_HEADER.pack(b"LAStools", 30, 4) + b"LASX"
    struct.pack_into("<qq", data, open_cloud(source).preamble.payload_start(layout.LASZIP_RECORD) + 16, 1, len(data))
    source.write_bytes(data + index)
    result = rewrite(source, tmp_path / "out.laz", [2, 6, 9], [1, 2, 3])
    count, start = struct.unpack_from("<qq", open_cloud(result).laz_description, 16)
    assert (count, result.read_bytes()[start:]) == (1, index)


def test_ply_holds_a_code_that_the_point_format_cannot(tmp_path):
    source = write_las(tmp_path / "in.las", np.eye(3), point_format=1)
    (chunk,) = open_cloud(rewrite(source, tmp_path / "out.ply", [64, 200, 2])).chunks()
    assert (chunk.classes.tolist(), chunk.withheld.any()) == ([64, 200, 2], False)


def test_ply_output_splits_64_bit_integers(tmp_path):
    las = noisy_las(9)
    las.write(tmp_path / "in.las")
    (records,) = open_cloud(rewrite(tmp_path / "in.las", tmp_path / "out.ply", np.ones(300))).records()
    joined = records["wavepacket_offset_high"].astype(np.uint64) << 32 | records["wavepacket_offset_low"]
    assert np.array_equal(joined, las.wavepacket_offset)


def test_ply_output_has_a_long_run_of_untyped_bytes(tmp_path):
    las = make_las(np.eye(3))
    las.add_extra_dim(laspy.ExtraBytesParams("raw", "20u1"))
    las.raw = np.arange(60).reshape(3, 20)
    las.write(tmp_path / "in.las")
    (records,) = open_cloud(rewrite(tmp_path / "in.las", tmp_path / "out.ply", np.ones(3))).records()
    assert records["raw_19"].tolist() == [19, 39, 59]
