"""OGC API - Processes. Every host here is a server that the test has started."""

import base64
import json

import httpx
import jsonschema
import pytest
from owslib.ogcapi.processes import Processes

from api_schemas.job import JobOptions
from api_schemas.ogc import EXCEPTIONS, RELATIONS
from service.routes.ogc.execution import MAX_REQUEST_BYTES
from tests.support.keys import new_key
from tests.support.ogc import EXECUTION, execute
from tests.support.proxies import PREFIX, proxy_for
from tests.support.servers import DATA_FOLDER, detail, serving, wait_for
from tests.support.uploads import begin_upload, uploaded
from tests.support.web_server import web_server

BY_VALUE = {"transmissionMode": "value"}


@pytest.fixture(scope="module")
def allowed():
    with web_server() as server:
        yield server


@pytest.fixture(scope="module")
def shared_service(tmp_path_factory, allowed):
    folder = tmp_path_factory.mktemp("ogc")
    new_key(folder / DATA_FOLDER)
    with serving(folder, outbound_hosts=allowed.url.removeprefix("http://")) as started:
        yield started
    assert "Traceback" not in (folder / "serve.log").read_text()


@pytest.fixture
def service(shared_service):
    return shared_service.with_key(new_key(shared_service.data_dir))


@pytest.fixture(scope="module")
def inline(village):
    return base64.encodebytes(village.read_bytes()).decode()


def refusal(response, status, kind):
    assert response.json()["type"] in (kind, f"{EXCEPTIONS}/{kind}")
    return detail(response, status)


