"""The page in Chromium. With ENFACE_SCREENSHOTS set to a folder, each test leaves pictures there."""

import base64
import os
import shutil

import cv2
import numpy as np
import pytest
from conftest import ASTRONAUT, CAMERA, HOPPER, save, serving, varied
from PIL import Image

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)

HAND_OVER = """async ([kind, encoded, name]) => {
    const data = new DataTransfer();
    data.items.add(new File([Uint8Array.from(atob(encoded), (letter) => letter.charCodeAt(0))], name));
    const options = { bubbles: true, dataTransfer: data, clipboardData: data };
    document.body.dispatchEvent(kind === "drop" ? new DragEvent(kind, options) : new ClipboardEvent(kind, options));
}"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory, heads):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    webcam = tmp_path_factory.mktemp("webcam") / "grace.y4m"
    frame = cv2.cvtColor(np.asarray(heads["grace"]), cv2.COLOR_RGB2YUV_I420).tobytes()
    webcam.write_bytes(b"YUV4MPEG2 W256 H256 F10:1 Ip A1:1 C420jpeg\n" + (b"FRAME\n" + frame) * 2)
    flags = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-video-capture={webcam}",
    ]
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("server"), "--token", "a-token-for-the-tests") as printed:
        yield printed


@pytest.fixture
def page(browser, address):
    page, faults, fetched = browser.new_page(viewport={"width": 1100, "height": 720}), [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(address)
    yield page
    page.close()
    assert not faults
    assert all(url.startswith((address.split("#")[0], "blob:", "data:")) for url in fetched)


def choose(page, picker, *files):
    page.set_input_files(f"#{picker}-picker input", files)


def hand_over(page, kind, path):
    page.evaluate(HAND_OVER, [kind, base64.b64encode(path.read_bytes()).decode(), path.name])


def picture(page, name):
    if folder := os.environ.get("ENFACE_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png", full_page=True)


def test_dropped_pasted_and_webcam_photos_become_portraits(page, model):
    expect(page.get_by_text("Portraits will appear here.")).to_be_visible()
    cards = page.locator("#portrait-list li")
    hand_over(page, "drop", ASTRONAUT)
    expect(cards).to_have_count(1)
    hand_over(page, "paste", CAMERA)
    expect(cards).to_have_count(2)
    picture(page, "portraits")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download camera-portrait.png").click()
    assert np.array_equal(Image.open(download.value.path()), model.normalize(CAMERA))
    page.get_by_role("button", name="Use webcam").click()
    page.get_by_role("button", name="Take photo").click()
    expect(cards.first).to_contain_text("webcam.jpg")


def test_waiting_and_errors_are_shown(page, blank, tmp_path):
    held, status = [], page.get_by_role("status")
    (tmp_path / "notes.jpg").write_text("not a photo")
    page.route("**/api/normalize*", lambda route: held.append(route), times=1)
    with page.expect_request("**/api/normalize*"):
        choose(page, "portraits", HOPPER)
    expect(status).to_have_text("Drawing the faces in grace_hopper.jpg…")
    held[0].abort()
    expect(status).to_contain_text("still running?")
    choose(page, "portraits", blank, tmp_path / "notes.jpg")
    expect(status).to_contain_text("blank.png: no face was found\nnotes.jpg: not a picture")
    picture(page, "errors")


def test_comparing_by_keyboard_at_phone_width(page, heads, blank, tmp_path):
    page.set_viewport_size({"width": 340, "height": 700})
    page.on("filechooser", lambda _: None)  # Listening starts late otherwise, and misses a quick key.
    for key in ("Tab", "ArrowRight", "Tab"):
        page.keyboard.press(key)
    expect(page.get_by_role("button", name="Choose the first photo")).to_be_focused()
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Enter")
    chooser.value.set_files(HOPPER)
    choose(page, "second", save(varied(heads["grace"], 0), tmp_path / "again.jpg"))
    expect(page.locator("#verdict")).to_contain_text("about once in 1,000 comparisons")
    picture(page, "compare-phone")
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    choose(page, "second", ASTRONAUT)
    expect(page.locator("#verdict h3")).to_have_text("Not a match")
    choose(page, "second", blank)
    expect(page.get_by_role("status")).to_have_text("Could not tell. blank.png: no face")
    expect(page.locator("#verdict")).to_be_hidden()


def test_people_are_enrolled_named_renamed_and_removed_as_text(page, both):
    markup = "<img src=x onerror=alert(1)>"
    page.get_by_role("tab", name="People").click()
    choose(page, "people", HOPPER)
    expect(page.get_by_role("status")).to_have_text("Type the person's name first.")
    page.get_by_label("Name", exact=True).fill(markup)
    choose(page, "people", HOPPER, both)
    expect(page.locator("#people-list li")).to_contain_text(f"{markup}1 photo")
    expect(page.get_by_role("status")).to_contain_text("both.jpg: 2 faces are about equally prominent")
    picture(page, "people")
    page.get_by_role("tab", name="Identify").click()
    choose(page, "identify", both)
    expect(page.locator(".box")).to_have_text(["Unknown", markup])
    assert page.locator("img[src=x]").count() == 0
    picture(page, "identify")
    page.get_by_role("tab", name="People").click()
    page.get_by_role("button", name="Rename").click()
    page.get_by_label("New name").fill("Grace Hopper")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Remove Grace Hopper").click()
    page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    expect(page.get_by_text("Nobody is enrolled yet.")).to_be_visible()
