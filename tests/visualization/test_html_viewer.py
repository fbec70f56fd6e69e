"""The HTML viewer and the evaluation report in headless Chromium and Firefox."""

import base64
import io
import os

import numpy as np
import pytest
from PIL import Image
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.actions.pointer_input import PointerInput
from selenium.webdriver.support.wait import WebDriverWait

import viewfill
from browsers import EXECUTABLES, list_missing_executables, set_viewport, start_browser
from support import (
    FAR_REGION,
    NEAR_REGION,
    compute_error,
    make_disc_scene,
    make_random_pixels,
    make_texture,
    make_two_depth_scene,
)
from viewfill import LightField

PHONE_SIZE = 320, 568


@pytest.fixture(scope="module")
def download_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module", params=EXECUTABLES)
def browser(request, download_directory):
    if missing := list_missing_executables(request.param):
        abort = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        abort(f"not on PATH: {', '.join(missing)}")
    with start_browser(request.param, download_directory) as browser:
        yield browser


@pytest.fixture
def open_viewer(browser, tmp_path):
    """Write a viewer and open it. It must raise no error and request no other file."""

    def open_page(views, name="scene", size=(600, 560)):
        browser.get(viewfill.write(LightField(views), tmp_path / f"{name}.html").as_uri())
        set_viewport(browser, *size)
        wait_until(lambda: find(browser, "main").get_attribute("aria-busy") is None)
        browser.execute_script("window.errors = []; window.onerror = (text) => errors.push(text)")

    yield open_page
    assert browser.execute_script("return errors") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def wait_until(condition):
    WebDriverWait(None, timeout=60, poll_frequency=0.05).until(lambda _: condition())


def find(browser, selector):
    return browser.find_element("css selector", selector)


def read_canvas(browser, selector="#canvas", mode="RGB"):
    script = "requestAnimationFrame(() => arguments[1](arguments[0].toDataURL()))"
    url = browser.execute_async_script(script, find(browser, selector))
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))).convert(mode))


def read_slider(browser, selector, attribute="value"):
    return float(find(browser, selector).get_property(attribute))


def set_slider(browser, selector, value):
    script = "arguments[0].value = arguments[1]; arguments[0].dispatchEvent(new Event('input'))"
    browser.execute_script(script, find(browser, selector), value)


def press_pointer(browser, selector, start, end=None, kind="mouse"):
    """Click at `start`, or drag from there to `end`. Both are (x, y) in 0..1 of an element."""
    box = find(browser, selector).rect
    start, end = (
        (round(box["x"] + x * box["width"]), round(box["y"] + y * box["height"]))
        for x, y in (start, end or start)
    )
    actions = ActionBuilder(browser, mouse=PointerInput(kind, kind), duration=0)
    actions.pointer_action.move_to_location(*start).pointer_down()
    actions.pointer_action.move_to_location(*end).pointer_up()
    actions.perform()


def press_keys(browser, keys):
    ActionChains(browser).send_keys(keys).perform()


def close_aperture(browser):
    """Close the aperture and focus on disparity 0, so that single views are displayed."""
    set_slider(browser, "#focus", 0)
    set_slider(browser, "#aperture", 0)


def find_displayed_view(browser, views):
    image = read_canvas(browser)
    margin = (views.shape[3] - image.shape[1]) // 2
    views = views[:, :, :, margin : margin + image.shape[1]]
    return min(np.ndindex(views.shape[:2]), key=lambda view: compute_error(image, views[view]))


def has_overflow(browser, dimension):
    root = find(browser, "html")
    return root.get_property(f"scroll{dimension}") > root.get_property(f"client{dimension}")


@pytest.mark.parametrize("reorder", [lambda v: v, lambda v: v.swapaxes(0, 1)[::-1]])
def test_viewer_click_matches_refocus(browser, open_viewer, reorder):
    views, texture = make_two_depth_scene()
    open_viewer(reorder(views))
    set_slider(browser, "#aperture", 1)
    for x, sharp, blurred in [(0.25, NEAR_REGION, FAR_REGION), (0.75, FAR_REGION, NEAR_REGION)]:
        press_pointer(browser, "#canvas", (x, 0.5))
        image = read_canvas(browser)
        assert (
            compute_error(image[sharp], texture[sharp])
            < compute_error(image[blurred], texture[blurred]) / 3
        )
        assert compute_error(image, viewfill.refocus(LightField(views), at=(96 * x, 32))) < 3


