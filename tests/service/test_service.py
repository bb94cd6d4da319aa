import re
import sqlite3
from contextlib import closing

import laspy
import pytest

import tilelabel
from tests.support.clouds import write_las, write_ply, xyz_columns
from tests.support.servers import detail, run_cli, serving, wait_for


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("service"), max_upload_bytes=5_000_000) as started:
        yield started


def test_upload_poll_download(service, village, tmp_path):
    accepted = service.post(village)
    assert (accepted.status_code, accepted.json()["status"], accepted.json()["progress"]) == (202, "accepted", 0)
    job = service.wait(accepted.headers["location"])
    assert (job["status"], job["progress"], job["error"]) == ("successful", 100, None)
    links = {link["rel"]: link["href"] for link in job["links"]}
    result, metrics = service.http.get(links["result"]), service.http.get(links["metrics"]).json()
    expected = tilelabel.label(village, tmp_path / "direct.laz").model_dump()
    assert result.content == (tmp_path / "direct.laz").read_bytes()
    assert result.headers["content-disposition"] == 'attachment; filename="village.labelled.laz"'
    assert metrics | {"seconds": None} == expected | {"seconds": None}


def test_ranges(service, village, labelled_village, tmp_path):
    result, size = f"{service.label(village, tmp_path / 'out')}/result", len(labelled_village)
    for text, span in {
        "0-3": slice(4),
        "9-": slice(9, None),
        "-7": slice(-7, None),
        f"5-{size}": slice(5, None),
    }.items():
        part = service.http.get(result, headers={"Range": f"bytes={text}"})
        assert (part.status_code, part.content) == (206, labelled_village[span])
    assert part.headers["content-range"] == f"bytes 5-{size - 1}/{size}"
    for tag, status in ((part.headers["etag"], 206), ('"other"', 200)):
        assert service.http.get(result, headers={"Range": "bytes=0-3", "If-Range": tag}).status_code == status
    assert "bytes=0-1023" in detail(service.http.get(result, headers={"Range": "bytes=a-"}), 400)
    beyond = service.http.get(result, headers={"Range": f"bytes={size}-"})
    assert "none of the" in detail(beyond, 416)
    assert beyond.headers["content-range"] == f"bytes */{size}"


@pytest.mark.parametrize(("options", "compressed"), [({}, False), ({"output_format": "LAZ", "votes": 2}, True)])
def test_ply_comes_back_as_las_unless_asked(service, village, tmp_path, options, compressed):
    service.label(write_ply(tmp_path / "in.ply", xyz_columns(laspy.read(village).xyz)), tmp_path / "out", **options)
    assert laspy.read(tmp_path / "out").header.are_points_compressed == compressed


def test_scores_against_own_classes_or_a_second_file(service, village, tmp_path):
    blank = laspy.read(village)
    blank.classification[:] = 0
    blank.write(tmp_path / "blank.las")
    own = service.label(village, tmp_path / "out", evaluate=True)
    second = service.label(tmp_path / "blank.las", tmp_path / "out", reference=village)
    neither = service.label(tmp_path / "blank.las", tmp_path / "out", evaluate=True)
    scores = [service.http.get(f"{job}/metrics").json()["evaluation"] for job in (own, second, neither)]
    assert scores[0]["overall_accuracy"] > 0.95
    assert scores[1:] == [scores[0], None]
    assert service.http.get(neither).json()["warnings"] == ["nothing was scored: blank.las has no classified points"]


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (lambda tile: b"x,y,z\n", {}, "in.laz is not a point cloud"),
        (lambda tile: b"", {}, "it is empty"),
        (lambda tile: tile[:9000], {}, "in.laz is cut short"),
        (bytes, {"model": "nest"}, "unknown model 'nest'"),
        (bytes, {"model": "tilelabel/models/pointnest-airborne"}, "unknown model"),
        (bytes, {"votes": "0"}, "votes: "),
        (bytes, {"vote": "2"}, "vote: unknown name"),
        (bytes, {"crs": "EPSG:1"}, "bad option crs"),
        (bytes, {"only_classes": "8"}, "the model has no class 8"),
        (bytes, {"output_format": "e57"}, "'las', 'laz', 'ply' or 'copc'"),
    ],
)
def test_bad_submissions_are_refused_and_leave_nothing(service, village, tmp_path, content, options, cause):
    (tmp_path / "in.laz").write_bytes(content(village.read_bytes()))
    before = set(service.data_dir.glob("jobs/*"))
    assert cause in detail(service.post(tmp_path / "in.laz", **options), 422)
    assert set(service.data_dir.glob("jobs/*")) == before


def test_class_and_crs_options_do_the_same_in_the_service_the_command_and_python(service, village, tmp_path):
    options = {"keep_classes": "5", "only_classes": "6, 2", "map_classes": "6:64", "crs": "epsg:32632"}
    service.label(village, tmp_path / "served.laz", **options)
    run_cli("label", village, tmp_path / "run.laz", *(f"--{k.replace('_', '-')}={v}" for k, v in options.items()))
    tilelabel.label(village, tmp_path / "called.laz", **options)
    assert (tmp_path / "served.laz").read_bytes() == (tmp_path / "run.laz").read_bytes()
    assert (tmp_path / "served.laz").read_bytes() == (tmp_path / "called.laz").read_bytes()
    assert 64 in laspy.read(tmp_path / "served.laz").classification


def test_a_code_that_the_output_cannot_hold_is_refused_at_submission(service, tmp_path):
    source = write_las(tmp_path / "in.las", [[0, 0, 0]], point_format=3)
    assert "cannot hold class 64" in detail(service.post(source, map_classes="6:64"), 422)
    assert service.post(source, map_classes="6:64", output_format="ply").status_code == 202