def test_owslib_lists_describes_and_executes(service, inline, labelled_village, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    api = Processes(f"{service.http.base_url}/ogc", headers={"Authorization": service.http.headers["authorization"]})
    assert {"core", "callback"} < {name.rpartition("/")[2] for name in api.conformance()["conformsTo"]}
    assert [process["id"] for process in api.processes()] == ["label"]
    inputs = api.process("label")["inputs"]
    assert inputs.keys() == {"tile", "reference", *JobOptions.model_fields}
    assert [name for name in inputs if inputs[name]["minOccurs"]] == ["tile"]
    assert inputs["votes"]["schema"] == {"type": "integer", "minimum": 1, "maximum": 32, "default": 1}
    assert inputs["units"]["schema"] == {"type": "string", "enum": ["m", "ft", "us-ft"]}
    for described in inputs.values():
        jsonschema.Draft7Validator.check_schema(described["schema"])
    given = {"tile": {"value": inline, "mediaType": "application/vnd.laszip"}, "evaluate": {"value": True}}
    status = api.execute("label", given, async_=True)
    assert (status["type"], status["processID"], status["status"]) == ("process", "label", "accepted")
    assert api.response_headers["Preference-Applied"] == "respond-async"
    links = {link["rel"]: link["href"] for link in service.wait(api.response_headers["Location"])["links"]}
    outputs = service.http.get(links[f"{RELATIONS}/results"]).json()
    assert outputs["result"]["type"] == "application/vnd.laszip"
    assert service.http.get(outputs["result"]["href"]).content == labelled_village
    assert service.http.get(outputs["metrics"]["href"]).json()["evaluation"]["overall_accuracy"] > 0.9
    assert service.http.get(f"/v1/jobs/{status['jobID']}").json()["status"] == "successful"


@pytest.mark.parametrize(("own", "linked"), [("tile", "reference"), ("reference", "tile")])
def test_inputs_by_link_and_a_raw_answer(service, allowed, village, own, linked):
    allowed.answers["/tile.laz"] = [(200, village.read_bytes())]
    upload = f"{service.http.base_url}{uploaded(service, village)}"  # not an allowed host, so it cannot be fetched
    job = execute(
        service, {own: {"href": upload}, linked: {"href": f"{allowed.url}/tile.laz"}}, outputs={"metrics": {}}
    )
    service.wait(job)
    answer = service.http.get(f"{job}/results")
    assert (answer.status_code, len(answer.headers.get_list("link"))) == (204, 1)
    assert service.http.get(answer.links["enclosure"]["url"]).json()["evaluation"]["overall_accuracy"] > 0.9


def test_outputs_by_value_and_in_a_chosen_format(service, inline):
    def results(**rest):
        service.wait(job := execute(service, {"tile": inline}, **rest))
        return service.http.get(f"{job}/results")

    cloud = results(outputs={"result": BY_VALUE | {"format": {"mediaType": "application/octet-stream"}}})
    assert (cloud.status_code, cloud.content[:4]) == (200, b"ply\n")
    links = results(outputs={"result": BY_VALUE, "metrics": BY_VALUE}, response="document", mode="async").json()
    metrics = service.http.get(links["metrics"]["href"]).json()
    assert results(outputs={"metrics": BY_VALUE}).json()["classes"] == metrics["classes"]


def test_a_set_leads_to_its_tiles(service, village):
    made = service.http.post("/v1/sets", files={"file": village.read_bytes()}).json()
    links = {link["rel"]: link["href"] for link in service.wait(f"/ogc/jobs/{made['id']}")["links"]}
    (tile,) = service.http.get(links["related"]).json()["jobs"]
    assert service.http.get(f"/ogc/jobs/{tile['id']}/results").json().keys() == {"result", "metrics"}


def test_callbacks_tell_of_progress_success_and_failure(service, allowed, village):
    def calls(path):
        return [json.loads(body) for seen, _, body in allowed.seen if seen == path]

    allowed.answers |= {"/success": [(503, b""), (204, b"")], "/failed": [(200, b"")]}  # progress is refused
    subscriber = {f"{name}Uri": f"{allowed.url}/{name}" for name in ("success", "inProgress", "failed")}
    allowed.answers["/slow.laz"] = [(200, lambda: wait_for(lambda: calls("/inProgress")) and village.read_bytes())]
    job = execute(service, {"tile": {"href": f"{allowed.url}/slow.laz"}}, subscriber=subscriber, response="document")
    service.wait(job.replace("/ogc/", "/v1/"), lambda state: state["webhook"] == "delivered")
    assert calls("/success") == [service.http.get(f"{job}/results").json()] * 2
    assert {(call["status"], call["links"][0]["href"]) for call in calls("/inProgress")} == {("running", job)}
    assert len({call["progress"] for call in calls("/inProgress")}) == len(calls("/inProgress"))

    absent = {"tile": {"href": f"{allowed.url}/absent.laz"}}
    unheard = execute(service, absent, subscriber={"successUri": subscriber["successUri"]})
    failing = execute(service, absent, subscriber=subscriber)
    (told,) = wait_for(lambda: calls("/failed"))
    assert (told["instance"], told["status"]) == (failing, 400)
    assert told["detail"] == refusal(service.http.get(f"{failing}/results"), 400, "InvalidParameterValue")
    assert "answered 404" in told["detail"]
    service.wait(unheard.replace("/ogc/", "/v1/"), lambda state: state["webhook"] == "delivered")
    assert len(calls("/success")) == 2


def test_bad_requests_are_refused_with_the_cause(service, inline, shared_service):
    other_key_s = begin_upload(shared_service.with_key(new_key(service.data_dir)), 0)
    with web_server() as stranger:
        for cause, body in {
            "inputs.tile: Field required": {"inputs": {}},
            "inputs.vots: unknown": {"inputs": {"tile": inline, "vots": 2}},
            "must be base64": {"inputs": {"tile": "tile.laz"}},
            "either an href": {"inputs": {"tile": {}}},
            "not a point cloud": {"inputs": {"tile": ""}},
            "no upload": {"inputs": {"tile": {"href": other_key_s}}},
            "only 0 of": {"inputs": {"tile": {"href": begin_upload(service, 9)}}},
            "may not contact": {"inputs": {"tile": inline, "reference": {"href": stranger.url}}},
            "not in TILELABEL_OUTBOUND": {"inputs": {"tile": inline}, "subscriber": {"failedUri": stranger.url}},
            "outputs.picture": {"inputs": {"tile": inline}, "outputs": {"picture": {}}},
            "only one": {"inputs": {"tile": inline}, "outputs": {"result": BY_VALUE, "metrics": {}}},
            "must be application/vnd.las": {
                "inputs": {"tile": inline, "output_format": "las"},
                "outputs": {"result": {"format": {"mediaType": "application/vnd.laszip"}}},
            },
        }.items():
            assert cause in refusal(service.http.post(EXECUTION, json=body), 400, "InvalidParameterValue")
        assert stranger.seen == []
    assert "Invalid JSON" in detail(service.http.post(EXECUTION, content="{"), 400)
    assert "32 MiB" in detail(service.http.post(EXECUTION, content=iter([bytes(MAX_REQUEST_BYTES), b" "])), 413)
    assert "JSON values" in detail(service.http.post(EXECUTION, json={"inputs": [[]] * 20_000}), 413)
    assert refusal(service.http.post("/ogc/processes/other/execution", json={}), 404, "no-such-process")
    assert service.http.get("/v1/jobs").json()["jobs"] == []


def test_the_job_list_filters_and_pages(service, allowed):
    def listed(**query):
        return [job["jobID"] for job in service.http.get("/ogc/jobs", params=query).json()["jobs"]]

    absent = {"tile": {"href": f"{allowed.url}/absent.laz"}}
    old, middle, new = (service.wait(execute(service, absent)) for _ in range(3))
    ids, when = [job["jobID"] for job in (new, middle, old)], middle["created"]
    assert listed() == listed(status="running,failed", type="process", processID=["a", "label"], maxDuration=99) == ids
    assert listed(status="successful") == listed(processID="other") == listed(minDuration=99) == []
    assert [listed(datetime=span) for span in (when, f"../{when}", f"{when}/")] == [ids[1:2], ids[1:], ids[:2]]
    page = service.http.get("/ogc/jobs?limit=2&status=failed").json()
    rest = service.http.get(next(link["href"] for link in page["links"] if link["rel"] == "next")).json()
    assert ([job["jobID"] for job in page["jobs"] + rest["jobs"]], len(rest["links"])) == (ids, 1)
    for query in ("datetime=today", "datetime=2026-01-01T00:00:00", "datetime=../..", "limit=0", "status=done"):
        assert query.partition("=")[0] in refusal(service.http.get(f"/ogc/jobs?{query}"), 400, "InvalidParameterValue")


def test_a_waiting_job_counts_toward_the_limit_until_it_is_dismissed(inline, tmp_path):
    with serving(tmp_path, "--no-worker", max_queued_jobs=1) as service:
        body, once = {"inputs": {"tile": inline}}, {"Idempotency-Key": "once"}
        (job,) = {service.http.post(EXECUTION, json=body, headers=once).headers["location"] for _ in range(2)}
        assert "different" in detail(
            service.http.post(EXECUTION, json=body | {"response": "document"}, headers=once), 400
        )
        assert "queue is full" in detail(service.http.post(EXECUTION, json={}), 429)
        assert refusal(service.http.get(f"{job}/results"), 404, "result-not-ready")
        assert [len(service.http.get(f"/ogc/jobs{query}").json()["jobs"]) for query in ("", "?status=accepted")] == [
            0,
            1,
        ]
        assert None not in service.http.get(job).json().values()
        assert service.http.delete(job).json()["status"] == "dismissed"
        assert refusal(service.http.get(job), 404, "no-such-job")
        assert list(service.data_dir.glob("jobs/*")) == []


def test_links_are_right_behind_a_proxy(service, village, tmp_path):
    secure = service.http.get("/ogc", headers={"Host": "localhost:8443", "X-Forwarded-Proto": "https"}).json()
    assert {link["href"].split("/o")[0] for link in secure["links"]} == {"https://localhost:8443"}
    with proxy_for(service) as proxy, serving(tmp_path, "--no-worker", public_url=f"{proxy.url}/") as hidden:
        proxy.upstream = hidden.http
        with httpx.Client(trust_env=False) as outside:
            body = {"inputs": {"tile": {"href": proxy.url + uploaded(hidden, village)}}}
            job = outside.post(proxy.url + EXECUTION, json=body).headers["location"]
            for url in (job, *(link["href"] for link in outside.get(f"{proxy.url}/ogc/").json()["links"])):
                assert PREFIX in url
                assert outside.get(url).status_code == 200
