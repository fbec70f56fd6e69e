"""The notebook display of light fields and images, the viewer in headless Chromium."""

import base64
import html
import io
import json
import re

import numpy as np
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from selenium.webdriver import Keys
from selenium.webdriver.support.wait import WebDriverWait

from browsers import list_missing_executables, start_browser
from support import compute_error, make_disc_scene, make_random_pixels
from viewfill import LightField, read_picture


def decode_data_url(url):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))))


@pytest.mark.skipif(bool(list_missing_executables("chromium")), reason="requires Chromium")
def test_light_field_html_two_viewers_run_isolated_in_one_page(tmp_path):
    light_field = LightField(make_disc_scene((3, 3)))
    sources = light_field, light_field[1, ::-1, ::-1]
    path = tmp_path / "notebook.html"
    fragments = "".join(source._repr_html_() for source in sources)
    path.write_text(f'<meta charset="utf-8"><main>host</main>{fragments}', encoding="utf-8")

    def read_canvas():
        script = "requestAnimationFrame(() => arguments[0](canvas.toDataURL()))"
        return decode_data_url(browser.execute_async_script(script))[..., :3]

    def select_viewer(index):
        browser.switch_to.default_content()
        browser.switch_to.frame(index)
        wait.until(lambda _: browser.find_elements("css selector", "main:not([aria-busy])"))

    with start_browser("chromium", tmp_path) as browser:
        wait = WebDriverWait(browser, timeout=60, poll_frequency=0.05)
        browser.set_window_size(900, 1800)
        browser.get(path.as_uri())
        assert browser.find_element("tag name", "body").value_of_css_property("display") == "block"
        initial_pixels = []
        for index, source in enumerate(sources):
            select_viewer(index)
            initial_pixels.append(pixels := read_canvas())
            margin = (source.width - pixels.shape[1]) // 2
            expected = source[source.grid[0] // 2, 1, :, margin : source.width - margin]
            assert compute_error(pixels, expected.pixels) < 3
            assert browser.execute_script("return origin") == "null"
            assert browser.execute_script("return document.body.scrollHeight <= innerHeight")
        browser.find_element("id", "viewport").send_keys(Keys.ARROW_LEFT)
        wait.until(lambda _: compute_error(read_canvas(), initial_pixels[1]) > 1)
        select_viewer(0)
        np.testing.assert_array_equal(read_canvas(), initial_pixels[0])


def test_light_field_html_large_input_is_reduced():
    view = make_disc_scene((1, 1), size=(400, 600))[0, 0]
    fragment = LightField(np.broadcast_to(view, (17, 17, *view.shape)))._repr_html_()
    page = html.unescape(re.search(r'srcdoc="([^"]*)"', fragment)[1])
    scene = json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])
    assert scene["grid"] == [9, 9]
    assert 5e6 < 81 * np.prod(scene["viewSize"]) < 6.1e6
    assert len(fragment) < 8e6


def test_light_field_html_one_view_is_an_image():
    views = make_random_pixels(1, 1, 6, 8, 4)
    url = re.search(r'<img [^>]*src="([^"]*)"', LightField(views)._repr_html_())[1]
    np.testing.assert_array_equal(decode_data_url(url), views[0, 0])


def test_image_png_large_float_image_is_reduced_to_8_bits():
    image = LightField(np.full((1, 1, 100, 2560, 3), 0.2, np.float32))[0, 0]
    decoded = np.asarray(Image.open(io.BytesIO(image._repr_png_())))
    np.testing.assert_array_equal(decoded, np.full((50, 1280, 3), 51))


def test_image_png_linear_image_is_converted_to_srgb(tmp_path):
    chunks = PngInfo()
    chunks.add(b"gAMA", (100_000).to_bytes(4))
    Image.new("RGB", (4, 4), (55, 55, 55)).save(tmp_path / "linear.png", pnginfo=chunks)
    decoded = Image.open(io.BytesIO(read_picture(tmp_path / "linear.png")._repr_png_()))
    assert decoded.getpixel((0, 0)) == pytest.approx((128, 128, 128), abs=1)
