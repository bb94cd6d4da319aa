import resource
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest

import tilelabel
from tests.support.clouds import without_chunk_table, write_las
from tests.support.servers import TILELABEL, alive, environment, wait_for
from tilelabel.errors import BadFileError
from tilelabel.formats.las import layout
from tilelabel.formats.opening import open_cloud


def start(*arguments, **options):
    command = [TILELABEL, *map(str, arguments)]
    return psutil.Popen(command, stderr=subprocess.PIPE, text=True, env=environment(), **options)


def test_a_crash_of_laszip_is_an_error_in_python(tmp_path, monkeypatch):
    monkeypatch.setattr("tilelabel.formats.cloud.CHUNK_POINTS", 1000)
    source = without_chunk_table(write_las(tmp_path / "in.laz", np.random.default_rng(0).uniform(0, 99, (60_000, 3))))

    def crash_decoder(stage, percent):
        for child in alive(psutil.Process().children()):
            if str(source) in child.cmdline():
                child.send_signal(signal.SIGSEGV)

    with pytest.raises(BadFileError, match=r"its decoder crashed \(Segmentation fault\)"):
        tilelabel.label(source, tmp_path / "out.laz", on_progress=crash_decoder)
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize(("death", "said"), [(signal.SIGSEGV, "Segmentation fault"), (signal.SIGKILL, "out of memory")])
def test_a_crash_of_the_command_is_one_line_and_leaves_only_the_older_output(village, tmp_path, death, said):
    (tmp_path / "out.laz").write_bytes(b"older")
    command = start("label", village, tmp_path / "out.laz", "--votes", 32)
    (child,) = wait_for(command.children)
    (tmp_path / f".tilelabel-{child.pid}-0.partial").touch()  # as if it were writing
    child.send_signal(death)
    (line,) = command.communicate()[1].splitlines()
    assert (command.returncode, line.startswith("error: labelling"), said in line) == (1, True, True)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"older"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda stop: stop.name)
def test_stopping_the_command_stops_its_child(village, tmp_path, stop):
    command = start("label", village, tmp_path / "out.laz", "--votes", 32)
    children = wait_for(command.children)
    command.send_signal(stop)
    assert (command.communicate()[1], command.returncode != 0) == ("", True)
    wait_for(lambda: not alive(children))
    assert not list(tmp_path.iterdir())


def test_a_stop_that_arrives_within_a_finalizer_is_not_lost():
    script = """
import signal, time
from tilelabel_cli.main import unwind_on_sigterm

class Stopped:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

unwind_on_sigterm()
Stopped()
time.sleep(10)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (128 + signal.SIGTERM, "")


@pytest.mark.parametrize("claim", ["points", "points in one chunk", "layer"])
def test_a_claim_of_billions_is_refused_under_a_memory_cap(tmp_path, claim):
    source = write_las(tmp_path / "in.laz", np.eye(3), point_format=6 if claim == "layer" else 1)
    data, cloud, billions = bytearray(source.read_bytes()), open_cloud(source), 3_900_000_000
    if claim == "layer":
        layout.Field(cloud.points_start + 8 + cloud.dtype.itemsize + 4, "<I").set(data, billions)
    else:
        layout.POINT_COUNT.set(data, billions)
    if claim == "points in one chunk":
        layout.Field(cloud.preamble.payload_start(layout.LASZIP_RECORD) + 12, "<I").set(data, billions)
    source.write_bytes(data)
    command = start(
        "label",
        source,
        tmp_path / "out.laz",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (1 << 30,) * 2),
    )
    (line,) = command.communicate()[1].splitlines()
    assert line.startswith(f"error: {source} is damaged")