def test_other_bad_requests(service, village, tmp_path):
    assert "multipart" in detail(service.http.post("/v1/jobs", content=b"LASF"), 415)
    assert "one of file, upload, url and job" in detail(
        service.http.post("/v1/jobs", files={"votes": (None, "1")}), 422
    )
    assert "put @" in detail(service.http.post("/v1/jobs", files={"file": (None, "tile.laz")}), 422)
    assert "more than once" in detail(service.http.post("/v1/jobs", files=[("file", b"a"), ("file", b"b")]), 422)
    assert "in the form" in detail(service.http.post("/v1/jobs?votes=2", files={"file": village.read_bytes()}), 422)
    assert "has 1 points" in detail(service.post(village, write_las(tmp_path / "one.las", [[0, 0, 0]])), 422)
    assert "no job" in detail(service.http.get("/v1/jobs/absent/result"), 404)
    assert "limit" in detail(service.http.get("/v1/jobs?limit=0"), 422)


def test_blank_form_fields_mean_the_defaults(service, village):
    job = service.post(village, units="", votes="", output_format="").json()
    assert (job["options"]["units"], job["options"]["votes"]) == (None, 1)


def test_a_job_that_fails_says_why_and_the_next_one_runs(service, village, tmp_path):
    ply = write_ply(tmp_path / "in.ply", xyz_columns([[1, 2, 3], [4, 5, 6]]), "ascii")
    ply.write_text(ply.read_text().replace("5.0", "five"))
    bad, good = service.submit(ply), service.submit(village)
    failed = service.wait(bad)
    assert failed["status"] == "failed"
    assert failed["error"].startswith("in.ply is damaged or cut short: vertex 2")
    assert failed["error"] in detail(service.http.get(f"{bad}/result"), 409)
    assert [path.name for path in (service.data_dir / "jobs" / failed["id"]).iterdir()] == ["upload"]
    assert service.wait(good)["status"] == "successful"


def test_delete_removes_the_job_and_its_files(service, village, tmp_path):
    job = service.label(village, tmp_path / "out")
    dismissed = service.http.delete(job).json()
    assert dismissed["status"] == "dismissed"
    assert not (service.data_dir / "jobs" / dismissed["id"]).exists()
    assert [service.http.get(job).status_code, service.http.delete(job).status_code] == [404, 404]


def test_pages_list_every_job_once_newest_first(service, tmp_path):
    newest = [service.submit(write_las(tmp_path / "one.las", [[0, 0, 0]])) for _ in range(5)][::-1]
    listed, links = [], [{"href": "/v1/jobs?limit=2"}]
    while links:
        page = service.http.get(links[0]["href"]).json()
        listed, links = listed + [job["links"][0]["href"] for job in page["jobs"]], page["links"]
    assert listed[:5] == newest
    assert len(listed) == len(set(listed)) == len(service.http.get("/v1/jobs?limit=1000").json()["jobs"])


def test_a_file_name_stays_text(service, village, tmp_path):
    job = service.label(village, tmp_path / "out", name="../Zürich; Süd.laz")
    assert service.http.get(job).json()["filename"] == "Zürich; Süd.laz"
    assert (
        service.http.head(f"{job}/result")
        .headers["content-disposition"]
        .endswith("Z%C3%BCrich%3B%20S%C3%BCd.labelled.laz")
    )


@pytest.mark.parametrize("declared", [True, False])
def test_an_upload_past_the_limit_is_refused(service, declared):
    body = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n' + bytes(5_000_001)
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    response = service.http.post("/v1/jobs", content=body if declared else iter([body]), headers=headers)
    assert "5,000,000 bytes" in detail(response, 413)


def test_pages_of_other_sites_are_refused(service):
    assert "Host" in detail(service.http.get("/v1/jobs", headers={"Host": "other.example"}), 400)
    assert "other.example" in detail(service.http.get("/v1/jobs", headers={"Origin": "https://other.example"}), 403)
    assert service.http.get("/v1/jobs", headers={"Origin": str(service.http.base_url).rstrip("/")}).status_code == 200


def test_models_health_and_docs(service, bundle):
    assert service.http.get("/v1/models").json()[0] == bundle.card.model_dump(mode="json")
    assert service.http.get("/healthz").json() == {"status": "ok"}
    assets = re.findall(r'(?:src|href)="(.*?)"', service.http.get("/docs").text)
    assert [asset.startswith("/docs/") and service.http.get(asset).status_code for asset in assets] == [200] * 3
    paths = service.http.get("/openapi.json").json()["paths"]
    assert len([method for path in paths.values() for method in path]) == 27
    assert list(paths["/v1/jobs"]["post"]["requestBody"]["content"]) == ["multipart/form-data"]


def test_the_embedded_broker_keeps_no_delivered_message(service, village, tmp_path):
    service.label(village, tmp_path / "out")
    with closing(sqlite3.connect(service.data_dir / "broker.sqlite")) as broker:
        wait_for(lambda: broker.execute("SELECT count(*) FROM kombu_message").fetchall() == [(0,)], 20)


def test_by_default_the_service_contacts_no_host(service):
    own = f"{service.http.base_url}/healthz"
    assert "TILELABEL_OUTBOUND_HOSTS" in detail(service.post_fields(url=own), 422)
    assert "TILELABEL_INPUT_FOLDERS" in detail(service.post_fields(url="s3://survey/tile.laz"), 422)
