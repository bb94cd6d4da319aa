"""Time tilelabel through each interface beside PDAL's SMRF ground filter. Needs `pdal` on the PATH."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path

import laspy

import tilelabel
from api_schemas.report import Report
from benchmarks import suite
from benchmarks.measure import Method, measure_call, measure_in_turn, measure_process
from tests.support.clouds import cut_up
from tests.support.servers import TILELABEL, Service, serving
from tilelabel.formats.opening import open_cloud

PEERS = Path(__file__).with_name("peers.py")
SMRF = "PDAL SMRF"

# A method is left out for a tile that is too large for it.
SMRF_BYTES_PER_POINT = 140
SMRF_MAX_MEMORY_SHARE = 0.7
OPEN3D_MAX_POINTS = 1_000_000  # which takes it minutes
IN_MEMORY_MAX_POINTS = 20_000_000  # for the methods that begin by reading the whole file


def peer_methods(tile: Path, result: Path, point_count: int, open3d_python: str | None) -> dict[str, Method]:
    """Other programs on the same tile."""
    methods: dict[str, Method] = {}
    memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if SMRF_BYTES_PER_POINT * point_count < SMRF_MAX_MEMORY_SHARE * memory_bytes:
        methods[SMRF] = lambda: measure_process("pdal", "translate", tile, result, "smrf")
    if tile.suffix != ".ply":
        methods["read, write"] = lambda: measure_process(sys.executable, PEERS, "copy", tile, result)
        if open3d_python and point_count <= OPEN3D_MAX_POINTS:
            methods["Open3D-ML"] = lambda: measure_process(open3d_python, PEERS, "open3d", tile, result)
    return methods


def further_methods(tile: Path, result: Path, service: Service, device: str) -> dict[str, Method]:
    """tilelabel through its client, on points in memory, and on the tile cut into 4 x 4 pieces."""
    client = tilelabel.Client(str(service.http.base_url))
    las = laspy.read(tile)
    pieces = result.with_name("pieces")
    outputs = result.with_name("out")
    shutil.rmtree(pieces, ignore_errors=True)
    shutil.rmtree(outputs, ignore_errors=True)
    cut_up(tile, pieces, 4)
    new_folders = (outputs / str(number) for number in count())  # or else the results would be up to date
    return {
        "Client, warm": lambda: measure_call(client.label, tile, result, device=device),
        "laspy, warm": lambda: measure_call(tilelabel.label_points, las, device=device),
        "folder of 16": lambda: measure_process(TILELABEL, "label", pieces, next(new_folders), "--device", device),
        "set of 16": lambda: measure_call(client.label_folder, pieces, next(new_folders), device=device),
    }


def compare(tile: Path, folder: Path, service: Service, repeats: int, arguments: argparse.Namespace) -> None:
    """Measure every method that suits the tile, and print a table."""
    result = folder / f"result{suite.result_suffix(tile)}"
    point_count = open_cloud(tile).point_count
    device = arguments.device
    reports: list[Report] = []

    def label_in_python() -> None:
        reports.append(tilelabel.label(tile, result, device=device))

    def delete_jobs() -> None:
        for job in service.http.get("/v1/jobs").json()["jobs"]:
            service.http.delete(f"/v1/jobs/{job['id']}")

    methods = peer_methods(tile, result, point_count, arguments.open3d)
    methods["command"] = lambda: measure_process(TILELABEL, "label", tile, result, "--device", device)
    methods["Python, warm"] = lambda: measure_call(label_in_python)
    methods["REST, warm"] = lambda: measure_call(service.label, tile, result, device=device)
    if tile.suffix == ".laz" and point_count <= IN_MEMORY_MAX_POINTS:
        methods |= further_methods(tile, result, service, device)
    results = measure_in_turn(methods, repeats, after_round=delete_jobs)

    print(f"\n{tile.name}: {point_count:,} points, {os.cpu_count()} cores, {reports[0].provider}, median of {repeats}")
    for name, (seconds, peak_bytes) in results.items():
        ratio = f"{seconds / results[SMRF].seconds:7.2f} x SMRF" if SMRF in results else ""
        memory = f"{peak_bytes / 1e6:7.0f} MB" if peak_bytes else ""
        print(f"{name:14}{seconds:7.2f} s{1e6 * seconds / point_count:7.2f} µs/point{ratio}{memory}")
    print("Seconds by stage:", json.dumps(reports[-1].seconds), flush=True)


def warm_up(folder: Path, service: Service, device: str) -> None:
    """Label a small tile in this process and on the service, so that both have loaded their kernels and model."""
    tile = folder / "warm.laz"
    result = folder / "warmed.laz"
    subprocess.run([TILELABEL, "simulate", tile], check=True, capture_output=True)
    tilelabel.label(tile, result, device=device)
    service.label(tile, result, device=device)


def main() -> None:
    parser = suite.argument_parser(__doc__)
    parser.add_argument("--open3d", metavar="PYTHON", help="an interpreter that has Open3D-ML, torch and laspy")
    arguments = parser.parse_args()
    if not shutil.which("pdal"):
        parser.error("pdal is not on the PATH; conda-forge has it as libpdal-core")
    tiles = suite.chosen_tiles(parser, arguments, default_cases=[])
    with tempfile.TemporaryDirectory() as name, serving(Path(name)) as service:
        folder = Path(name)
        warm_up(folder, service, arguments.device)
        for tile, repeats in tiles:
            compare(tile, folder, service, repeats, arguments)


if __name__ == "__main__":
    main()