def test_viewer_keys_drag_and_view_grid_move_viewpoint_and_epis(browser, open_viewer):
    views, _ = make_two_depth_scene()
    open_viewer(views)
    press_pointer(browser, "#aperture", (0.5, 0.5))  # the slider must not take the arrow keys
    close_aperture(browser)
    assert find_displayed_view(browser, views) == (3, 3)
    press_keys(browser, Keys.RIGHT * 2 + Keys.UP)
    assert find_displayed_view(browser, views) == (2, 5)
    assert read_slider(browser, "#aperture") == 0
    x, y = (int(find(browser, f"#{line}-text").text) for line in ("column", "row"))
    assert compute_error(read_canvas(browser, "#horizontal-epi"), views[2, :, y]) < 5
    vertical_epi = read_canvas(browser, "#vertical-epi")
    assert compute_error(vertical_epi, views[:, 5, :, x].swapaxes(0, 1)) < 5
    press_pointer(browser, "#canvas", (0.1, 0.9), (0.9, 0.1))
    assert find_displayed_view(browser, views) == (6, 0)
    press_pointer(browser, "#view-grid", (4.5 / 7, 1.5 / 7))
    assert find_displayed_view(browser, views) == (1, 4)


def test_viewer_keyboard_moves_focus_point_and_tabbed_slider(browser, open_viewer):
    open_viewer(make_two_depth_scene()[0])
    press_pointer(browser, "#canvas", (0.35, 0.5))
    ActionChains(browser).key_down(Keys.SHIFT).send_keys(Keys.RIGHT * 15).key_up(
        Keys.SHIFT
    ).perform()
    assert read_slider(browser, "#focus") == pytest.approx(1, abs=0.15)
    press_keys(browser, Keys.TAB + Keys.RIGHT)
    assert read_slider(browser, "#aperture") == 0.51


def test_viewer_save_downloads_current_image(browser, open_viewer, download_directory):
    open_viewer(make_two_depth_scene()[0])
    path = download_directory / "scene.png"
    for save in (
        lambda: press_pointer(browser, "#save", (0.5, 0.5)),
        lambda: press_keys(browser, "s"),
        lambda: press_pointer(browser, "#save", (0.5, 0.5), kind="touch"),
    ):
        press_keys(browser, Keys.RIGHT)
        save()
        wait_until(lambda: list(download_directory.iterdir()) == [path] and path.stat().st_size)
        with Image.open(path) as image:
            np.testing.assert_array_equal(image.convert("RGB"), read_canvas(browser))
        path.unlink()


def test_viewer_opens_sharp_on_subject_and_animates_until_input(browser, open_viewer):
    views = make_disc_scene()
    open_viewer(views)
    assert read_slider(browser, "#focus") == pytest.approx(1, abs=0.15)
    assert compute_error(read_canvas(browser), views[3, 3]) < 4

    set_slider(browser, "#focus", 0)
    assert read_slider(browser, "#aperture") > 0

    # Rerun the page's script for a user who does not prefer reduced motion.
    browser.execute_script("""
        window.matchMedia = () => ({ matches: false });
        const script = document.createElement("script");
        [script.type, script.text] = ["module", document.querySelector("[type=module]").text];
        document.body.append(Object.assign(document.createElement("p"), { id: "message" }), script);
    """)
    wait_until(lambda: "left: 50%" not in find(browser, "#viewpoint").get_attribute("style"))
    press_keys(browser, "x")
    wait_until(lambda: "left: 50%" in find(browser, "#viewpoint").get_attribute("style"))


