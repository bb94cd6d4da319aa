"""Resumable uploads and idempotency keys."""

import http.client
from concurrent.futures import ThreadPoolExecutor

import pytest
from tusclient.client import TusClient

from tests.support.servers import detail, serving, wait_for
from tests.support.uploads import PATCH, TUS, begin_upload, patch


@pytest.fixture(scope="module", params=["embedded", "production"])
def service(request, tmp_path_factory):
    where = request.getfixturevalue("backends").fresh_settings() if request.param == "production" else {}
    with serving(tmp_path_factory.mktemp("uploads"), max_upload_bytes=5_000_000, **where) as started:
        yield started


def test_tuspy_stops_and_resumes(service, village, labelled_village, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    client = TusClient(str(service.http.base_url.join("/v1/uploads")))
    first = client.uploader(village, chunk_size=40_000, metadata={"filename": "../Süd\n.laz"})
    first.upload(stop_at=80_000)
    assert "only 80,000 of" in detail(service.post_fields(upload=first.url), 409)
    second = client.uploader(village, url=first.url, chunk_size=40_000)
    assert second.offset == 80_000
    second.upload()
    accepted = service.post_fields(upload=first.url)
    assert accepted.json()["filename"] == "Süd.laz"
    assert service.result(accepted.headers["location"]) == labelled_village
    assert "become a job" in detail(service.post_fields(upload=first.url), 404)


def test_bytes_sent_before_a_connection_breaks_are_kept(service, village, labelled_village):
    content = village.read_bytes()
    upload = begin_upload(service, len(content))
    connection = http.client.HTTPConnection("127.0.0.1", service.http.base_url.port)
    headers = PATCH | {"Upload-Offset": "0", "Content-Length": str(len(content)), "Expect": "100-continue"}
    connection.request("PATCH", upload, headers=headers)
    assert b" 100 " in connection.sock.recv(100)
    connection.send(content[:5000])
    wait_for(lambda: any(service.data_dir.glob("scratch/*/part")))
    service.http.get("/healthz")  # by its answer, the service has read what was sent before
    connection.close()
    offset = wait_for(lambda: int(service.http.head(upload, headers=TUS).headers["upload-offset"]), 20)
    assert patch(service, upload, offset, content[offset:]).status_code == 204
    assert service.result(service.post_fields(upload=upload).headers["location"]) == labelled_village


def test_refusals_of_the_protocol(service):
    upload = begin_upload(service, 4)
    assert service.http.options("/v1/uploads").headers["tus-max-size"] == "5000000"
    refusals = [
        (service.http.post("/v1/uploads", headers={"Upload-Length": "1"}), 412),
        (service.http.post("/v1/uploads", headers=TUS | {"Upload-Length": "5000001"}), 413),
        (service.http.post("/v1/uploads", headers=TUS | {"Upload-Length": "1", "Upload-Metadata": "filename ?"}), 400),
        (service.http.patch(upload, headers=TUS | {"Upload-Offset": "0"}, content=b"ab"), 415),
        (patch(service, upload, 1, b"ab"), 409),
        (patch(service, upload, 0, b"abcde"), 413),
        (patch(service, upload, 0, iter([b"abcde"])), 413),
    ]
    for response, status in refusals:
        assert detail(response, status)
        assert response.headers["tus-resumable"] == "1.0.0"
    assert service.http.head(upload, headers=TUS).headers["upload-offset"] == "0"
    assert [service.http.delete(upload, headers=TUS).status_code for _ in range(2)] == [204, 404]


def test_of_rival_requests_one_is_kept(service):
    upload = begin_upload(service, 4)
    with ThreadPoolExecutor(4) as pool:
        statuses = sorted(pool.map(lambda _: patch(service, upload, 0, b"ab").status_code, range(4)))
    assert statuses == [204, 409, 409, 409]
    assert patch(service, upload, 2, b"cd").headers["upload-offset"] == "4"
    assert "not a point cloud" in service.wait(service.post_fields(upload=upload).headers["location"])["error"]


def test_an_idempotency_key_makes_one_job(service, village, tmp_path):
    key = {"Idempotency-Key": "tile 17"}
    with ThreadPoolExecutor(4) as pool:
        (job,) = set(pool.map(lambda _: service.submit(village, headers=key), range(4)))
    assert service.submit(village, headers=key) == job
    (tmp_path / village.name).write_bytes(village.read_bytes()[:-1] + b"!")
    assert "different" in detail(service.post(tmp_path / village.name, headers=key), 422)
    assert "different" in detail(service.post(village, headers=key, votes=2), 422)


def test_an_idempotency_key_outlives_its_upload(service):
    upload, key = begin_upload(service, 0), {"Idempotency-Key": "upload 17"}
    first, second = (service.post_fields(upload=upload, headers=key).json()["id"] for _ in range(2))
    assert first == second
