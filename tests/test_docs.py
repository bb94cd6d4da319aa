import os
import re
import subprocess
import sys
from pathlib import Path

import tilelabel
from tests.servers import serving

ROOT = Path(__file__).parents[1]


def snippets(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_readme_labels_a_tile_through_the_service_and_without(tmp_path):
    _, through_service, in_process = snippets("README.md", "sh")
    (tmp_path / ".venv").symlink_to(sys.prefix)
    results = []
    with serving(tmp_path) as service:
        for script in (through_service, in_process):
            local = script.replace("http://127.0.0.1:8000", str(service.http.base_url).rstrip("/"))
            subprocess.run(
                ["sh", "-ec", local], cwd=tmp_path, env=os.environ | {"no_proxy": "*"}, check=True, timeout=300
            )
            assert tilelabel.evaluate(tmp_path / "labelled.laz", tmp_path / "tile.laz").overall_accuracy > 0.95
            results.append((tmp_path / "labelled.laz").read_bytes())
            (tmp_path / "labelled.laz").unlink()
    assert results[0] == results[1]


def test_the_python_example(village, tmp_path):
    (tmp_path / "tile.laz").symlink_to(village)
    (example,) = snippets("docs/usage.md", "python")
    printed = subprocess.check_output([sys.executable, "-c", example], cwd=tmp_path, text=True)
    assert float(printed.split()[-1]) > 0.9
