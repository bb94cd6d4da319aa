"""The service under faults and load: python -m benchmarks.stress --help."""

import os
import signal
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import typer

from tests.support.backends import running_backends
from tests.support.clouds import write_las
from tests.support.faults import fault_run
from tests.support.servers import running, serving, wait_for

app = typer.Typer()


@contextmanager
def place(production):
    """A folder, and the settings for PostgreSQL, Redis and S3 if they are wanted."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        yield folder, stack.enter_context(running_backends()).fresh_settings() if production else {}


@app.command()
def faults(jobs: int = 100, kills: int = 25, seed: int = 2, lease_seconds: float = 5, max_attempts: int = 3):
    """Kill workers, the API, Redis and PostgreSQL in a random order, and compare every result."""
    with place(False) as (folder, _), running_backends() as backends:
        outcome = fault_run(folder, backends, jobs, kills, seed, lease_seconds=lease_seconds, max_attempts=max_attempts)
    print(outcome)
    raise typer.Exit(not outcome["listed"] == outcome["equal"] == jobs)


@app.command()
def restart(tile: Path, at_percent: int = 50):
    """SIGKILL all of the embedded service partway through a job, and start it again."""
    with place(False) as (folder, _):
        with serving(folder) as service:
            undisturbed = service.submit(tile)
            service.wait(undisturbed, lambda state: state["progress"] >= at_percent, 3600)
            remaining, expected = _seconds_until_done(service, undisturbed), hash(service.result(undisturbed))
            job = service.submit(tile)
            service.wait(job, lambda state: state["progress"] >= at_percent, 3600)
            for process in [service.process, *service.process.children(recursive=True)]:
                process.send_signal(signal.SIGKILL)
        killed = time.perf_counter()
        with serving(folder) as service:
            _seconds_until_done(service, job)
            seconds, is_equal = time.perf_counter() - killed, hash(service.result(job)) == expected
    print(f"done {seconds:.0f} s after the kill, against {remaining:.0f} s undisturbed; equal results: {is_equal}")


@app.command()
def workers(tile: Path, repeats: int = 3, production: bool = False):
    """One file on one worker and then on two, each held to a core of its own. Times run from queued to done."""
    cores, results = sorted(os.sched_getaffinity(0))[:2], set()
    with (
        place(production) as (folder, settings),
        serving(folder, "--no-worker", **settings) as service,
        ExitStack() as crew,
    ):
        service.http.timeout = 600
        for count, core in enumerate(cores, 1):
            os.sched_setaffinity(0, [core])  # which the worker inherits
            data_dir = folder / f"worker{count}" if production else service.data_dir
            crew.enter_context(running(folder / f"{count}.log", "worker", data_dir=data_dir, **settings))
            os.sched_setaffinity(0, cores)
            time.sleep(15)  # for it to start
            times = []
            for _ in range(repeats):
                times.append(round(_seconds_until_done(service, job := service.submit(tile)), 1))
                results.add(hash(service.result(job)))
                service.http.delete(job)
            print(f"{count} worker(s): {times} s", flush=True)
    print(f"different results: {len(results)}")


def _seconds_until_done(service, job):
    started = time.perf_counter()
    wait_for(lambda: time.sleep(0.1) or service.http.get(job).json()["finished"], 3600)
    return time.perf_counter() - started


@app.command()
def clients(tile: Path, count: int = 50, production: bool = False):
    """Clients upload at once, poll five times a second, and download."""
    statuses = []
    with place(production) as (folder, settings), serving(folder, **settings) as service:
        service.http.event_hooks["response"] = [lambda response: statuses.append(response.status_code)]

        def client(_):
            job = service.submit(tile)
            wait_for(lambda: time.sleep(0.2) or service.http.get(job).json().get("finished"), 3600)
            return hash(service.result(job))

        with ThreadPoolExecutor(count) as pool:
            results = set(pool.map(client, range(count)))
    print(f"answers by status: {dict(Counter(statuses))}; different results: {len(results)}")


@app.command()
def upload(size: int = 2 << 30, production: bool = False):
    """The API's peak memory over a large upload as a form, and again by tus."""
    with place(production) as (folder, settings), serving(folder, "--no-worker", **settings) as service:
        with (tile := write_las(folder / "large.las", [[0, 0, 0]])).open("ab") as stream:
            stream.truncate(size)
        service.http.timeout = 600
        service.http.delete(service.submit(tile))
        print(f"form: {_peak_mb(service.process)} MB")
        tus = {"Tus-Resumable": "1.0.0", "Upload-Length": str(size), "Upload-Offset": "0"}
        url = service.http.post("/v1/uploads", headers=tus).headers["location"]
        with tile.open("rb") as stream:
            headers = tus | {"Content-Type": "application/offset+octet-stream"}
            offset = service.http.patch(url, headers=headers, content=stream).headers["upload-offset"]
        print(f"and {int(offset):,} bytes by tus: {_peak_mb(service.process)} MB")


def _peak_mb(process: psutil.Process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 // 10**6


if __name__ == "__main__":
    app()
