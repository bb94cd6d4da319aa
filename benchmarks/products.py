"""Time the command with each product beside a plain job, and measure its peak memory."""

import os
import statistics
import tempfile
from pathlib import Path

from benchmarks import suite
from benchmarks.beside_smrf import as_process
from tests.support.servers import TILELABEL
from tilelabel.formats.opening import open_cloud
from tilelabel.warm_up import warm_up

CASES = ["small.laz", "usual.laz", "usual.las", "sparse.laz", "huge.laz"]
ALL = ["--height-above-ground", "--products", "dtm,dsm,chm,stac,view"]
# The output's suffix, if not the input's, and the flags.
WAYS: dict[str, tuple[str | None, list[str]]] = {
    "plain": (None, []),
    "copc": (".copc.laz", []),
    "height": (None, ["--height-above-ground"]),
    **{product: (None, ["--products", product]) for product in ("dtm", "dsm", "chm", "stac", "view")},
    "all": (".copc.laz", ALL),
}


def compare(tile: Path, repeats: int, ways: list[str], device: str) -> None:
    def run(suffix: str | None, flags: list[str]) -> tuple[float, float]:
        with tempfile.TemporaryDirectory() as folder:
            result = Path(folder, "result" + (suffix or (".laz" if tile.suffix == ".laz" else ".las")))
            return as_process(TILELABEL, "label", tile, result, "--device", device, *flags)

    rounds = [{name: run(*WAYS[name]) for name in ("plain", *ways)} for _ in range(repeats)]
    seconds = {name: statistics.median(each[name][0] for each in rounds) for name in rounds[0]}
    print(f"\n{tile.name}: {open_cloud(tile).point_count:,} points, {os.cpu_count()} cores, median of {repeats}")
    for name, spent in seconds.items():
        peak = max(each[name][1] for each in rounds)
        print(f"{name:8}{spent:8.2f} s{spent / seconds['plain']:6.2f} x plain{peak / 1e6:7.0f} MB", flush=True)


def main() -> None:
    parser = suite.argument_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=list(WAYS)[1:], default=list(WAYS)[1:])
    parser.add_argument("--open3d", help="ignored: `make bench` gives both benchmarks the same arguments")
    arguments = parser.parse_args()
    warm_up()
    for tile, repeats in suite.chosen_tiles(parser, arguments, CASES):
        compare(tile, repeats, arguments.only, arguments.device)


if __name__ == "__main__":
    main()
