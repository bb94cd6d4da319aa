"""The product's own processes, started as a user would."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil

TILELABEL = str(Path(sys.executable).with_name("tilelabel"))


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.03)
    return result


def alive(processes):
    return [process for process in processes if process.is_running() and process.status() != psutil.STATUS_ZOMBIE]


def environment(**settings):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("TILELABEL_")}
    return inherited | {f"TILELABEL_{name.upper()}": str(value) for name, value in settings.items()}


def run_cli(*arguments, **settings):
    command = [TILELABEL, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=environment(**settings), timeout=600)


@contextmanager
def running(log, *arguments, **settings):
    with log.open("w") as stream:
        command = [TILELABEL, *map(str, arguments)]
        process = psutil.Popen(command, stdout=stream, stderr=stream, env=environment(**settings))
    try:
        yield process
    except BaseException:
        print(log.read_text())
        raise
    finally:
        if process.poll() is None:
            process.send_signal(signal.SIGINT)
        process.wait(60)


class Service:
    def __init__(self, process, http, data_dir):
        self.process, self.http, self.data_dir = process, http, data_dir

    def post(self, path, reference=None, name=None, **options):
        with path.open("rb") as upload:
            files = {"file": (name or path.name, upload)}
            if reference:
                files["reference"] = (reference.name, reference.read_bytes())
            return self.http.post("/v1/jobs", files=files, data=options)

    def submit(self, path, **options):
        response = self.post(path, **options)
        assert response.status_code == 202, response.text
        return response.headers["location"]

    def wait(self, job, condition=lambda state: state["status"] in ("successful", "failed")):
        return wait_for(lambda: condition(state := self.http.get(job).json()) and state)

    def label(self, path, destination, **options):
        job = self.submit(path, **options)
        state = self.wait(job)
        assert state["status"] == "successful", state
        with self.http.stream("GET", f"{job}/result") as response, destination.open("wb") as out:
            out.writelines(response.iter_raw())
        return job


@contextmanager
def serving(folder, *flags, **settings):
    log, data_dir = folder / "serve.log", folder / "data ?%20"
    with running(log, "serve", "--port", 0, "--data-dir", data_dir, *flags, **settings) as process:
        url = wait_for(lambda: re.search(r"Serving (http\S+)", log.read_text()))[1]
        with httpx.Client(base_url=url, timeout=60, trust_env=False) as http:
            yield Service(process, http, data_dir)
