"""Damaged files through every parser and writer: each must be refused in one line, or be written whole.

A longer run than the tests': python -m tests.support.fuzz CASES [FIRST_SEED] [FOLDER_OF_MORE_SAMPLES]
"""

import random
import re
import resource
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

from tests.support import clouds
from tilelabel.errors import TilelabelError
from tilelabel.formats.crs.units import resolve_frame
from tilelabel.formats.opening import open_cloud

NUMBERS = [0, 1, 2, 7, 54, 127, 128, 255, 375, 50_000, 0xFFFF, 2**31 - 1, 2**31, 2**32 - 1, 2**63 - 1, 2**64 - 1]
WORDS = (
    b"0 -1 1e999 nan 4000000000 99999999999999999999 x z list uchar double int64 element property vertex \xff \0 # ,"
)
WORDS = [*WORDS.split(), b"", b"\n", b"\r", b"classification", b"withheld", b"red", b"X", b"array", b"end_header"]


def samples(folder):
    keys = clouds.geokeys({1024: 1, 2048: 4269, 3072: 2263, 3076: 9003, 4096: 5703, 4099: 9001})
    for point_format, record in ((1, keys), (5, keys), (7, clouds.wkt("EPSG:26910+6360")), (10, clouds.wkt(4326))):
        las = clouds.noisy_las(point_format, count=40)
        las.header.vlrs.append(record)
        for suffix in ("las", "laz"):
            las.write(folder / f"{point_format}.{suffix}")
    clouds.rewrite(folder / "1.las", folder / "from_las.ply", np.ones(40))
    clouds.write_copc(folder / "octree.laz")
    clouds.without_chunk_table(clouds.write_las(folder / "no_table.laz", np.eye(3)))
    columns = clouds.xyz_columns(np.eye(3)) | dict.fromkeys(("red", "green", "blue"), np.arange(3, dtype="u1"))
    for encoding in ("ascii", "binary_little_endian", "binary_big_endian"):
        clouds.write_ply(folder / f"points_{encoding}.ply", columns, encoding)
        clouds.write_mesh(folder / f"mesh_{encoding}.ply", encoding, faces_first="big" in encoding)
    return [path.read_bytes() for path in sorted(folder.iterdir())]


def damaged(original, chance):
    data = bytearray(original)
    for _ in range(chance.choice([1, 1, 2, 4])):
        # Most of the structure is in the header, in the records after it, and at the end.
        low, high = chance.choice([(4, 375), (90, 112), (227, 1800), (len(data) - 200, len(data)), (0, len(data))])
        at, kind = min(max(chance.randint(low, high), 0), len(data)), chance.randrange(12)
        if kind < 7 and data.startswith(b"ply"):
            word = chance.choice(list(re.finditer(rb"\S+", data[:1500])))
            data[word.start() : word.end()] = chance.choice([*WORDS, word[0] + b" " + word[0]])
        elif kind < 6:
            size = chance.choice([1, 2, 4, 8])
            data[at : at + size] = (chance.choice(NUMBERS) % 256**size).to_bytes(size, "little")
        elif kind < 10:
            data[at : at + 1] = bytes([sum(data[at : at + 1]) ^ 1 << chance.randrange(8)])
        else:
            data[at : len(data) if kind == 10 else at + chance.randrange(9)] = chance.randbytes(chance.randrange(3))
    return data


def attempt(originals, seed, folder):
    """Return how the case ended. Any other exception, or a warning from a library, is a finding."""
    chance, source = random.Random(seed), folder / "damaged"
    source.write_bytes(damaged(chance.choice(originals), chance))
    with warnings.catch_warnings(action="error"):
        try:
            cloud = open_cloud(source)
            frame = resolve_frame(cloud, None, None)
            for chunk in cloud.chunks(cloud.attributes):
                frame.to_metres(chunk.xyz)
            labels, suffix = np.arange(cloud.point_count) % 18 + 1, chance.choice(["las", "laz", "ply"])
            if seed % 32 == 0:
                result = folder / f"result.{chance.choice([suffix, 'copc.laz'])}"
                clouds.write_outputs(source, result, labels, height_above_ground=True, products="chm,stac")
                assert sum(len(chunk.classes) for chunk in open_cloud(result).chunks()) == len(labels)
                return "written"
            result = clouds.rewrite(source, folder / f"result.{suffix}", labels, chance.choice([None, labels]))
        except TilelabelError as error:
            if not str(error).isprintable():
                raise
            return "refused"
        assert [code for chunk in open_cloud(result).chunks() for code in chunk.classes] == list(labels)
    return "written"


def main(cases, first_seed="0", more_samples=None):
    resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
    endings = Counter()
    with tempfile.TemporaryDirectory() as name:
        more = sorted(Path(more_samples).glob("*.[lp][al][szy]")) if more_samples else []
        originals = samples(Path(name)) + [path.read_bytes() for path in more if path.stat().st_size < 100_000]
        for seed in range(int(first_seed), int(first_seed) + int(cases)):
            try:
                endings[attempt(originals, seed, Path(name))] += 1
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                endings["findings"] += 1
                ours = [frame for frame in traceback.extract_tb(error.__traceback__) if "site-" not in frame.filename]
                print(f"{Path(ours[-1].filename).name}:{ours[-1].lineno} {error!r:.150} (seed {seed})", flush=True)
    print(dict(endings))
    return bool(endings["findings"])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
