"""docker-compose.yml without Docker: its schema, and its commands and settings as plain processes."""

import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import yaml

from jobstore.settings import Settings
from tests.support.backends import PASSWORD, SEARCH_PATH, Server
from tests.support.servers import TILELABEL, Service, environment, free_port, run_cli, variables

ROOT = Path(__file__).parents[1]
COMPOSE = ROOT / "docker-compose.yml"


def test_the_file_fits_the_compose_schema():
    command = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "vendor.compose-spec", COMPOSE]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout


def test_its_commands_settings_and_health_checks_work(backends, production, village, labelled_village, tmp_path):
    port = free_port()
    here = {  # what Docker would give each container, and its replacement here
        r"\$\{POSTGRES_PASSWORD.*?\}": PASSWORD,
        "postgres:5432/tilelabel": production["database_url"].partition("@")[2],
        "redis:6379": f"127.0.0.1:{backends.redis_port}",
        '"5432"': f'"{backends.postgres_port}"',
        '"6379"': f'"{backends.redis_port}"',
        '(?<=[:"])8000': str(port),
        ": /data": f": {tmp_path / 'data'}",
    }
    text = COMPOSE.read_text()
    for pattern, replacement in here.items():
        text, found = re.subn(pattern, replacement, text)
        assert found, pattern
    services = yaml.safe_load(text)["services"]
    settings = services["api"]["environment"]
    assert settings.keys() <= variables(**Settings().model_dump()).keys()

    def check_health(service):
        path = f"{Path(TILELABEL).parent}:{SEARCH_PATH}"
        subprocess.run(service["healthcheck"]["test"][1:], env=environment(PATH=path, **settings), check=True)

    key = run_cli("keys", "create", "first", **settings).stdout.strip()
    with ExitStack() as stack:
        http = stack.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False))
        for name in ("api", "worker"):
            command, given = [TILELABEL, *services[name]["command"]], environment(**services[name]["environment"])
            server = Server(command, lambda: http.get("/healthz"), tmp_path / f"{name}.log", env=given)
            stack.enter_context(server).wait_until_up()
        client = Service(None, http, None).with_key(key)
        assert client.result(client.submit(village)) == labelled_village
        for service in services.values():
            check_health(service)


def test_the_manual_names_every_setting():
    manual = (ROOT / "docs/reference/settings.md").read_text()
    assert [name for name in variables(**Settings().model_dump()) if f"`{name}`" not in manual] == []
