"""A Cloud Optimized GeoTIFF from the parts of a raster that are not empty.

GDAL would average every empty cell for the overviews, in named files that outlast a kill, so they are made here.
"""

import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import product
from typing import IO, Any

import numpy as np
import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.windows import Window

from tilelabel.errors import OutputError
from tilelabel.runtime.resources import Resources

NODATA = -9999
_BLOCK = 256  # cells along a side
_GDAL_CACHE_BYTES = 64 << 20
_MOST_BLOCKS_IN_4_GB = 10_000
_PLAIN = {"driver": "GTiff", "count": 1, "dtype": "float32", "nodata": NODATA, "tiled": True, "bigtiff": "yes"}

Part = tuple[Window, np.ndarray]
Checksums = list[tuple[Window, int]]


def _address(file: IO[bytes]) -> str:
    """By which GDAL opens a file that has no name, or one that it would misread."""
    return f"/proc/self/fd/{file.fileno()}"


def write_cog(out: IO[bytes], parts: Iterable[Part], place: dict[str, Any], unit: str, title: str) -> None:
    """`place` has the width, height, transform and CRS."""
    try:
        with ExitStack() as stack, rasterio.Env(GDAL_CACHEMAX=_GDAL_CACHE_BYTES):
            levels: list[str] = []
            checksums: list[Checksums] = []
            while True:
                levels.append(_address(stack.enter_context(tempfile.TemporaryFile())))
                with rasterio.open(levels[-1], "w", sparse_ok=True, **_PLAIN, **place) as raster:
                    raster.units, raster.descriptions = [unit], [title]
                    checksums.append([_write_part(raster, *part) for part in parts])
                if max(place["width"], place["height"]) <= _BLOCK:
                    break
                place = place | {side: max(place[side] // 2, 1) for side in ("width", "height")}
                parts = _averaged(levels[-1], checksums[-1], place["width"], place["height"])
            _join(levels, path := _address(out), is_big=len(checksums[0]) > _MOST_BLOCKS_IN_4_GB)
            for level, written in enumerate(checksums):  # rasterio is silent if a write fails while it closes a file
                with rasterio.open(path, **{"overview_level": level - 1} if level else {}) as raster:
                    if any(zlib.crc32(raster.read(1, window=window)) != crc for window, crc in written):
                        raise rasterio.errors.RasterioIOError("part of it was lost, as on a full disk")
    except (rasterio.errors.RasterioError, CPLE_BaseError) as error:
        cause = error.__cause__ or error
        raise OutputError(f"the raster of {title} or its scratch file in TMPDIR cannot be written: {cause}") from error


def _write_part(raster: Any, window: Window, values: np.ndarray) -> tuple[Window, int]:
    raster.write(values, 1, window)
    return window, zlib.crc32(values.data)


def _averaged(finer: str, written: Checksums, width: int, height: int) -> Iterator[Part]:
    """The blocks of an overview of this size that lie over what was written."""
    with rasterio.open(finer) as raster:
        steps = np.array([[raster.height / height], [raster.width / width]])
        blocks: set[tuple[int, ...]] = set()
        for window, _ in written:
            spans = np.array(window.toranges()) / steps / _BLOCK
            blocks.update(product(*(range(int(first), int(np.ceil(end))) for first, end in spans)))
        for block in sorted(blocks):
            spans = np.minimum((np.array(block)[:, None] + [0, 1]) * _BLOCK, [[height], [width]])
            if (shape := np.ptp(spans, 1)).all():
                source, average = Window.from_slices(*(spans * steps).tolist()), rasterio.enums.Resampling.average
                values = raster.read(1, window=source, out_shape=tuple(shape), resampling=average)
                yield Window.from_slices(*spans.tolist()), values


def _join(levels: list[str], path: str, is_big: bool) -> None:
    """GDAL takes overviews from other files only by way of a VRT."""
    with rasterio.MemoryFile(ext="vrt") as file:
        rasterio.shutil.copy(levels[0], file.name, "VRT")
        overviews = "".join(f"<Overview><SourceFilename>{each}</SourceFilename></Overview>" for each in levels[1:])
        source = file.read().decode().replace("</VRTRasterBand>", f"{overviews}</VRTRasterBand>")
    layout = {"blocksize": _BLOCK, "sparse_ok": True, "bigtiff": "yes" if is_big else "no"}
    coding = {"compress": "deflate", "level": 1, "predictor": "yes"}
    rasterio.shutil.copy(source, path, "COG", num_threads=Resources.from_environment().threads, **layout, **coding)
