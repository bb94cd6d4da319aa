"""A Cloud Optimized GeoTIFF from the parts of a raster that are not empty.

GDAL would average every empty cell for the overviews, in named files that outlast a kill, so they are made here.
"""

import itertools
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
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
_MAX_BLOCKS_WITHOUT_BIGTIFF = 10_000  # safely under 4 GB
_SCRATCH_PROFILE = {
    "driver": "GTiff",
    "count": 1,
    "dtype": "float32",
    "nodata": NODATA,
    "tiled": True,
    "bigtiff": "yes",
    "sparse_ok": True,
}

Part = tuple[Window, np.ndarray]  # a window of the raster, and its (rows, columns) float32 values
Checksums = list[tuple[Window, int]]  # the CRC-32 of each part of one level


def write_cog(out: IO[bytes], parts: Iterable[Part], profile: dict[str, Any], unit: str, title: str) -> None:
    """Write a raster of one band, with overviews. `profile` has its width, height, transform and CRS."""
    try:
        with ExitStack() as stack, rasterio.Env(GDAL_CACHEMAX=_GDAL_CACHE_BYTES):
            # The full raster and then each overview go to a scratch file of their own.
            level_paths: list[str] = []
            checksums: list[Checksums] = []
            while True:
                path = _descriptor_path(stack.enter_context(tempfile.TemporaryFile()))
                level_paths.append(path)
                checksums.append(_write_level(path, parts, profile, unit, title))
                if max(profile["width"], profile["height"]) <= _BLOCK:
                    break
                width, height = max(profile["width"] // 2, 1), max(profile["height"] // 2, 1)
                profile = profile | {"width": width, "height": height}
                parts = _overview_parts(path, checksums[-1], width, height)

            is_big = len(checksums[0]) > _MAX_BLOCKS_WITHOUT_BIGTIFF
            _join_levels(level_paths, _descriptor_path(out), is_big)
            _verify(_descriptor_path(out), checksums)
    except (rasterio.errors.RasterioError, CPLE_BaseError) as error:
        cause = error.__cause__ or error
        raise OutputError(f"the raster of {title} or its scratch file in TMPDIR cannot be written: {cause}") from error


def _descriptor_path(file: IO[bytes]) -> str:
    """A path by which GDAL can open a file that has no name, or has one that it would misread."""
    return f"/proc/self/fd/{file.fileno()}"


def _write_level(path: str, parts: Iterable[Part], profile: dict[str, Any], unit: str, title: str) -> Checksums:
    checksums = []
    with rasterio.open(path, "w", **_SCRATCH_PROFILE, **profile) as raster:
        raster.units = [unit]
        raster.descriptions = [title]
        for window, values in parts:
            raster.write(values, 1, window)
            checksums.append((window, zlib.crc32(values.data)))
    return checksums


def _overview_parts(finer_path: str, written: Checksums, width: int, height: int) -> Iterator[Part]:
    """The blocks of an overview of this size that lie over what was written to the finer level."""
    with rasterio.open(finer_path) as finer:
        # Ranges are (2, 2): the start and end of the rows, and those of the columns.
        scale = np.array([[finer.height / height], [finer.width / width]])
        blocks: set[tuple[int, int]] = set()
        for window, _ in written:
            (top, bottom), (left, right) = np.array(window.toranges()) / scale / _BLOCK
            block_rows = range(int(top), int(np.ceil(bottom)))
            block_columns = range(int(left), int(np.ceil(right)))
            blocks.update(itertools.product(block_rows, block_columns))

        for row, column in sorted(blocks):
            ranges = np.array([[row, row + 1], [column, column + 1]]) * _BLOCK
            ranges = np.minimum(ranges, [[height], [width]])
            shape = np.ptp(ranges, axis=1)
            if shape.all():
                source = Window.from_slices(*(ranges * scale).tolist())
                average = rasterio.enums.Resampling.average
                values = finer.read(1, window=source, out_shape=tuple(shape), resampling=average)
                yield Window.from_slices(*ranges.tolist()), values


def _join_levels(level_paths: list[str], path: str, is_big: bool) -> None:
    """Copy the full raster and its overviews into one COG. GDAL takes overviews from other files only through a VRT."""
    full, *overviews = level_paths
    with rasterio.MemoryFile(ext="vrt") as file:
        rasterio.shutil.copy(full, file.name, "VRT")
        vrt = file.read().decode()
    elements = "".join(f"<Overview><SourceFilename>{overview}</SourceFilename></Overview>" for overview in overviews)
    rasterio.shutil.copy(
        vrt.replace("</VRTRasterBand>", f"{elements}</VRTRasterBand>"),
        path,
        "COG",
        num_threads=Resources.from_environment().threads,
        blocksize=_BLOCK,
        sparse_ok=True,
        bigtiff="yes" if is_big else "no",
        compress="deflate",
        level=1,
        predictor="yes",
    )


def _verify(path: str, checksums: list[Checksums]) -> None:
    """Read every part back, since rasterio is silent if a write fails while it closes a file."""
    for level, written in enumerate(checksums):
        options = {"overview_level": level - 1} if level else {}
        with rasterio.open(path, **options) as raster:
            for window, checksum in written:
                if zlib.crc32(raster.read(1, window=window)) != checksum:
                    raise rasterio.errors.RasterioIOError("part of it was lost, as on a full disk")
