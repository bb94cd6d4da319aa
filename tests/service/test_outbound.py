"""Input by URL or S3 key, and webhooks. Every host here is a server that the test has started."""

import base64

import pytest
from obstore.store import S3Store
from standardwebhooks import Webhook

from jobstore.outbound import check_web_url
from jobstore.settings import Settings
from tests.support.backends import BUCKET
from tests.support.servers import detail, serving
from tests.support.web_server import web_server
from tilelabel.errors import BadOptionError

SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()


@pytest.fixture(scope="module")
def allowed():
    with web_server() as server:
        yield server


@pytest.fixture
def stranger():
    with web_server() as server:
        yield server


@pytest.fixture(scope="module")
def where(backends):
    return backends.fresh_settings()


@pytest.fixture(scope="module")
def service(tmp_path_factory, where, allowed):
    rules = {
        "outbound_hosts": allowed.url.removeprefix("http://"),
        "input_folders": f"s3://{BUCKET}/in,{where['storage_url']}",
    }
    limits = {"max_upload_bytes": 2_000_000, "lease_seconds": 2, "max_attempts": 2}
    with serving(tmp_path_factory.mktemp("outbound"), **where, **rules, **limits) as started:
        yield started


def job_for(service, url):
    return service.post_fields(url=url).headers["location"]


def test_input_by_url_through_a_redirect_and_an_outage(service, allowed, village, labelled_village):
    allowed.answers |= {"/a%20b.laz?sign=1": [(302, "/moved")], "/moved": [(503, b""), (200, village.read_bytes())]}
    job = job_for(service, f"{allowed.url}/a%20b.laz?sign=1")
    assert service.result(job) == labelled_village
    assert service.http.get(job).json()["filename"] == "a b.laz"


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((404, b""), "answered 404"),
        ((500, b""), "answered 500"),
        ((302, "/bad"), "redirects too often"),
        ((200, b"<html>"), "not a point cloud"),
        ((200, bytes(2_000_001)), "2,000,000 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_url_fails_its_job_with_the_cause(service, allowed, answer, cause):
    allowed.answers["/bad"] = [answer]
    assert cause in service.wait(job_for(service, f"{allowed.url}/bad"))["error"]


def test_no_other_host_is_contacted_even_by_redirect(service, allowed, stranger, village):
    assert "may not contact" in detail(service.post_fields(url=stranger.url), 422)
    assert "may not contact" in detail(service.post_fields(url=f"{allowed.url}@{stranger.url[7:]}/"), 422)
    assert "may not contact" in detail(service.post(village, webhook_url=stranger.url, webhook_secret=SECRET), 422)
    assert "must begin" in detail(service.post_fields(url=village.as_uri()), 422)
    allowed.answers["/away"] = [(307, stranger.url)]
    job = service.post_fields(url=f"{allowed.url}/away", webhook_url=f"{allowed.url}/away", webhook_secret=SECRET)
    assert "may not contact" in service.wait(job.headers["location"])["error"]
    service.wait(job.headers["location"], lambda _: sum(path == "/away" for path, *_ in allowed.seen) >= 3)
    assert stranger.seen == []


def test_a_host_without_a_port_stands_for_the_usual_ones():
    settings = Settings(outbound_hosts="Data.example, other.example:443")
    for url in ("https://data.example/a", "http://DATA.example:80", "https://other.example"):
        check_web_url(url, settings)
    for url in ("https://data.example:8443", "https://x.data.example", "http://other.example", "http://data.example:0"):
        with pytest.raises(BadOptionError, match="may not contact"):
            check_web_url(url, settings)


def test_input_by_s3_key(service, where, village, labelled_village, monkeypatch):
    for name in filter(str.isupper, where):
        monkeypatch.setenv(name, where[name])
    for key in ("in/tile 1.laz", "inner/tile.laz"):
        S3Store(BUCKET, client_options={"allow_http": True}).put(key, village)
    job = job_for(service, f"s3://{BUCKET}/in/tile 1.laz")
    assert service.result(job) == labelled_village
    assert "no object" in service.wait(job_for(service, f"s3://{BUCKET}/in/absent.laz"))["error"]
    refused = {
        f"s3://{BUCKET}/inner/tile.laz": "may not read",
        f"s3://{BUCKET}/in/../inner/tile.laz": "malformed",
        f"{where['storage_url']}{job.removeprefix('/v1')}/result": "own files",
    }
    for url, cause in refused.items():
        assert cause in detail(service.post_fields(url=url), 422)


def test_a_webhook_is_signed_and_repeated_until_it_is_taken(service, allowed, village):
    allowed.answers["/hook"] = [(500, b""), (204, b"")]
    job = service.submit(village, webhook_url=f"{allowed.url}/hook", webhook_secret=SECRET)
    state = service.wait(job, lambda state: state["webhook"] == "delivered")
    events = [Webhook(SECRET).verify(body, headers) for path, headers, body in allowed.seen if path == "/hook"]
    assert [(event["type"], event["data"]["id"]) for event in events] == [("job.successful", state["id"])] * 2
    assert SECRET not in service.http.get(job).text


def test_a_webhook_needs_a_good_secret(service, allowed, village):
    assert "go together" in detail(service.post(village, webhook_url=allowed.url), 422)
    assert "base64" in detail(service.post(village, webhook_url=allowed.url, webhook_secret="password"), 422)
