"""Products, as each kind of client fetches them."""

import base64
import json
import shutil
from email.message import Message

import pystac
import pytest

import tilelabel
from tests.support.ogc import execute
from tests.support.servers import detail, serving
from tilelabel.errors import OutputError

OPTIONS = {"products": "dtm,chm,stac,view", "crs": "EPSG:25832"}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("products")) as started:
        yield started


def saved(response, folder):
    headers = Message()
    headers["content-disposition"] = response.headers["content-disposition"]
    (path := folder / headers.get_filename()).write_bytes(response.content)
    return path


def test_a_stac_item_s_links_hold_on_the_service_and_on_disk(service, village, tmp_path):
    job = service.wait(service.submit(village, name="Tile 7 ü.copc.laz", output_format="copc", **OPTIONS))
    links = {link["rel"]: link["href"] for link in job["links"]}
    answers = {key: service.http.get(links[key]) for key in ("result", "dtm", "chm", "stac", "view")}
    paths = {key: saved(answer, tmp_path) for key, answer in answers.items()}
    assert (paths["result"].name, paths["dtm"].name) == ("Tile 7 ü.labelled.copc.laz", "Tile 7 ü.labelled.dtm.tif")
    assert service.http.get(links["metrics"]).json()["products"]["dtm"] == paths["dtm"].name
    item = pystac.Item.from_file(paths["stac"])
    assert (item.id, item.assets.keys()) == ("Tile 7 ü.labelled", answers.keys() - {"stac"})
    for key, asset in item.assets.items():
        assert asset.get_absolute_href() == str(paths[key])
        linked = service.http.get(answers["stac"].url.join(asset.href))
        assert (linked.content, linked.headers["content-type"]) == (answers[key].content, asset.media_type)
    for key in ("view", "stac"):
        part = service.http.get(links[key], headers={"Range": "bytes=5-99"})
        assert (part.status_code, part.content) == (206, answers[key].content[5:100])
    assert "made no 'dsm'" in detail(service.http.get(links["dtm"].replace("dtm", "dsm")), 404)
    assert "made no 'upload'" in detail(service.http.get(links["dtm"].replace("dtm", "upload")), 404)


def test_the_client_saves_the_files_of_a_local_run(service, village, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    here, there = tmp_path / "here", tmp_path / "there"
    with tilelabel.Client(str(service.http.base_url)) as client:
        reports = []
        for labeller, folder in ((tilelabel, here), (client, there)):
            folder.mkdir()
            reports.append(labeller.label(village, folder / "a.copc.laz", **OPTIONS))
        with pytest.raises(OutputError, match="also an input"):
            client.label(shutil.copy(village, tmp_path / "b.view"), tmp_path / "b.laz", products="view")
    assert reports[0].products == reports[1].products
    assert {path.name for path in there.iterdir()} == {"a.copc.laz", *reports[0].products.values()}
    for name in ("a.copc.laz", "a.dtm.tif", "a.chm.tif", "a.view"):
        assert (here / name).read_bytes() == (there / name).read_bytes(), name
    local, fetched = (json.loads((folder / "a.stac.json").read_text()) for folder in (here, there))
    assert (local["id"], local["assets"]) == (fetched["id"], fetched["assets"])


def test_an_ogc_output_asks_for_its_product(service, village):
    inputs = {"tile": base64.b64encode(village.read_bytes()).decode()}
    service.wait(job := execute(service, inputs, outputs={"dsm": {}}, response="document"))
    ((key, link),) = service.http.get(f"{job}/results").json().items()
    raster = service.http.get(link["href"])
    assert (key, raster.headers["content-type"], raster.content[:2]) == ("dsm", link["type"], b"II")
