"""Make the images in docs/images from the bundled sample.

python tools/make_doc_images.py [--model M]

The viewer's screenshot needs `chromium` and `chromedriver` on PATH.
"""

import argparse
import io
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from selenium.webdriver import ActionChains
from selenium.webdriver.support.wait import WebDriverWait

import viewfill
from viewfill.pipelines.refocus import average_aperture, disparity_at
from viewfill.sample import CORNERS
from viewfill.visualization.orbit import create_orbit_animation

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from browsers import set_viewport, start_browser

IMAGE_DIRECTORY = Path(__file__).parents[1] / "docs" / "images"
NEAR_BALL = (190, 315)


def join_horizontally(*images: np.ndarray) -> Image.Image:
    gap = np.full((len(images[0]), 8, 3), 255, np.uint8)
    return Image.fromarray(np.hstack([part for item in images for part in (gap, item)][1:]))


def save_orbit(light_field: viewfill.LightField) -> None:
    """Every second frame of the orbit, at a quality that keeps the repository small."""
    orbit = create_orbit_animation(light_field)
    first, *rest = [Image.fromarray(frame) for frame in orbit.frames][::2]
    timing = {"duration": 2 * orbit.frame_ms, "loop": 0}
    first.save(
        IMAGE_DIRECTORY / "loop.webp",
        save_all=True,
        append_images=rest,
        quality=80,
        method=4,
        **timing,
    )


def capture_viewer(light_field: viewfill.LightField) -> Image.Image:
    with (
        tempfile.TemporaryDirectory() as directory,
        start_browser("chromium", directory) as browser,
    ):
        browser.get(viewfill.write(light_field, Path(directory, "viewer.html")).as_uri())
        set_viewport(browser, 700, 720)
        WebDriverWait(browser, 60).until(lambda _: not browser.find_elements("id", "message"))
        canvas = browser.find_element("id", "canvas")
        offset_from_center = np.subtract(NEAR_BALL, (light_field.width / 2, light_field.height / 2))
        x, y = offset_from_center * canvas.rect["width"] / light_field.width
        ActionChains(browser).move_to_element_with_offset(canvas, x, y).click().pause(1).perform()
        return Image.open(io.BytesIO(browser.get_screenshot_as_png()))


def main() -> None:
    parser = argparse.ArgumentParser(description="Make the images in docs/images.")
    parser.add_argument("--model", help="the model that densifies; the default one otherwise")
    corners = viewfill.read(CORNERS)
    dense = viewfill.densify(corners, grid=(7, 7), model=parser.parse_args().model)
    IMAGE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    save_orbit(dense)
    # `viewfill.refocus` would densify the corners first, and hide the aliasing to be shown.
    refocused = join_horizontally(
        *(
            average_aperture(item, disparity_at(item, *NEAR_BALL) * np.eye(2), 1.0)
            for item in (corners, dense)
        )
    )
    refocused.save(IMAGE_DIRECTORY / "refocus.jpg", quality=90, subsampling=0)
    capture_viewer(dense).convert("RGB").save(
        IMAGE_DIRECTORY / "viewer.jpg", quality=90, subsampling=0
    )


if __name__ == "__main__":
    main()
