"""The product's own processes, started as a user would."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil

TILELABEL = str(Path(sys.executable).with_name("tilelabel"))
DATA_FOLDER = "data ?%20"


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.03)
    return result


def alive(processes):
    return [process for process in processes if process.is_running() and process.status() != psutil.STATUS_ZOMBIE]


def variables(**settings):
    """Names in capitals stay as they are, and others become TILELABEL_* settings."""
    return {name if name.isupper() else f"TILELABEL_{name.upper()}": str(value) for name, value in settings.items()}


def environment(**settings):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("TILELABEL_", "AWS_"))}
    return inherited | {"no_proxy": "*"} | variables(**settings)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def detail(response, status):
    """Of a problem document with this status."""
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json")
    assert response.json()["status"] == status
    return response.json()["detail"]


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

    def post(self, path, reference=None, name=None, headers=None, **options):
        with path.open("rb") as upload:
            files = {"file": (name or path.name, upload)}
            if reference:
                files["reference"] = (reference.name, reference.read_bytes())
            return self.http.post("/v1/jobs", files=files, data=options, headers=headers)

    def post_fields(self, headers=None, **fields):
        return self.http.post("/v1/jobs", files={name: (None, text) for name, text in fields.items()}, headers=headers)

    def submit(self, path, **options):
        response = self.post(path, **options)
        assert response.status_code == 202, response.text
        return response.headers["location"]

    def wait(self, job, condition=lambda state: state["status"] in ("successful", "failed"), seconds=300):
        return wait_for(lambda: condition(state := self.http.get(job).json()) and state, seconds)

    def result(self, job):
        state = self.wait(job)
        assert state["status"] == "successful", state
        return self.http.get(f"{job}/result").content

    def with_key(self, key):
        """The same service, as the holder of an API key sees it."""
        headers = {"Authorization": f"Bearer {key}"}
        http = httpx.Client(base_url=self.http.base_url, headers=headers, timeout=60, trust_env=False)
        return Service(self.process, http, self.data_dir)

    def label(self, path, destination, **options):
        job = self.submit(path, **options)
        state = self.wait(job)
        assert state["status"] == "successful", state
        with self.http.stream("GET", f"{job}/result") as response, destination.open("wb") as out:
            out.writelines(response.iter_raw())
        return job


@contextmanager
def serving(folder, *flags, **settings):
    log, data_dir = folder / "serve.log", folder / DATA_FOLDER
    with running(log, "serve", "--port", 0, "--data-dir", data_dir, *flags, **settings) as process:
        found = wait_for(lambda: re.search(r"Serving (http\S+)", log.read_text()) or process.poll() is not None)
        assert found is not True, "the service exited"
        url = found[1].replace("0.0.0.0", "127.0.0.1")
        with httpx.Client(base_url=url, timeout=60, trust_env=False) as http:
            yield Service(process, http, data_dir)
