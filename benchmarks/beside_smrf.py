"""Time tilelabel through each interface beside PDAL's SMRF ground filter. Needs `pdal` on the PATH."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path

import laspy

import tilelabel
from benchmarks import suite
from tests.support.clouds import cut_up
from tests.support.servers import TILELABEL, Service, serving
from tilelabel.formats.opening import open_cloud

PEERS = Path(__file__).with_name("peers.py")
SMRF_BYTES_PER_POINT = 140
OPEN3D_MOST_POINTS = 1_000_000  # it takes minutes on those
IN_MEMORY_MOST_POINTS = 20_000_000  # for the ways that begin by reading the whole file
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


def as_call(function: Callable[[], object]) -> Measurement:
    started = time.perf_counter()
    function()
    return time.perf_counter() - started, 0


def compare(tile: Path, folder: Path, service: Service, repeats: int, arguments: argparse.Namespace) -> None:
    result, points = folder / ("result.laz" if tile.suffix == ".laz" else "result.las"), open_cloud(tile).point_count
    device, reports = arguments.device, []
    ways: dict[str, Callable[[], Measurement]] = {}
    if SMRF_BYTES_PER_POINT * points < 0.7 * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
        ways["PDAL SMRF"] = lambda: as_process("pdal", "translate", tile, result, "smrf")
    if tile.suffix != ".ply":
        ways["read, write"] = lambda: as_process(sys.executable, PEERS, "copy", tile, result)
        if arguments.open3d and points <= OPEN3D_MOST_POINTS:
            ways["Open3D-ML"] = lambda: as_process(arguments.open3d, PEERS, "open3d", tile, result)
    ways["command"] = lambda: as_process(TILELABEL, "label", tile, result, "--device", device)
    ways["Python, warm"] = lambda: as_call(lambda: reports.append(tilelabel.label(tile, result, device=device)))
    ways["REST, warm"] = lambda: as_call(lambda: service.label(tile, result, device=device))
    if tile.suffix == ".laz" and points <= IN_MEMORY_MOST_POINTS:
        client, las, pieces = tilelabel.Client(str(service.http.base_url)), laspy.read(tile), folder / "pieces"
        for old in (pieces, folder / "out"):
            shutil.rmtree(old, ignore_errors=True)
        cut_up(tile, pieces, 4)
        fresh = (folder / f"out/{number}" for number in count())  # or else the results would be up to date
        ways["Client, warm"] = lambda: as_call(lambda: client.label(tile, result, device=device))
        ways["laspy, warm"] = lambda: as_call(lambda: tilelabel.label_points(las, device=device))
        ways["folder of 16"] = lambda: as_process(TILELABEL, "label", pieces, next(fresh), "--device", device)
        ways["set of 16"] = lambda: as_call(lambda: client.label_folder(pieces, next(fresh), device=device))

    rounds = []
    for _ in range(repeats):  # taking turns spreads any drift of the machine over all the ways
        rounds.append({name: way() for name, way in ways.items()})
        for job in service.http.get("/v1/jobs").json()["jobs"]:
            service.http.delete(f"/v1/jobs/{job['id']}")
    seconds = {name: statistics.median(each[name][0] for each in rounds) for name in ways}
    print(f"\n{tile.name}: {points:,} points, {os.cpu_count()} cores, {reports[0].provider}, median of {repeats}")
    for name in ways:
        peak = max(each[name][1] for each in rounds)
        ratio = f"{seconds[name] / seconds['PDAL SMRF']:7.2f} x SMRF" if "PDAL SMRF" in ways else ""
        memory = f"{peak / 1e6:7.0f} MB" if peak else ""
        print(f"{name:14}{seconds[name]:7.2f} s{1e6 * seconds[name] / points:7.2f} µs/point{ratio}{memory}")
    print("Seconds by stage:", json.dumps(reports[-1].seconds), flush=True)


def main() -> None:
    parser = suite.argument_parser(__doc__)
    parser.add_argument("--open3d", metavar="PYTHON", help="an interpreter that has Open3D-ML, torch and laspy")
    arguments = parser.parse_args()
    if not shutil.which("pdal"):
        parser.error("pdal is not on the PATH; conda-forge has it as libpdal-core")
    tiles = suite.chosen_tiles(parser, arguments, [])
    with tempfile.TemporaryDirectory() as name, serving(folder := Path(name)) as service:
        subprocess.run([TILELABEL, "simulate", folder / "warm.laz"], check=True, capture_output=True)
        for label in (tilelabel.label, service.label):
            label(folder / "warm.laz", folder / "warmed.laz", device=arguments.device)
        for tile, repeats in tiles:
            compare(tile, folder, service, repeats, arguments)


if __name__ == "__main__":
    main()