def test_viewer_on_phone_fits_handles_touch_and_escapes_title(browser, open_viewer):
    name = """<script>alert("x") & '$title' <img src=x> and enough words to overflow"""
    views, _ = make_two_depth_scene(1, 7)
    open_viewer(views, name)
    assert browser.title == find(browser, "h1").text == name
    for size in (740, 360), PHONE_SIZE:
        set_viewport(browser, *size)
        assert not has_overflow(browser, "Width")
        assert not has_overflow(browser, "Height")
    close_aperture(browser)
    press_pointer(browser, "#canvas", (0.9, 0.5), (0.2, 0.5), "touch")
    assert find_displayed_view(browser, views) == (0, 6)
    press_pointer(browser, "#canvas", (0.25, 0.5), (0.28, 0.5), "touch")  # a tap that slips 9 px
    assert read_slider(browser, "#focus") == pytest.approx(-1, abs=0.15)


@pytest.mark.parametrize("is_column", [False, True])
def test_viewer_row_has_one_slice_and_no_streaks_or_false_depth(browser, open_viewer, is_column):
    texture = make_texture(96, 200).astype(np.uint8)
    views = np.stack([texture[:, 40 - 4 * i : 200 - 4 * i] for i in range(7)])[None]
    views[0, 1:6, :, :8] = make_random_pixels(96, 8, 3)  # a static band, of disparity 0
    open_viewer(views.transpose(1, 0, 3, 2, 4) if is_column else views)
    assert [element.text[:12] for element in browser.find_elements("class name", "slice")] == [
        "Slice at col" if is_column else "Slice at row"
    ]
    assert 3.5 < read_slider(browser, "#focus", "min") < read_slider(browser, "#focus", "max") < 4.5
    press_pointer(browser, "#canvas", (0.5, 0.02) if is_column else (0.02, 0.5))
    assert read_slider(browser, "#focus") == pytest.approx(4, abs=0.15)
    set_slider(browser, "#aperture", 0)
    press_keys(browser, Keys.RIGHT * 3)
    image = read_canvas(browser).swapaxes(0, int(is_column))
    last_column = 28 + 160 - (160 - image.shape[1]) // 2
    assert compute_error(image[:, -6:], texture[:, last_column - 6 : last_column]) < 5


def test_viewer_large_grayscale_alpha_grid_is_subsampled(browser, open_viewer):
    views = np.full((17, 17, 16, 16, 2), 30000, np.uint16)
    views[..., :8, 1], views[..., 8:, 1] = 0, 65535
    open_viewer(views)
    assert "9×9 views" in find(browser, "header").text
    image = read_canvas(browser, mode="RGBA")
    np.testing.assert_allclose(image[8, 13], [117, 117, 117, 255], atol=3)
    assert image[8, 2, 3] == 0


def test_viewer_truncated_or_without_script_shows_message_and_no_controls(browser, tmp_path):
    path = viewfill.write(LightField(make_two_depth_scene()[0]), tmp_path / "scene.html")
    html = path.read_bytes()
    for size in html.index(b"</script>") - 100, html.index(b"<form"), len(html) - 500:
        (truncated_path := tmp_path / f"{size}.html").write_bytes(html[:size])
        browser.get(truncated_path.as_uri())
        assert "truncated" in find(browser, "#message").text
    assert not find(browser, "#focus").is_displayed()

    (frame_path := tmp_path / "frame.html").write_text('<iframe sandbox src="scene.html"></iframe>')
    browser.get(frame_path.as_uri())
    browser.switch_to.frame(0)
    assert find(browser, "#message").get_property("innerText").startswith("JavaScript is off")
    assert find(browser, "#focus").rect["width"] == 0
    assert find(browser, "#placeholder").rect["width"] > 0


def test_report_on_phone_does_not_overflow(browser, tmp_path):
    np.save(scene_path := tmp_path / f"{'scene' * 12}.npy", make_random_pixels(7, 7, 56, 56, 3))
    models = {f"{'model' * 10}{index}": "blend" for index in range(3)}
    viewfill.evaluate(scene_path, models, report=tmp_path / "report")
    browser.get((tmp_path / "report" / "report.html").as_uri())
    set_viewport(browser, *PHONE_SIZE)
    assert not has_overflow(browser, "Width")
