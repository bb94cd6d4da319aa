"""Time the command with each product beside a plain job, and measure its peak memory."""

import os
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks import suite
from benchmarks.measure import Measurement, measure_in_turn, measure_process
from tests.support.servers import TILELABEL
from tilelabel.formats.opening import open_cloud
from tilelabel.warm_up import warm_up


class Variant(NamedTuple):
    flags: list[str]
    suffix: str | None = None  # of the output; None follows the input


DEFAULT_CASES = ["small.laz", "usual.laz", "usual.las", "sparse.laz", "huge.laz"]
PLAIN = Variant([])
VARIANTS = {
    "copc": Variant([], ".copc.laz"),
    "height": Variant(["--height-above-ground"]),
    "dtm": Variant(["--products", "dtm"]),
    "dsm": Variant(["--products", "dsm"]),
    "chm": Variant(["--products", "chm"]),
    "stac": Variant(["--products", "stac"]),
    "view": Variant(["--products", "view"]),
    "all": Variant(["--height-above-ground", "--products", "dtm,dsm,chm,stac,view"], ".copc.laz"),
}


def measure_variant(tile: Path, variant: Variant, device: str) -> Measurement:
    suffix = variant.suffix or suite.result_suffix(tile)
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, f"result{suffix}")
        return measure_process(TILELABEL, "label", tile, result, "--device", device, *variant.flags)


def compare(tile: Path, repeats: int, variant_names: list[str], device: str) -> None:
    """Measure a plain job and the named variants, and print a table."""
    methods = {"plain": partial(measure_variant, tile, PLAIN, device)}
    for name in variant_names:
        methods[name] = partial(measure_variant, tile, VARIANTS[name], device)
    results = measure_in_turn(methods, repeats)

    print(f"\n{tile.name}: {open_cloud(tile).point_count:,} points, {os.cpu_count()} cores, median of {repeats}")
    for name, (seconds, peak_bytes) in results.items():
        ratio = seconds / results["plain"].seconds
        print(f"{name:8}{seconds:8.2f} s{ratio:6.2f} x plain{peak_bytes / 1e6:7.0f} MB", flush=True)


def main() -> None:
    parser = suite.argument_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=list(VARIANTS), default=list(VARIANTS))
    parser.add_argument("--open3d", help="ignored: `make bench` gives both benchmarks the same arguments")
    arguments = parser.parse_args()
    warm_up()
    for tile, repeats in suite.chosen_tiles(parser, arguments, DEFAULT_CASES):
        compare(tile, repeats, arguments.only, arguments.device)


if __name__ == "__main__":
    main()
