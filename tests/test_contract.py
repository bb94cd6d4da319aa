"""The service against its own OpenAPI document."""

import subprocess
import sys
from pathlib import Path

from tests.servers import environment, run_cli, serving

# The schema cannot say that a file must be a point cloud, so a refusal of a request that fits it is no fault.
CHECKS = ["--checks=all", "--exclude-checks=positive_data_acceptance"]


def test_schemathesis_finds_no_fault(production, village, tmp_path):
    key = run_cli("keys", "create", "tester", data_dir=tmp_path, **production).stdout.strip()
    with serving(tmp_path, **production) as service:
        service.with_key(key).label(village, tmp_path / "out")  # so that ids from the list lead to a result
        url, header = service.http.base_url.join("/openapi.json"), f"--header=Authorization: Bearer {key}"
        command = [Path(sys.executable).with_name("schemathesis"), "run", str(url), header, *CHECKS]
        command += ["--seed=1", "--max-examples=10", "--generation-database=none"]
        run = subprocess.run(command, cwd=tmp_path, env=environment(), capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
    assert "Traceback" not in (tmp_path / "serve.log").read_text()
