"""The service against its own OpenAPI document."""

import subprocess
import sys
from pathlib import Path

from tests.support.servers import environment, run_cli, serving
from tests.support.uploads import begin_upload

CONFIG = """
seed = 1
hooks = "hooks.py"
headers = {{ Authorization = "Bearer {key}", Tus-Resumable = "1.0.0" }}
# HTTP wants unknown headers ignored, not refused.
generation = {{ max-examples = 10, database = "none", allow-extra-parameters = false }}
# The schema cannot say that a file must be a point cloud, so a request that fits it may still be refused.
checks.positive_data_acceptance.enabled = false

[[operations]]
include-path = "/v1/uploads/{{upload_id}}"
parameters = {{ upload_id = "{upload}" }}
"""
HOOKS = """import schemathesis
schemathesis.serializer.alias("application/offset+octet-stream", "application/octet-stream")
"""


def test_schemathesis_finds_no_fault(production, village, tmp_path):
    key = run_cli("keys", "create", "tester", data_dir=tmp_path, **production).stdout.strip()
    with serving(tmp_path, **production) as service:
        holder = service.with_key(key)
        holder.label(village, tmp_path / "out")  # so that an id from the list leads to a result
        config = CONFIG.format(key=key, upload=begin_upload(holder, 1000).split("/")[-1])
        (tmp_path / "schemathesis.toml").write_text(config)
        (tmp_path / "hooks.py").write_text(HOOKS)
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{service.http.base_url}/openapi.json"]
        subprocess.run(command, cwd=tmp_path, env=environment(), check=True)
    assert "Traceback" not in (tmp_path / "serve.log").read_text()
