"""The web page, in Chromium, against a real service."""

import json
import re

import laspy
import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.browsers import behind_prefix, chromium, painted, pixels, wait_until_drawn
from tests.support.clouds import write_las
from tests.support.servers import run_cli, serving

GROUND, TREE, BUILDING, WRONG = (217, 199, 160), (69, 156, 90), (240, 120, 92), (255, 61, 46)
HOSTILE = "<img src=x onerror=alert(1)>&amp;'.laz"

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def service(browser, tmp_path_factory):
    with serving(tmp_path_factory.mktemp("page")) as started:
        yield started


@pytest.fixture
def page(browser):
    """Fails the test on an error in the console, but for `page.refusals`, and on a request to another host."""
    with browser.new_context(viewport={"width": 1100, "height": 700}) as context:
        page, errors = context.new_page(), []
        page.refusals, page.urls = (), []
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("request", lambda request: page.urls.append(request.url))
        yield page
        assert [text for text in errors if not any(f"status of {code}" in text for code in page.refusals)] == []
        assert [url for url in page.urls if not url.startswith(page.url.partition("#")[0])] == []


def visit(page, service, job=None):
    return page.goto(str(service.http.base_url.join("/")) + (f"#job={job.rpartition('/')[2]}" if job else ""))


def downloaded(page, button):
    with page.expect_download() as started:
        page.get_by_role("button", name=button).click()
    return started.value


def test_a_tile_is_uploaded_drawn_scored_and_downloaded(page, service, village, labelled_village):
    assert "default-src 'none'" in visit(page, service).headers["content-security-policy"]
    page.get_by_text("Options for new jobs").click()
    page.get_by_label("Score against").check()
    page.get_by_label("Terrain model").check()
    page.get_by_label("Choose tiles").set_input_files(village)
    picture = pixels(page)
    assert min(painted(picture, colour).sum() for colour in (GROUND, TREE, BUILDING)) > 1000
    assert painted(picture, WRONG).sum() < 10

    page.get_by_role("checkbox", name="Building").uncheck()
    picture = pixels(page)
    assert painted(picture, BUILDING).sum() < 10
    assert painted(picture, TREE).sum() > 1000
    page.get_by_role("radio", name="Error").check()
    picture = pixels(page)
    assert painted(picture, WRONG).sum() > 50 > painted(picture, TREE).sum()

    result = downloaded(page, "Labelled points")
    assert (result.suggested_filename, result.path().read_bytes()) == ("village.labelled.laz", labelled_village)
    assert downloaded(page, "Terrain model").suggested_filename == "village.labelled.dtm.tif"
    scores = json.loads(downloaded(page, "Metrics").path().read_bytes())["evaluation"]["classes"]
    place, building = next(entry for entry in enumerate(scores) if entry[1]["name"] == "building")
    cells = {
        table: page.get_by_role("table", name=table)
        .get_by_role("row", name=re.compile("^building", re.I))
        .locator("td")
        for table in ("Scores", "Confusion matrix")
    }
    assert float(cells["Scores"].first.inner_text()) == pytest.approx(100 * building["iou"], abs=0.05)
    assert float(cells["Confusion matrix"].nth(place).inner_text()) == pytest.approx(100 * building["recall"], abs=0.5)


def section_facts(page):
    """The length and the points of the section, once it is whole."""
    expect(facts := page.locator("#section-facts")).to_contain_text("full detail")
    return [float(number.replace(",", "")) for number in re.findall(r"[\d.,]+", facts.inner_text())]


def test_a_section_holds_every_point_at_true_scale(page, service, tmp_path):
    east, north = np.mgrid[0:100:0.2, 0:100:0.2].reshape(2, -1)  # 25 points per m², over several levels of detail
    ramp = write_las(tmp_path / "ramp.las", np.column_stack([east, north, 0.1 * east]), classes=2)
    visit(page, service, service.submit(ramp, products="view", keep_classes="2"))
    for button in ("Top", "Cross-section", "Draw line"):
        page.get_by_role("button", name=button).click()
    box = page.locator("#canvas").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(x - 100, y - 5)
    page.mouse.down()
    page.mouse.move(x + 100, y + 5)
    page.mouse.up()
    page.get_by_label("Width").fill("4")
    length, points = section_facts(page)
    assert points == pytest.approx(25 * 4 * length, rel=0.02)
    bar = page.locator("#scale")
    assert length == pytest.approx(200 * float(bar.inner_text().split()[0]) / bar.bounding_box()["width"], rel=0.05)
    rows, columns = np.nonzero(painted(pixels(page, "#profile"), GROUND))
    assert np.polyfit(columns, -rows, 1)[0] == pytest.approx(0.1, rel=0.03)


