import json
import signal

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.servers import detail, run_cli, serving, wait_for


def test_metrics_count_jobs_and_requests(village, tmp_path):
    with serving(tmp_path, "--no-worker") as service:
        for _ in range(2):
            service.http.get(service.submit(village))
        families = text_string_to_metric_families(service.http.get("/metrics").text)
    values = {(sample.name, *sample.labels.values()): sample.value for each in families for sample in each.samples}
    assert [values["tilelabel_jobs", status] for status in ("accepted", "running")] == [2, 0]
    assert values["tilelabel_request_seconds_count", "GET", "/v1/jobs/{job_id}", "200"] == 2
    assert values["tilelabel_oldest_waiting_seconds",] > 0


def test_json_logs_follow_a_job_from_the_api_to_the_worker(village, tmp_path):
    with serving(tmp_path, log_format="json") as service:
        job = service.label(village, tmp_path / "out", name="%s {0}.laz").split("/")[-1]
        entries = list(map(json.loads, (tmp_path / "serve.log").read_text().splitlines()))
    events = {entry["event"]: entry for entry in entries if entry.get("job") == job}
    assert events.keys() == {"accepted", "started", "labelled"}
    assert events["accepted"]["file"] == "%s {0}.laz"


@pytest.mark.parametrize(("name", "part"), [("postgres", "database"), ("minio", "file store"), ("redis", "broker")])
def test_an_outage_is_named_and_outlived(backends, production, village, tmp_path, name, part):
    server = getattr(backends, name)
    with serving(tmp_path, "--no-worker", **production) as service:
        assert service.http.get("/readyz").status_code == 200
        server.stop(signal.SIGINT)
        try:
            assert detail(service.http.get("/readyz"), 503) == f"no answer from the {part}"
            assert part in run_cli("ready", data_dir=tmp_path, **production).stderr.splitlines()[-1]
            assert service.http.get("/healthz").status_code == 200
            answer = service.post(village)
        finally:
            server.start()
            server.wait_until_up()
        if part == "broker":  # the job table is enough to take a job
            assert answer.status_code == 202
        else:
            assert (detail(answer, 503), answer.headers["retry-after"]) == (f"the {part} cannot be used just now", "5")
        wait_for(lambda: service.http.get("/readyz").status_code == 200)
        assert service.post(village).status_code == 202
