import json
import socket
import subprocess
import sys

import pytest

from tests.support.servers import run_cli


def test_simulate_label_and_evaluate(tmp_path):
    tile, labelled = tmp_path / "tile [bold].laz", tmp_path / "LABELLED.LAS"
    assert "[bold]" in run_cli("simulate", tile, "--size", 50, "--seed", 1).stdout
    report = json.loads(run_cli("label", tile, labelled, "--reference", tile, "--device", "CPU", "--json").stdout)
    assert json.loads(run_cli("evaluate", labelled, tile, "--json").stdout) == report["evaluation"]
    assert (
        f"Overall accuracy {report['evaluation']['overall_accuracy']:.1%}" in run_cli("evaluate", labelled, tile).stdout
    )


def test_label_prints_classes_and_provider(village, tmp_path):
    printed = run_cli("label", village, tmp_path / "out.ply", "--device", "cpu").stdout
    assert "6 building" in printed
    assert "CPUExecutionProvider" in printed


def test_models_lists_the_default():
    assert run_cli("models").stdout.startswith("pointnest-airborne (default)")
    assert json.loads(run_cli("models", "--json").stdout)[0]["training"]["credits"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("label {text} {out}.laz", "is not a point cloud"),
        ("label {cut} {out}.laz", "is cut short"),
        ("label {tile} {out}.txt", "must end in .las, .laz, .copc.laz or .ply"),
        ("label {tile} {out}/absent.laz", "does not exist"),
        ("label {tile} {out}.laz --model nest", "unknown model 'nest'"),
        ("label {tile} {out}.laz --units yards", "'m', 'ft' or 'us-ft'"),
        ("label {tile} {out}.laz --votes many", "--votes"),
        ("label {tile} {out}.laz --fast", "--fast"),
        ("label {tile}", "OUT"),
        ("train {text} {out}", "name a class map"),
        ("export {out} {out}", "holds no checkpoint.pt"),
        ("simulate {out}.laz --size 0", "size must be from 10 to 2000"),
    ],
)
def test_an_error_is_one_line_and_leaves_nothing(village, tmp_path, arguments, cause):
    text, cut = tmp_path / "text.laz", tmp_path / "cut.laz"
    text.write_text("x,y,z\n1,2,3\n")
    cut.write_bytes(village.read_bytes()[:50_000])
    result = run_cli(
        *(word.format(text=text, cut=cut, tile=village, out=tmp_path / "out") for word in arguments.split())
    )
    (line,) = result.stderr.splitlines()
    assert result.returncode != 0
    assert line.startswith("error: ")
    assert cause in line
    assert set(tmp_path.iterdir()) == {text, cut}


def test_serve_names_a_busy_port_and_a_bad_setting(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        assert "already in use" in run_cli("serve", "--port", busy.getsockname()[1], data_dir=tmp_path).stderr
    assert "TILELABEL_REDIS_URL" in run_cli("serve", data_dir=tmp_path, redis_url="localhost").stderr


def test_labelling_imports_no_torch_and_the_api_no_numba(village, tmp_path):
    program = (
        "import sys, service.app, tilelabel; print('numba' in sys.modules);"
        "tilelabel.label(*sys.argv[1:]); print('torch' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, village, tmp_path / "out.las"], text=True)
    assert printed.split() == ["False", "False"]
