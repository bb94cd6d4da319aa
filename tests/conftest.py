import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
import redis
from hypothesis import HealthCheck, settings

from model_export.simulation import simulate, write_scan
from tests.servers import wait_for
from tilelabel.bundle import named_bundle
from tilelabel.inference import load_network

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("quick")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("TILELABEL_TEST_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"{report.longrepr[-1]} (and TILELABEL_TEST_NO_SKIPS is set)"
    return report


@pytest.fixture(scope="session")
def test_data():
    folder = os.environ.get("TILELABEL_TEST_DATA")
    if not folder or not Path(folder, "airborne").is_dir():
        pytest.skip("TILELABEL_TEST_DATA does not name the folder of real tiles")
    return Path(folder)


@pytest.fixture(scope="session")
def bundle():
    return named_bundle("pointnest-airborne")


@pytest.fixture(scope="session")
def network(bundle):
    return load_network(bundle, "cpu")


@pytest.fixture(scope="session")
def village(tmp_path_factory):
    """A simulated tile with its true classes."""
    path = tmp_path_factory.mktemp("village") / "village.laz"
    write_scan(simulate(size=75, density=8, seed=1), path)
    return path


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    url = f"redis://127.0.0.1:{port}/0"

    def answers():
        try:
            return redis.Redis.from_url(url).ping()
        except redis.ConnectionError:
            return False

    with subprocess.Popen(command, cwd=tmp_path_factory.mktemp("redis"), stdout=subprocess.DEVNULL) as server:
        try:
            wait_for(answers)
            yield url
        finally:
            server.terminate()
