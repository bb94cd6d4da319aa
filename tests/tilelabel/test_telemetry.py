import os
import subprocess
import sys


def test_onnx_runtime_keeps_no_device_id_or_session(village, tmp_path):
    (home := tmp_path / "home").mkdir()
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_"))}
    code = "import sys, tilelabel; tilelabel.label(*sys.argv[1:])"
    command = [sys.executable, "-c", code, village, tmp_path / "out.laz"]
    subprocess.run(command, env=inherited | {"HOME": str(home), "TMPDIR": str(home)}, check=True)
    assert list(home.iterdir()) == []