def tab_to(page, target):
    for _ in range(40):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    pytest.fail(f"Tab does not reach {target}")


def test_the_keyboard_alone_labels_a_tile_and_cuts_it(page, service, village):
    visit(page, service)
    with page.expect_file_chooser() as chooser:
        tab_to(page, page.get_by_label("Choose tiles"))
        page.keyboard.press("Space")
    chooser.value.set_files(village)
    wait_until_drawn(page)
    tab_to(page, page.get_by_role("button", name="Cross-section"))
    page.keyboard.press("Enter")
    length, _ = section_facts(page)
    tab_to(page, page.get_by_role("application", name="Point cloud"))
    page.keyboard.press("Enter")
    expect(page.locator("#readout")).to_contain_text(re.compile(r"confident · height [45]\d\d"))
    before = painted(pixels(page), GROUND)
    page.keyboard.press("+")
    assert painted(pixels(page), GROUND).sum() > 1.1 * before.sum()
    heading = page.locator("#north svg").get_attribute("style")
    page.keyboard.press("Shift+ArrowLeft")
    expect(page.locator("#north svg")).not_to_have_attribute("style", heading)
    tab_to(page, page.get_by_role("button", name="End B"))
    page.keyboard.press("ArrowLeft")
    assert section_facts(page)[0] < length - 0.5
    tab_to(page, page.get_by_role("application", name="Profile"))
    before = painted(pixels(page, "#profile"), GROUND).nonzero()[0].mean()
    page.keyboard.press("ArrowDown")
    assert painted(pixels(page, "#profile"), GROUND).nonzero()[0].mean() == pytest.approx(before - 40, abs=5)


