"""Measuring the time and peak memory of commands and calls."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

# Linux starts a child's peak memory at its parent's, so a small launcher process does the measuring.
_LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
seconds = time.perf_counter() - started
peak_kib = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(seconds, peak_kib * 1024)
"""


class Measurement(NamedTuple):
    seconds: float
    peak_bytes: float = 0  # 0 if it was not measured


Method = Callable[[], Measurement]


def measure_process(*command: object) -> Measurement:
    output = subprocess.check_output([sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)])
    seconds, peak_bytes = output.split()
    return Measurement(float(seconds), float(peak_bytes))


def measure_call(function: Callable[..., object], *arguments: object, **keywords: object) -> Measurement:
    started = time.perf_counter()
    function(*arguments, **keywords)
    return Measurement(time.perf_counter() - started)


def measure_in_turn(
    methods: dict[str, Method], repeats: int, after_round: Callable[[], None] = lambda: None
) -> dict[str, Measurement]:
    """Each method's median time and highest peak memory. They take turns, so a machine's drift affects all alike."""
    runs: dict[str, list[Measurement]] = {name: [] for name in methods}
    for _ in range(repeats):
        for name, method in methods.items():
            runs[name].append(method())
        after_round()

    results = {}
    for name, measurements in runs.items():
        seconds = statistics.median(run.seconds for run in measurements)
        peak_bytes = max(run.peak_bytes for run in measurements)
        results[name] = Measurement(seconds, peak_bytes)
    return results
