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

JOB_TIMEOUT_SECONDS = 3600
REQUEST_TIMEOUT_SECONDS = 600
WORKER_START_SECONDS = 15

app = typer.Typer()


@contextmanager
def deployment(production):
    """Yield a temporary folder and the service's settings. `production` starts PostgreSQL, Redis and S3."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        settings = {}
        if production:
            backends = stack.enter_context(running_backends())
            settings = backends.fresh_settings()
        yield folder, settings


@app.command()
def faults(jobs: int = 100, kills: int = 25, seed: int = 2, lease_seconds: float = 5, max_attempts: int = 3):
    """Kill workers, the API, Redis and PostgreSQL in a random order, and compare every result."""
    with deployment(production=False) as (folder, _), running_backends() as backends:
        outcome = fault_run(folder, backends, jobs, kills, seed, lease_seconds=lease_seconds, max_attempts=max_attempts)
    print(outcome)
    all_equal = outcome["listed"] == outcome["equal"] == jobs
    raise typer.Exit(0 if all_equal else 1)


@app.command()
def restart(tile: Path, at_percent: int = 50):
    """SIGKILL all of the embedded service partway through a job, and start it again."""
    with deployment(production=False) as (folder, _):
        with serving(folder) as service:
            undisturbed = service.submit(tile)
            service.wait(undisturbed, lambda state: state["progress"] >= at_percent, JOB_TIMEOUT_SECONDS)
            remaining = _seconds_until_done(service, undisturbed)
            expected = hash(service.result(undisturbed))

            job = service.submit(tile)
            service.wait(job, lambda state: state["progress"] >= at_percent, JOB_TIMEOUT_SECONDS)
            for process in [service.process, *service.process.children(recursive=True)]:
                process.send_signal(signal.SIGKILL)
        killed = time.perf_counter()
        with serving(folder) as service:
            _seconds_until_done(service, job)
            seconds = time.perf_counter() - killed
            is_equal = hash(service.result(job)) == expected
    print(f"done {seconds:.0f} s after the kill, against {remaining:.0f} s undisturbed; equal results: {is_equal}")


@app.command()
def workers(tile: Path, repeats: int = 3, production: bool = False):
    """One file on one worker and then on two, each held to a core of its own. Times run from queued to done."""
    cores = sorted(os.sched_getaffinity(0))[:2]
    results = set()
    with (
        deployment(production) as (folder, settings),
        serving(folder, "--no-worker", **settings) as service,
        ExitStack() as worker_processes,
    ):
        service.http.timeout = REQUEST_TIMEOUT_SECONDS
        for count, core in enumerate(cores, 1):
            os.sched_setaffinity(0, [core])  # which the worker inherits
            data_dir = folder / f"worker{count}" if production else service.data_dir
            worker_processes.enter_context(running(folder / f"{count}.log", "worker", data_dir=data_dir, **settings))
            os.sched_setaffinity(0, cores)
            time.sleep(WORKER_START_SECONDS)
            times = []
            for _ in range(repeats):
                job = service.submit(tile)
                times.append(round(_seconds_until_done(service, job), 1))
                results.add(hash(service.result(job)))
                service.http.delete(job)
            print(f"{count} worker(s): {times} s", flush=True)
    print(f"different results: {len(results)}")


@app.command()
def clients(tile: Path, count: int = 50, production: bool = False):
    """Clients upload at once, poll five times a second, and download."""
    statuses = []
    with deployment(production) as (folder, settings), serving(folder, **settings) as service:
        service.http.event_hooks["response"] = [lambda response: statuses.append(response.status_code)]

        def client(_):
            job = service.submit(tile)
            _seconds_until_done(service, job, poll_seconds=0.2)
            return hash(service.result(job))

        with ThreadPoolExecutor(count) as pool:
            results = set(pool.map(client, range(count)))
    print(f"answers by status: {dict(Counter(statuses))}; different results: {len(results)}")


@app.command()
def upload(size: int = 2 * 2**30, production: bool = False):
    """The API's peak memory over a large upload as a form, and again by tus."""
    with deployment(production) as (folder, settings), serving(folder, "--no-worker", **settings) as service:
        tile = write_las(folder / "large.las", [[0, 0, 0]])
        with tile.open("ab") as stream:
            stream.truncate(size)
        service.http.timeout = REQUEST_TIMEOUT_SECONDS
        service.http.delete(service.submit(tile))
        print(f"form: {_peak_mb(service.process)} MB")
        tus = {"Tus-Resumable": "1.0.0", "Upload-Length": str(size), "Upload-Offset": "0"}
        url = service.http.post("/v1/uploads", headers=tus).headers["location"]
        with tile.open("rb") as stream:
            headers = tus | {"Content-Type": "application/offset+octet-stream"}
            offset = service.http.patch(url, headers=headers, content=stream).headers["upload-offset"]
        print(f"and {int(offset):,} bytes by tus: {_peak_mb(service.process)} MB")


def _seconds_until_done(service, job, poll_seconds=0.1):
    def is_finished():
        time.sleep(poll_seconds)
        return service.http.get(job).json().get("finished")

    started = time.perf_counter()
    wait_for(is_finished, JOB_TIMEOUT_SECONDS)
    return time.perf_counter() - started


def _peak_mb(process: psutil.Process):
    """The peak resident memory of a running process."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    peak_kib = int(status.partition("VmHWM:")[2].split()[0])
    return peak_kib * 1024 // 10**6


if __name__ == "__main__":
    app()
