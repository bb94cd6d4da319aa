"""The manual's commands and snippets, as a reader would paste them."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main

import tilelabel
from tests.support.servers import TILELABEL, environment, serving
from tilelabel_cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
# These train or measure for hours, or need other machines, so their commands are only parsed.
TOO_LONG = {"airborne-training", "public-data-sets", "model", "deploy", "speed", "training"}
# The tests' service stands in for one that a page starts, and a few steps of training for many.
PRELUDE = f"""
make() {{ test "$1" = run; }}
tilelabel() {{
    case "$1" in serve) ;; train) {shlex.quote(TILELABEL)} "$@" --steps 2 ;; *) {shlex.quote(TILELABEL)} "$@" ;; esac
}}
"""


def snippets(page, languages="sh|python"):
    return re.findall(rf"^```({languages})\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def follow(page, folder, service, given=snippets):
    variables = environment(PATH=f"{Path(sys.executable).parent}:{environment()['PATH']}")
    for language, code in given(page):
        code = code.replace("http://127.0.0.1:8000", str(service.http.base_url).rstrip("/"))
        command = [sys.executable, "-c", code] if language == "python" else ["bash", "-ec", PRELUDE + code]
        subprocess.run(command, cwd=folder, env=variables, check=True, timeout=600)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    (models := tmp_path_factory.mktemp("docs") / "models").mkdir()
    with serving(models.parent, models_dir=models) as started:
        yield started


@pytest.mark.parametrize(
    "page", [page for page in PAGES if snippets(page) and page.stem not in TOO_LONG], ids=lambda page: page.stem
)
def test_a_page_runs_from_top_to_bottom(page, service, village, tmp_path, request):
    if page.stem == "README":
        (tmp_path / ".venv").symlink_to(sys.prefix)
    elif page.stem == "your-own-classes":
        (tmp_path / "models").symlink_to(service.data_dir.parent / "models")
        (tmp_path / "street").symlink_to(request.getfixturevalue("test_data") / "street")
    else:
        (tmp_path / "tile.laz").write_bytes(village.read_bytes())
    if "pdal " in "".join(code for _, code in snippets(page)) and not shutil.which("pdal"):
        pytest.skip("pdal is not installed")
    follow(page, tmp_path, service)
    if page.stem == "README":
        assert tilelabel.evaluate(tmp_path / "labelled.laz", tmp_path / "tile.laz").overall_accuracy > 0.95


def test_the_backup_restores_a_service(village, labelled_village, tmp_path):
    def backup(page):
        return [(language, code) for language, code in snippets(page) if ".backup" in code]

    with serving(tmp_path) as service:
        job = service.label(village, tmp_path / "out")
        (tmp_path / "tilelabel-data").symlink_to(service.data_dir)
        follow(ROOT / "docs/how-to/deploy.md", tmp_path, service, backup)
    (restored := tmp_path / "restored").mkdir()
    (tmp_path / "backup").rename(restored / service.data_dir.name)
    with serving(restored, "--no-worker") as service:
        assert service.result(job) == labelled_village


def test_every_command_has_the_flags_that_it_is_shown_with():
    scripts = "".join(code for page in PAGES for _, code in snippets(page, "sh")).replace("\\\n", "")
    lines = re.findall(r"^(?:\w+=\S+ )*(?:\.venv/bin/)?tilelabel (.*)", scripts, re.MULTILINE)
    assert len(lines) > 20
    for line in lines:
        command, words = typer.main.get_command(app), shlex.split(line.partition(" | ")[0], comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        flags = {flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)}
        assert {word for word in words if word.startswith("--")} <= flags, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_pages_and_headings_that_exist(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], anchor
