"""The product as a user installs it: outside the checkout, and without torch."""

import subprocess
import sys
import venv
from pathlib import Path

from tests.support.servers import environment, serving

ROOT = Path(__file__).parents[1]
SOURCES = [line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")]


def run(*command, cwd):
    variables = {name: value for name, value in environment().items() if name not in ("PYTHONPATH", "no_proxy")}
    return subprocess.check_output(list(map(str, command)), cwd=cwd, env=variables, text=True, timeout=900)


def test_the_wheel_and_a_git_url_each_give_a_whole_service(village, labelled_village, tmp_path, monkeypatch):
    python, url = tmp_path / "env/bin/python", f"git+file://localhost{tmp_path}/repository"
    git = [
        "git",
        "--git-dir",
        tmp_path / "repository",
        "--work-tree",
        ROOT,
        "-c",
        "user.name=test",
        "-c",
        "user.email=",
    ]
    for words in (["init", "--quiet"], ["add", "--", *SOURCES], ["commit", "--quiet", "--message", "The tree"]):
        run(*git, *words, cwd=ROOT)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    install = [*pip, "--python", python, "install", "--no-compile", "--constraint", ROOT / "constraints.txt"]
    venv.create(tmp_path / "env")
    run(*pip, "wheel", "--no-deps", ROOT, cwd=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setattr("tests.support.servers.TILELABEL", str(python.with_name("tilelabel")))
    for source in ([f"{wheel}[cpu]"], ["--force-reinstall", "--no-deps", f"tilelabel[cpu] @ {url}"]):
        run(*install, *source, cwd=tmp_path)
        where = "import importlib.util as find, service; print(find.find_spec('torch'), service.__file__)"
        assert run(python, "-c", where, cwd=tmp_path).startswith(f"None {tmp_path}")
        with serving(tmp_path) as service:
            assert service.result(service.submit(village)) == labelled_village
            assert len(service.http.get("/v1/models").json()) == 2
            assert "<title>" in service.http.get("/").text
            for path in (ROOT / "service/page").rglob("*.js"):
                assert service.http.get(f"/page/{path.relative_to(ROOT / 'service/page')}").status_code == 200
