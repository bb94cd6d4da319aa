"""Time tilelabel through each interface beside PDAL's SMRF ground filter. Needs `pdal` on the PATH.

python -m benchmarks.beside_smrf TILE... [--repeats N]
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import tilelabel
from tests.servers import TILELABEL, Service, serving
from tilelabel.formats import open_cloud

# Linux starts a child's peak memory at its parent's, so a small launcher measures it.
_LAUNCHER = (
    "import resource, subprocess, sys, time; started = time.perf_counter();"
    "subprocess.run(sys.argv[1:], check=True, capture_output=True);"
    "print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"
)
Measurement = tuple[float, float]  # seconds, and peak bytes or 0


def as_process(*command: object) -> Measurement:
    seconds, peak = subprocess.check_output([sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]).split()
    return float(seconds), float(peak)


def as_call(function: Callable[[Path, Path], object], tile: Path, result: Path) -> Measurement:
    started = time.perf_counter()
    function(tile, result)
    return time.perf_counter() - started, 0


def compare(tile: Path, result: Path, service: Service, repeats: int) -> None:
    ways: dict[str, Callable[[], Measurement]] = {
        "PDAL SMRF": lambda: as_process("pdal", "translate", tile, result, "smrf"),
        "command": lambda: as_process(TILELABEL, "label", tile, result),
        "Python, warm": lambda: as_call(tilelabel.label, tile, result),
        "REST, warm": lambda: as_call(service.label, tile, result),
    }
    # Taking turns spreads any drift of the machine over all the ways. The first round only warms up.
    rounds = [{name: way() for name, way in ways.items()} for _ in range(repeats + 1)][1:]
    seconds = {name: statistics.median(each[name][0] for each in rounds) for name in ways}
    print(f"\n{tile.name}: {open_cloud(tile).point_count:,} points, {os.cpu_count()} cores, median of {repeats}")
    for name in ways:
        peak = max(each[name][1] for each in rounds)
        memory = f"{peak / 1e6:6.0f} MB" if peak else ""
        print(f"{name:14}{seconds[name]:7.2f} s{seconds[name] / seconds['PDAL SMRF']:6.2f} x SMRF {memory}")
    print("Stages:", tilelabel.label(tile, result).seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tiles", type=Path, nargs="+")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if not shutil.which("pdal"):
        parser.error("pdal is not on the PATH; conda-forge has it as libpdal-core")
    with tempfile.TemporaryDirectory() as folder, serving(Path(folder)) as service:
        for tile in arguments.tiles:
            compare(
                tile, Path(folder, "result.laz" if tile.suffix == ".laz" else "result.las"), service, arguments.repeats
            )


if __name__ == "__main__":
    main()