def test_the_sample_is_scored_and_fits_a_phone(page, service):
    page.set_viewport_size({"width": 360, "height": 740})
    visit(page, service)
    page.get_by_role("button", name="Try a simulated sample").click()
    assert painted(pixels(page), BUILDING).sum() > 200
    expect(page.locator("#title")).to_contain_text("simulated")
    expect(page.get_by_role("table", name="Confusion matrix")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_dropped_files_become_jobs_and_names_and_errors_stay_text(page, service, village):
    page.refusals = (422,)
    visit(page, service)
    drop = """(files) => {
        const dataTransfer = new DataTransfer();
        for (const [name, bytes] of files) dataTransfer.items.add(new File([Uint8Array.from(bytes)], name));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
    }"""
    page.evaluate(drop, [["<b>notes.las", list(b"no points")], [HOSTILE, list(village.read_bytes())]])
    expect(page.get_by_role("alert")).to_have_text(re.compile("^<b>notes.las is not"))
    wait_until_drawn(page)
    expect(page.locator("#title")).to_have_text(HOSTILE)
    expect(page.locator("#job-list .name").first).to_have_text(HOSTILE)
    assert page.locator("b, img[src=x]").count() == 0


def test_a_job_without_a_view_is_labelled_again_and_without_webgl_the_report_stays(page, service, village):
    page.add_init_script("HTMLCanvasElement.prototype.getContext = () => null")
    visit(page, service, service.submit(village, evaluate=True))
    page.get_by_role("button", name="Label again with a 3D view").click()
    expect(page.locator("#notice")).to_contain_text("needs WebGL")
    expect(page.get_by_role("table", name="Scores")).to_be_visible()
    assert service.http.get("/v1/jobs").json()["jobs"][0]["options"]["products"] == "view"


def test_a_set_is_a_list_of_tiles_to_pick_from(page, service, village):
    visit(page, service)
    page.get_by_text("Options for new jobs").click()
    page.get_by_label("Adjacent tiles").check()
    files = {"good.laz": village.read_bytes(), "bad.laz": b"no points"}
    chosen = [{"name": name, "mimeType": "application/vnd.laszip", "buffer": files[name]} for name in files]
    page.get_by_label("Choose tiles").set_input_files(chosen)
    tiles = page.get_by_role("list", name="Tiles")
    expect(tiles.get_by_role("link", name="bad.laz")).to_contain_text("bad.laz is not")
    expect(page.locator("#notice")).to_contain_text("Not every tile")
    tiles.get_by_role("link", name="good.laz").click()
    assert painted(pixels(page), BUILDING).sum() > 1000
    page.get_by_role("link", name="All tiles").click()
    expect(tiles.get_by_role("link")).to_have_count(2)
    page.go_back()
    wait_until_drawn(page)
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete good.laz and 1 more").click()
    expect(page.locator("#welcome")).to_be_visible()


def test_an_outage_a_deleted_job_and_a_folder_are_explained(page, service, tmp_path):
    page.refusals = (404, 503)
    page.route("**/metrics", lambda route: route.fulfill(status=503), times=1)
    visit(page, service, job := service.submit(write_las(tmp_path / "a.las", np.zeros((1, 3)))))
    expect(page.locator("#notice")).to_contain_text("Trying again")
    expect(page.locator("#subtitle")).to_contain_text("1 point ·")
    service.http.delete(job)
    page.get_by_role("button", name="Labelled points").click()
    expect(page.get_by_role("alert")).to_contain_text("there is no job")
    browser = page.context.new_cdp_session(page)
    dragged = {"items": [], "files": [str(tmp_path)], "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        browser.send("Input.dispatchDragEvent", {"type": step, "x": 500, "y": 200, "data": dragged})
    expect(page.get_by_role("alert")).to_contain_text(f"{tmp_path.name} is a folder")


def test_jobs_are_paged_and_cancelled(page, tmp_path):
    tile = write_las(tmp_path / "a.las", np.eye(3))
    with serving(tmp_path, "--no-worker") as idle:
        jobs = [idle.submit(tile, name=f"{number}.las") for number in range(13)]
        visit(page, idle)
        page.get_by_role("button", name="Older").click()
        expect(names := page.locator("#job-list .name")).to_have_text(["0.las"])
        page.on("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Cancel 0.las").click()
        expect(names).to_have_text([f"{number}.las" for number in range(12, 0, -1)])
        assert [idle.http.get(job).status_code for job in jobs[:2]] == [404, 200]
        page.close()


def test_a_second_click_before_the_reply_turns_no_further_page(page, tmp_path):
    tile = write_las(tmp_path / "a.las", np.eye(3))
    with serving(tmp_path, "--no-worker") as idle:
        for number in range(13):
            idle.submit(tile, name=f"{number}.las")
        visit(page, idle)
        for button, listed in (("Older", 1), ("Newer", 12)):
            page.get_by_role("button", name=button).evaluate("button => { button.click(); button.click(); }")
            expect(page.locator("#job-list .name")).to_have_count(listed)
        page.close()


def test_a_key_is_asked_for_and_stays_out_of_urls_behind_a_prefix(page, village, tmp_path):
    page.refusals = (401,)
    with serving(tmp_path) as service, behind_prefix(service) as url:
        key = run_cli("keys", "create", "ann", data_dir=service.data_dir).stdout.strip()
        page.goto(url)
        for attempt, note in (("tl_wrong", "Ask whoever"), (key, "unknown or revoked")):
            expect(page.get_by_role("dialog")).to_contain_text(note)
            page.get_by_role("textbox", name="API key").fill(attempt)
            page.keyboard.press("Enter")
        page.get_by_label("Choose tiles").set_input_files(village)
        wait_until_drawn(page)
        result = downloaded(page, "Labelled points")
        assert len(laspy.read(result.path())) == len(laspy.read(village))
        assert result.url.startswith(url)  # not a blob, which the tab would have to hold
        (cookie,) = page.context.cookies()
        assert (result.url.endswith(cookie["path"]), cookie["path"][-7:], cookie["sameSite"]) == (
            True,
            "/result",
            "Strict",
        )
        page.close()
        assert not any(key in each for each in (*page.urls, result.url, (tmp_path / "serve.log").read_text()))

        job, with_cookie = f"/v1/jobs/{page.url.partition('=')[2]}", {"Cookie": f"{cookie['name']}={key}"}
        allowed = service.http.get(f"{job}/result", headers=with_cookie)
        assert (allowed.status_code, allowed.headers["cache-control"]) == (200, "private")
        for method, path in (("DELETE", job), ("GET", job), ("GET", "/v1/jobs")):
            assert service.http.request(method, path, headers=with_cookie).status_code == 401
        assert service.http.get(allowed.url, headers=with_cookie | {"Origin": "https://b.example"}).status_code == 403
        assert service.http.get("/sample.laz").status_code == 401
