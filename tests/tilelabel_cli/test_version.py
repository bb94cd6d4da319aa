from importlib.metadata import version

from tests.support.servers import run_cli


def test_version_prints_the_installed_version():
    finished = run_cli("--version")
    assert finished.returncode == 0
    assert finished.stdout == f"tilelabel {version('tilelabel')}\n"
