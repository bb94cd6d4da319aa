import struct

import laspy
import lazrs
import numpy as np
import pytest

from tests.clouds import make_las, rewrite, write_las
from tilelabel.errors import BadOptionError
from tilelabel.formats import las_layout as layout
from tilelabel.formats.copc import HIERARCHY, INFO

NODES = {(0, 0, 0, 0): 70, (1, 0, 0, 0): 250, (1, 1, 0, 0): 30}  # level, x, y, z: points


@pytest.fixture
def copc(tmp_path):
    """Three nodes, the last of them listed on a child page."""
    path, rng = tmp_path / "in.copc.laz", np.random.default_rng(0)
    las = make_las(np.concatenate([rng.uniform(0, 50, (n, 3)) + np.multiply(key[1:], 50) for key, n in NODES.items()]))
    las.write(tmp_path / "plain.las")
    vlr = lazrs.LazVlr.new_for_compression(6, 0, True)
    with (tmp_path / "plain.las").open("rb") as plain, path.open("w+b") as out:
        vlrs = [layout.Vlr.create(INFO, bytes(160)), layout.Vlr.create(layout.LASZIP_RECORD, vlr.record_data())]
        preamble = layout.Preamble.read(plain).with_vlrs(vlrs, compressed=True)
        start = out.write(bytes(preamble))
        compressor = lazrs.ParLasZipCompressor(out, vlr)
        compressor.compress_chunks([n.view(np.uint8) for n in np.split(las.points.array, [70, 320])])
        compressor.done()
        end, _ = out.seek(0, 2), out.seek(start)
        sizes = [size for _, size in lazrs.read_chunk_table(out, vlr)]
        offsets, root = start + 8 + np.cumsum([0, *sizes]), end + layout.EVLR_HEADER.size
        entries = [(*key, offsets[i], sizes[i], points) for i, (key, points) in enumerate(NODES.items())]
        entries.insert(2, (1, 1, 0, 0, root + 96, 32, -1))
        out.seek(end)
        out.write(layout.EVLR_HEADER.pack(*HIERARCHY, 128) + b"".join(struct.pack("<4iQii", *e) for e in entries))
        header = bytearray(preamble.header)
        layout.EVLR_START.set(header, end)
        layout.EVLR_COUNT.set(header, 1)
        vlrs[0] = vlrs[0].with_payload(struct.pack("<5d2Q104x", 50, 50, 50, 50, 1, root, 96))
        out.seek(0)
        out.write(bytes(layout.Preamble(bytes(header), vlrs, b"")))
    return path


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
    with pytest.raises(BadOptionError, match="is not COPC"):
        rewrite(source, tmp_path / "out.copc.laz", [6])
