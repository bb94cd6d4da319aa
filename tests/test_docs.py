"""The docs: their commands run as a reader would paste them, and their links and source paths exist."""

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
DOCS = ROOT / "docs"
README = ROOT / "README.md"
INDEX = DOCS / "README.md"
PAGES = [README, ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]

# These train or measure for hours, or need other machines, so their commands are only parsed.
NOT_RUN = {
    DOCS / "background/airborne-training.md",
    DOCS / "how-to/deploy.md",
    DOCS / "how-to/operate.md",  # its SQLite backup has a test of its own
    DOCS / "how-to/train.md",
    DOCS / "how-to/train-on-public-data.md",
    DOCS / "reference/model.md",
    DOCS / "reference/speed.md",
}

PACKAGES = sorted(marker.parent.name for marker in ROOT.glob("*/__init__.py"))
SOURCE_FOLDERS = {*PACKAGES, ".ci", "benchmarks", "docs"}
SOURCE_SUFFIXES = (".py", ".js", ".css", ".sh")

DOCUMENTED_URL = "http://127.0.0.1:8000"
SNIPPET_TIMEOUT_SECONDS = 600
# Commands that start a service do nothing, because the test has one running. Training stops after two steps.
SHELL_PRELUDE = f"""
make() {{ test "$1" = run; }}
tilelabel() {{
    case "$1" in
        serve) ;;
        train) {shlex.quote(TILELABEL)} "$@" --steps 2 ;;
        *) {shlex.quote(TILELABEL)} "$@" ;;
    esac
}}
"""


def page_name(page):
    return str(page.relative_to(ROOT))


def snippets(page, languages="sh|python"):
    """The page's code blocks, as (language, code)."""
    return re.findall(rf"^```({languages})\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def links(page):
    """The page's links within the repository, as (file, anchor). The anchor may be empty."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    """The anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def is_source_path(text):
    folder, slash, _ = text.partition("/")
    return bool(slash and folder in SOURCE_FOLDERS) or text.endswith(SOURCE_SUFFIXES)


def run_snippets(blocks, folder, service):
    variables = environment()
    variables["PATH"] = f"{Path(sys.executable).parent}:{variables['PATH']}"
    service_url = str(service.http.base_url).rstrip("/")
    for language, code in blocks:
        code = code.replace(DOCUMENTED_URL, service_url)
        command = [sys.executable, "-c", code] if language == "python" else ["bash", "-ec", SHELL_PRELUDE + code]
        subprocess.run(command, cwd=folder, env=variables, check=True, timeout=SNIPPET_TIMEOUT_SECONDS)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    models = folder / "models"
    models.mkdir()
    with serving(folder, models_dir=models) as started:
        yield started


@pytest.mark.parametrize("page", [page for page in PAGES if snippets(page) and page not in NOT_RUN], ids=page_name)
def test_a_page_runs_from_top_to_bottom(page, service, village, tmp_path, request):
    blocks = snippets(page)
    if any("pdal " in code for _, code in blocks) and not shutil.which("pdal"):
        pytest.skip("pdal is not installed")

    if page == README:
        (tmp_path / ".venv").symlink_to(sys.prefix)
    elif page == DOCS / "tutorial/your-own-classes.md":
        (tmp_path / "models").symlink_to(service.data_dir.parent / "models")
        (tmp_path / "street").symlink_to(request.getfixturevalue("test_data") / "street")
    elif page != DOCS / "tutorial/first-tile.md":  # which makes its own tile
        shutil.copy(village, tmp_path / "tile.laz")

    run_snippets(blocks, tmp_path, service)

    if page == README:
        assert tilelabel.evaluate(tmp_path / "labelled.laz", tmp_path / "tile.laz").overall_accuracy > 0.9


def test_the_backup_restores_a_service(village, labelled_village, tmp_path):
    backup = [(language, code) for language, code in snippets(DOCS / "how-to/operate.md") if ".backup" in code]
    with serving(tmp_path) as service:
        job = service.label(village, tmp_path / "out")
        (tmp_path / "tilelabel-data").symlink_to(service.data_dir)
        run_snippets(backup, tmp_path, service)

    restored = tmp_path / "restored"
    restored.mkdir()
    (tmp_path / "backup").rename(restored / service.data_dir.name)
    with serving(restored, "--no-worker") as service:
        assert service.result(job) == labelled_village


def test_every_command_has_the_flags_that_it_is_shown_with():
    scripts = ""
    for page in PAGES:
        for _, code in snippets(page, "sh"):
            scripts += code.replace("\\\n", "")
    lines = re.findall(r"^(?:\w+=\S+ )*(?:\.venv/bin/)?tilelabel (.*)", scripts, re.MULTILINE)
    assert len(lines) > 20

    for line in lines:
        words = shlex.split(line.partition(" | ")[0], comments=True)
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        flags = set()
        for parameter in command.params:
            flags.update(parameter.opts, parameter.secondary_opts)
        assert {word for word in words if word.startswith("--")} <= flags, line


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_to_pages_and_headings_that_exist(page):
    for target, anchor in links(page):
        assert target.exists()
        if anchor:
            assert anchor in anchors(target)


def test_the_index_lists_every_page():
    listed = {target for target, _ in links(INDEX)}
    assert {page.resolve() for page in DOCS.glob("*/*.md")} <= listed


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_quoted_source_paths_exist(page):
    """Source paths are quoted in full, from the repository's root."""
    paths = [text for text in re.findall(r"`([\w./-]+)`", page.read_text()) if is_source_path(text)]
    assert [path for path in paths if not (ROOT / path).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_quoted_names_are_in_the_file_that_follows_them(page):
    """As in: `Recipe` in `model_export/recipe.py`."""
    for name, path in re.findall(r"`(\w+)`\s+in\s+`([\w./-]+\.py)`", page.read_text()):
        assert re.search(rf"\b{name}\b", (ROOT / path).read_text()), f"{name} is not in {path}"


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_modules_shown_with_python_m_exist(page):
    modules = re.findall(r"python -m ([\w.]+)", page.read_text())
    paths = [module.replace(".", "/") + ".py" for module in modules]
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_pages_named_in_the_source_exist():
    sources = [ROOT / "docker-compose.yml"]
    for package in PACKAGES:
        sources += [path for path in (ROOT / package).rglob("*") if path.suffix in SOURCE_SUFFIXES]
    for source in sources:
        for page in re.findall(r"(?<![\w/])docs/[\w/-]+\.md", source.read_text()):
            assert (ROOT / page).exists(), f"{source} names {page}"
