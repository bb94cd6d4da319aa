"""tilelabel.Client and `--server`, against a real service behind a proxy that can misbehave."""

import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import laspy
import numpy as np
import pytest

import tilelabel
from tests.support.clouds import write_las
from tests.support.keys import new_key
from tests.support.proxies import proxy_for
from tests.support.servers import DATA_FOLDER, environment, free_port, run_cli, running, serving, wait_for
from tests.support.web_server import web_server
from tilelabel.client import transfer
from tilelabel.errors import BadFileError, BadOptionError, ModelError, OutputError, ServiceError


@pytest.fixture(autouse=True)
def without_proxies(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("client")
    new_key(folder / DATA_FOLDER)
    with serving(folder, max_upload_bytes=3_000_000) as started:
        yield started


@pytest.fixture
def key(service):
    return new_key(service.data_dir)


@pytest.fixture
def proxy(service):
    with proxy_for(service) as started:
        yield started
        assert started.faults == []


@pytest.fixture
def client(proxy, key):
    with tilelabel.Client(f"{proxy.url}/", key) as opened:
        yield opened


def requests(proxy, start):
    return [(headers, when) for line, headers, when in proxy.seen if line.startswith(start)]


def test_label_gives_what_a_local_run_does_and_leaves_no_job(client, village, tmp_path):
    options, steps = {"reference": village, "confidence": True, "map_classes": {6: 64}}, []
    report = client.label(village, tmp_path / "there.las", on_progress=lambda *step: steps.append(step), **options)
    expected = tilelabel.label(village, tmp_path / "here.las", **options)
    assert (tmp_path / "there.las").read_bytes() == (tmp_path / "here.las").read_bytes()
    assert report.model_dump(exclude={"seconds"}) == expected.model_dump(exclude={"seconds"})
    assert (steps[0][0], steps[-1]) == ("upload", ("download", 100))
    assert steps == sorted(steps, key=lambda step: step[1])
    assert list(client.jobs()) == []


def test_broken_connections_cost_no_second_job_and_no_fresh_start(
    client, proxy, village, labelled_village, tmp_path, monkeypatch
):
    monkeypatch.setattr(transfer, "REQUEST_BYTES", 100_000)
    proxy.faults += [
        ("PATCH", "", "cut request"),
        ("PATCH", "", "lose answer"),
        ("POST", "/v1/jobs", (429, {"Retry-After": "1"})),
        ("POST", "/v1/jobs", "lose answer"),
        ("GET", "/v1/jobs/", (502, {})),
        ("GET", "result", "cut answer"),
        ("DELETE", "", "lose answer"),
    ]
    job = client.wait(client.submit(village))
    client.download(job.id, tmp_path / "out.laz")
    assert (tmp_path / "out.laz").read_bytes() == labelled_village
    assert [each.id for each in client.jobs()] == [job.id]
    assert [headers["Upload-Offset"] for headers, _ in requests(proxy, "PATCH")][:3] == ["0", "50000", "150000"]
    refused, repeated, _ = (when for _, when in requests(proxy, "POST /v1/jobs"))
    assert repeated - refused >= 1
    assert proxy.seen[-2][1]["Range"] == f"bytes={len(labelled_village) // 2}-"
    client.delete(job)
    with pytest.raises(ServiceError, match="no job"):
        client.status(job)


def test_a_download_that_fails_leaves_the_old_file_and_the_job(proxy, key, village, tmp_path):
    (out := tmp_path / "out.laz").write_text("old")
    proxy.faults.append(("GET", "result", "cut answer"))
    with tilelabel.Client(proxy.url, key, patience=0) as client:
        with pytest.raises(ServiceError, match="stays on the service") as raised:
            client.label(village, out)
        assert (list(tmp_path.iterdir()), out.read_text()) == ([out], "old")
        assert next(client.jobs()).id in str(raised.value)


def test_a_download_overwrites_no_input(client, proxy, key, village, tmp_path):
    tile = shutil.copy(village, tmp_path)
    (tmp_path / "link.laz").hardlink_to(tile)
    job = client.wait(client.submit(tile))
    with tilelabel.Client(proxy.url, key) as later:
        for downloader, name in ((client, "link.laz"), (later, village.name)):
            with pytest.raises(OutputError, match="also an input"):
                downloader.download(job, tmp_path / name)
    with pytest.raises(BadOptionError, match=r"must end in \.laz"):
        client.download(job, tmp_path / "out.las")


def test_what_can_be_refused_is_not_uploaded(client, proxy, village, tmp_path):
    (tmp_path / "text.laz").write_text("no points")
    few, large = (write_las(tmp_path / f"{count}.las", xyz=np.zeros((count, 3))) for count in (5, 110_000))
    out = tmp_path / "out.laz"
    for error, cause, paths, options in [
        (BadFileError, "not a point cloud", (tmp_path / "text.laz", out), {}),
        (BadFileError, "cannot be read", (tmp_path / "absent.laz", out), {}),
        (BadFileError, "points", (village, out), {"reference": few}),
        (BadFileError, "exceeds the limit", (large, out), {}),
        (BadOptionError, "votes", (village, out), {"votes": 0}),
        (BadOptionError, "must end in", (village, tmp_path / "out.txt"), {}),
        (BadOptionError, "(?i)crs", (village, out), {"crs": "EPSG:1"}),
        (ModelError, "no model 'absent'", (village, out), {"model": "absent"}),
        (OutputError, "also an input", (village, village), {}),
        (OutputError, "does not exist", (village, tmp_path / "absent" / "out.laz"), {}),
    ]:
        with pytest.raises(error, match=cause):
            client.label(*paths, **options)
    assert requests(proxy, "PATCH") == []


def test_a_job_that_fails_raises_as_a_local_run_does(client, village, tmp_path):
    other = laspy.read(village)
    other.X = other.X[::-1].copy()
    other.write(tmp_path / "other.laz")
    for labeller in (tilelabel, client):
        with pytest.raises(BadFileError, match="same order"):
            labeller.label(village, tmp_path / "out.laz", reference=tmp_path / "other.laz")
    assert list(client.jobs()) == []


def test_a_wrong_url_or_key_is_named(proxy, key):
    with web_server() as other_site:
        other_site.answers["/v1/jobs?limit=200"] = [(200, b"<html>")]
        for url, given, cause in [
            (proxy.url, "wrong", "does not accept the API key"),
            (proxy.url, None, "needs an API key"),
            (proxy.url, "two\nlines", "characters"),
            (f"{proxy.url}/v1", key, "no tilelabel service"),
            (proxy.url.rpartition("/")[0], key, "no tilelabel service"),
            (other_site.url, None, "check the URL"),
            ("lidar.example:8000", key, "must look like"),
        ]:
            with pytest.raises(tilelabel.TilelabelError, match=cause), tilelabel.Client(url, given) as client:
                list(client.jobs())
    assert len(proxy.seen) == 4
    with pytest.raises(ServiceError, match="no answer"), tilelabel.Client(other_site.url, patience=1e6) as client:
        list(client.jobs())


def test_a_redirect_takes_the_key_nowhere(client, proxy):
    with web_server() as stranger:
        proxy.faults.append(("GET", "", (307, {"Location": f"{stranger.url}/v1/jobs"})))
        with pytest.raises(ServiceError, match="redirects"):
            list(client.jobs())
        assert stranger.seen == []


def test_an_upload_that_is_cancelled_or_changes_is_given_up(client, proxy, village, tmp_path):
    tile = shutil.copy(village, tmp_path)
    with pytest.raises(ZeroDivisionError):
        client.submit(tile, on_progress=lambda *_: 1 / 0)
    with pytest.raises(BadFileError, match="changed"):
        client.submit(tile, on_progress=lambda *_: os.utime(tile, (0, 0)))
    assert (len(requests(proxy, "DELETE /v1/uploads/")), list(client.jobs())) == (2, [])


def test_the_command_labels_through_a_service(proxy, key, village, labelled_village, tmp_path):
    arguments = "label", village, tmp_path / "out.laz", "--server", proxy.url
    assert run_cli(*arguments).stderr == f"error: {proxy.url} needs an API key\n"
    assert "points in" in run_cli(*arguments, api_key=key).stdout
    assert (tmp_path / "out.laz").read_bytes() == labelled_village


def test_ctrl_c_cancels_the_job_and_a_restart_does_not(village, labelled_village, tmp_path):
    port, out = free_port(), tmp_path / "out.laz"
    url = f"http://127.0.0.1:{port}"
    with ThreadPoolExecutor() as pool, tilelabel.Client(url, patience=60) as client:
        with serving(tmp_path, "--port", port, "--no-worker") as service:
            with running(tmp_path / "label.log", "label", village, out, "--server", url) as command:
                wait_for(lambda: list(client.jobs()))
                command.send_signal(signal.SIGINT)
                assert (command.wait(60), list(client.jobs())) == (130, [])
            labelling = pool.submit(client.label, village, out)
            wait_for(lambda: list(client.jobs()))
            service.process.kill()
        with serving(tmp_path, "--port", port):
            labelling.result()
    assert out.read_bytes() == labelled_village


def test_the_client_is_light(proxy, key, village, tmp_path):
    script = (
        "import sys, tilelabel; assert 'httpx' not in sys.modules;"
        "tilelabel.Client(*sys.argv[1:3]).label(*sys.argv[3:]);"
        "assert not {'numba', 'onnxruntime', 'rasterio', 'fastapi'} & sys.modules.keys()"
    )
    subprocess.run(
        [sys.executable, "-c", script, proxy.url, key, village, tmp_path / "a.laz"], env=environment(), check=True
    )
