"""Jobs whose input or reference the service already has."""

import laspy
import pytest

from jobstore.files import s3
from tests.support.servers import detail, serving
from tests.support.uploads import TUS, uploaded


def test_a_job_s_input_and_reference_serve_again_and_outlive_it(village, labelled_village, tmp_path):
    truth = laspy.read(village)
    truth.classification[:] = 6
    truth.write(tmp_path / "truth.laz")
    with serving(tmp_path) as service:
        tile, reference = uploaded(service, village), uploaded(service, tmp_path / "truth.laz")
        assert "input itself" in detail(service.post_fields(upload=tile, reference_upload=tile), 422)
        first = service.post_fields(upload=tile, reference_upload=reference, votes="2").json()["id"]
        assert service.http.head(reference, headers=TUS).status_code == 404
        again = service.post_fields(job=first).headers["location"]
        files = {"reference": village.read_bytes()}
        rescored = service.http.post("/v1/jobs", data={"job": first}, files=files).headers["location"]
        service.http.delete(f"/v1/jobs/{first}")
        assert service.result(again) == service.result(rescored) == labelled_village
        scores = [service.http.get(f"{job}/metrics").json()["evaluation"] for job in (again, rescored)]
        assert scores[0]["overall_accuracy"] < 0.5 < 0.9 < scores[1]["overall_accuracy"]
        assert "no job" in detail(service.post_fields(job=first), 404)


@pytest.mark.parametrize("largest_copy", [0, s3._MAX_COPY_BYTES])
def test_a_stored_copy_outlives_its_original(open_store, tmp_path, monkeypatch, largest_copy):
    monkeypatch.setattr(s3, "_MAX_COPY_BYTES", largest_copy)
    files, content = open_store().files, bytes(range(256)) * 30_000
    (tmp_path / "file").write_bytes(content)
    files.put("old", "upload", tmp_path / "file")
    files.copy("old", "upload", "new")
    files.copy("old", "upload", "new")
    files.remove("old")
    assert b"".join(files.read("new", "upload")) == content
