import os
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import tilelabel
from jobstore.settings import Settings
from jobstore.store import migrated_store
from model_export.simulation.simulator import simulate, write_scan
from tests.support.backends import missing_programs, running_backends
from tests.support.markers import add_markers
from tests.support.servers import variables
from tilelabel.inference.bundle import named_bundle
from tilelabel.inference.network import load_network

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)  # before -m selects by marker
def pytest_collection_modifyitems(items):
    for item in items:
        add_markers(item)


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
    """A simulated tile with its true classes, and no noise."""
    path = tmp_path_factory.mktemp("village") / "village.laz"
    write_scan(simulate(size=75, density=8, seed=4), path)
    return path


@pytest.fixture(scope="session")
def labelled_village(village):
    """The bytes that every way of labelling it must give."""
    tilelabel.label(village, result := village.with_name("labelled.laz"))
    return result.read_bytes()


@pytest.fixture(scope="session")
def county(tmp_path_factory):
    """Many blocks, so that with many votes a job can be caught half done."""
    path = tmp_path_factory.mktemp("county") / "county.laz"
    write_scan(simulate(size=900, density=0.1), path)
    return path


@pytest.fixture(scope="session")
def labelled_county(county):
    tilelabel.label(county, result := county.with_name("labelled.laz"), confidence=True)
    return result


@pytest.fixture(scope="session")
def backends():
    if missing := missing_programs():
        pytest.skip(f"{missing[0]} is not installed")
    with running_backends() as started:
        yield started


@pytest.fixture
def production(backends):
    """The settings for an empty database, broker and S3 folder."""
    return backends.fresh_settings()


@pytest.fixture(params=["embedded", pytest.param("production", marks=pytest.mark.server)])
def open_store(request, tmp_path, monkeypatch):
    """Opens a JobStore on SQLite and a folder, or on PostgreSQL and S3."""
    where = request.getfixturevalue("production") if request.param == "production" else {}
    for name, value in variables(data_dir=tmp_path / "data", **where).items():
        monkeypatch.setenv(name, value)
    with ExitStack() as stack:
        yield lambda **changes: stack.enter_context(migrated_store(Settings(**changes)))
