"""Keys, hosts, origins and limits."""

import http.client
import re
import shutil
import time

import pytest

from jobstore.settings import Settings
from tests.support.keys import new_key
from tests.support.servers import DATA_FOLDER, detail, run_cli, serving
from tests.support.uploads import TUS, begin_upload

GIS, PROXY = "https://gis.example", "lidar.example"
MULTIPART = {"Content-Type": "multipart/form-data; boundary=b"}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("access")
    new_key(folder / DATA_FOLDER)
    limits = {"max_requests_per_minute": 150, "max_upload_bytes": 10**15}
    with serving(folder, allowed_hosts=PROXY, allowed_origins=f"{GIS}, http://other.example:81", **limits) as started:
        yield started


@pytest.fixture
def key(service):
    return new_key(service.data_dir)


def answer_to_headers_alone(service, headers):
    """The body is promised but never sent, so only a refusal that does not wait for it comes back."""
    connection = http.client.HTTPConnection("127.0.0.1", service.http.base_url.port, timeout=20)
    connection.request("POST", "/v1/jobs", headers=MULTIPART | {"Content-Length": "1000"} | headers)
    with connection.getresponse() as response:
        connection.close()
        return response.status, response.getheader("Retry-After")


@pytest.mark.parametrize(("flags", "settings"), [(["--host", "0.0.0.0"], {}), ([], {"allowed_hosts": PROXY})])
def test_serving_other_machines_needs_a_key(tmp_path, flags, settings):
    run = run_cli("serve", "--port", 0, *flags, data_dir=tmp_path, **settings)
    assert (run.returncode, len(run.stderr.splitlines())) == (1, 1)
    assert "tilelabel keys create" in run.stderr


def test_a_key_s_life(village, tmp_path):
    def keys(*arguments):
        return run_cli("keys", *arguments, data_dir=service.data_dir)

    with serving(tmp_path, "--no-worker") as service:
        job = service.submit(village)
        first = keys("create", "ann").stdout.strip()
        assert "key is needed" in detail(service.http.get("/v1/jobs"), 401)
        assert service.with_key(first).http.get(job).status_code == 200
        assert "exists" in keys("create", "ann").stderr
        keys("revoke", "ann")
        assert "revoked" in detail(service.with_key(first).http.get(job), 401)
        assert service.http.get("/v1/jobs").status_code == 401
        assert re.search("ann .* revoked", keys("list").stdout)
        second = keys("rotate", "ann").stdout.strip()
        assert [service.with_key(key).http.get(job).status_code for key in (first, second)] == [401, 200]
    kept = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert first.encode() not in kept
    assert second.encode() not in kept


def test_every_route_wants_a_key_and_hides_another_key_s_jobs(service, key, village):
    ann, bob = service.with_key(key), service.with_key(new_key(service.data_dir))
    job, upload = ann.submit(village, headers={"Idempotency-Key": "same"}), begin_upload(ann, 0)
    ann.wait(job, lambda state: state["status"] == "successful" or time.sleep(0.5))  # within the rate limit
    ids = {"job_id": job.split("/")[-1], "upload_id": upload.split("/")[-1], "key": "result", "process_id": "label"}
    paths = service.http.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path in paths.keys() - {"/healthz", "/readyz"} for method in paths[path]]
    for method, path in [*routes, ("head", "/v1/jobs/{job_id}/result")]:
        request = {"method": method, "url": path.format(**ids), "headers": TUS | {"Upload-Offset": "0"}}
        assert service.http.request(**request).status_code == 401, request
        if "{job_id}" in path or "{upload_id}" in path:
            assert bob.http.request(**request).status_code == 404, request
    assert "no upload" in detail(bob.post_fields(upload=upload), 404)
    assert "no upload" in detail(bob.post(village, reference_upload=upload), 404)
    assert "no job" in detail(bob.post_fields(job=ids["job_id"]), 404)
    assert bob.http.get("/v1/jobs").json()["jobs"] == bob.http.get("/ogc/jobs").json()["jobs"] == []
    assert bob.submit(village, headers={"Idempotency-Key": "same"}) != job
    assert [ann.http.head(url, headers=TUS).status_code for url in (f"{job}/result", upload)] == [200, 200]


def test_keys_sizes_and_room_are_checked_before_the_body_is_read(service, key):
    holder, too_much = {"Authorization": f"Bearer {key}"}, 2 * shutil.disk_usage(service.data_dir).total
    assert answer_to_headers_alone(service, {}) == (401, None)
    assert answer_to_headers_alone(service, holder | {"Content-Length": str(10**15 + 1)}) == (413, None)
    assert answer_to_headers_alone(service, holder | {"Content-Length": str(too_much)}) == (507, "60")


def test_a_full_queue_says_when_to_come_back(village, tmp_path):
    with serving(tmp_path, "--no-worker", max_queued_jobs=1) as service:
        job = service.submit(village, headers={"Idempotency-Key": "first"})
        assert answer_to_headers_alone(service, {}) == (429, "60")
        assert service.submit(village, headers={"Idempotency-Key": "first"}) == job
        service.http.delete(job)
        upload = begin_upload(service, 0)
        assert "uploads" in detail(service.http.post("/v1/uploads", headers=TUS | {"Upload-Length": "1"}), 429)
        assert service.post_fields(upload=upload).status_code == 202


def test_the_rate_limit_holds_back_one_key_only(service, key):
    hasty = service.with_key(key)
    answers = [hasty.http.get("/v1/jobs") for _ in range(151)]
    assert [answer.status_code for answer in answers] == [200] * 150 + [429]
    assert 1 <= int(answers[-1].headers["retry-after"]) <= 60
    assert service.with_key(new_key(service.data_dir)).http.get("/v1/jobs").status_code == 200


def test_a_form_of_too_many_fields_is_refused(service, key):
    assert "Too many fields" in detail(service.with_key(key).post_fields(**{f"f{n}": "x" for n in range(65)}), 400)


def test_named_hosts_are_served(service):
    for host, status in {PROXY: 200, f"{PROXY}:8443": 200, f"{PROXY}.other.example": 400}.items():
        assert service.http.get("/healthz", headers={"Host": host}).status_code == status


def test_named_origins_may_use_the_service(service, key):
    asking = {"Access-Control-Request-Method": "DELETE", "Access-Control-Request-Headers": "authorization"}
    preflight = service.http.options("/v1/jobs/any", headers={"Origin": GIS, **asking})
    assert (preflight.status_code, preflight.headers["access-control-allow-headers"]) == (200, "authorization")
    for client, status in ((service, 401), (service.with_key(key), 200)):
        answer = client.http.get("/v1/jobs", headers={"Origin": GIS})
        assert (answer.status_code, answer.headers["access-control-allow-origin"]) == (status, GIS)
    assert "may not" in detail(service.http.options("/v1/jobs", headers={"Origin": f"{GIS}.org", **asking}), 403)


@pytest.mark.parametrize("setting", ["allowed_origins", "allowed_hosts", "outbound_hosts", "storage_url"])
def test_a_wildcard_is_no_name(setting):
    with pytest.raises(ValueError, match="must look like"):
        Settings(**{setting: "*"})
