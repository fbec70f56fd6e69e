"""`evaluate` on pixels in memory, and the tables that show its results."""

from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from PIL import Image

import viewfill
from support import make_random_pixels, save_image
from viewfill import InputError, LightField

FIRST, SECOND = (LightField(make_random_pixels(3, 3, 56, 58, 3, seed=seed)) for seed in (0, 1))
IMAGES = make_random_pixels(2, 24, 26, 3)


def list_scenes(evaluation):
    return {name: list(result.scenes) for name, result in evaluation.sets.items()}


def list_psnr(evaluation):
    return [row["psnr"] for row in evaluation.as_dict()["scenes"]]


def parse_rows(html):
    rows = ElementTree.fromstring(f"<div>{html}</div>").iter("tr")
    return [[cell.text for cell in row] for row in rows]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (FIRST, {"light fields": ["scene 1"]}),
        (FIRST.views, {"light fields": ["scene 1"]}),
        ([FIRST, torch.from_numpy(SECOND.views)], {"light fields": ["scene 1", "scene 2"]}),
        ({"a": FIRST, 2: SECOND}, {"light fields": ["a", "2"]}),
        ({"mine": [FIRST, SECOND]}, {"mine": ["scene 1", "scene 2"]}),
        ({"mine": {"a": FIRST}, "b": SECOND}, {"mine": ["a"], "light fields": ["b"]}),
    ],
)
def test_evaluate_light_fields_in_memory_score_as_files_do(scenes, data, expected):
    evaluation = viewfill.evaluate(data, "blend")
    assert list_scenes(evaluation) == expected
    psnr = list_psnr(evaluation)
    assert psnr == list_psnr(viewfill.evaluate(scenes, "blend"))[: len(psnr)]


@pytest.mark.parametrize(
    "data",
    [
        IMAGES,
        list(IMAGES),
        [Image.fromarray(image) for image in IMAGES],
        torch.from_numpy(IMAGES).permute(0, 3, 1, 2),
    ],
    ids=["batch", "arrays", "pillow", "tensor"],
)
def test_evaluate_images_in_memory_score_as_files_do(tmp_path, data):
    for index, image in enumerate(IMAGES):
        save_image(tmp_path / f"{'ab'[index]}.png", image)
    evaluation = viewfill.evaluate(data, "bicubic", scale=2)
    assert evaluation.sets["images"].protocol.name == "image"
    assert list_psnr(evaluation) == list_psnr(viewfill.evaluate(tmp_path, "bicubic", scale=2))


def test_evaluate_mixed_data_gives_one_set_of_each_kind(scenes, tmp_path):
    data = iter([FIRST, scenes, FIRST[0, 0]])
    evaluation = viewfill.evaluate(data, "bicubic", scale=2, report=tmp_path / "report")
    expected = {"scenes": ["a", "b"], "light fields": ["scene 1"], "images": ["scene 3"]}
    assert list_scenes(evaluation) == expected
    assert "scene 3" in (tmp_path / "report" / "report.html").read_text()
    assert list_scenes(viewfill.evaluate({"mine": scenes}, "blend")) == {"mine": ["a", "b"]}


def test_evaluate_model_that_overwrites_its_input_leaves_data_unchanged():
    def erase_input(source):
        source.views[:] = 0
        return np.zeros_like(FIRST.views)

    views = FIRST.views.copy()
    viewfill.evaluate(views, erase_input)
    np.testing.assert_array_equal(views, FIRST.views)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({}, {}, "data is empty"),
        (None, {}, "must hold pixels"),
        ({"photo": IMAGES[0]}, {}, r"data \(photo\) is not a light field"),
        (IMAGES, {}, "is not a light field"),
        ({"levels": FIRST.views * 1.0}, {}, r"data \(levels\) holds .*; floats must be"),
        ({"corners": FIRST[::2, ::2]}, {}, "corners: .* no new views"),
        ({"small": FIRST}, {"grid": (5, 5)}, "small has 3x3 views, not 5x5"),
    ],
)
def test_evaluate_invalid_data_raises(data, options, message):
    with pytest.raises(InputError, match=message):
        viewfill.evaluate(data, "blend", **options)


def test_evaluation_tables_hold_scores_and_escape_names():
    name = '<script>"a" & b</script>'
    evaluation = viewfill.evaluate({name: {name: FIRST, "b": SECOND}}, {name: "blend"})
    result = evaluation.sets[name]
    assert "<script>" not in evaluation._repr_html_()
    header, first, _, mean = rows = parse_rows(evaluation._repr_html_())
    assert header[:3] == ["Scene", "Model", "PSNR"]
    assert first[:3] == [name, name, f"{result.scenes[name][name].score.psnr:.2f}"]
    assert mean[:3] == ["mean of 2", name, f"{result.means[name].score.psnr:.2f}"]
    assert parse_rows(result._repr_html_()) == rows
    title, *lines = repr(evaluation).splitlines()
    assert title == f"{name}: angular protocol, 2x2 given"
    assert [line.split() for line in lines] == [" ".join(row).split() for row in rows]


def test_score_table_and_repr_hold_rounded_metrics():
    score = viewfill.score(IMAGES[0] + np.uint8(1), IMAGES[0])
    header, cells = parse_rows(score._repr_html_())
    assert (header[-1], cells[-1]) == ("RGB PSNR", "48.13")  # 20 log10(255)
    assert repr(score).startswith("Score(protocol='image', psnr=49.45, ssim=")


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: [x], lambda x: {"scene 1": x}])
def test_evaluate_list_of_rows_of_images_is_one_light_field(wrap):
    views = np.random.default_rng(0).integers(0, 256, (2, 3, 24, 24, 3), np.uint8)
    actual, expected = (
        viewfill.evaluate(data, "bicubic", scale=2).sets["light fields"].scenes["scene 1"]
        for data in (wrap(list(map(list, views))), views)
    )
    assert actual["bicubic"].score.psnr == expected["bicubic"].score.psnr
