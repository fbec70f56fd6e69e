"""Record and compare the outputs of a model on a crop of the bundled sample."""

from pathlib import Path

import numpy as np

import viewfill

FIXTURES = Path(__file__).parent / "fixtures"
REFERENCES = FIXTURES / "references"
MAX_VALUE = 65535
MAX_MEAN_ERROR = 5e-5  # of MAX_VALUE: 1/80 of an 8-bit level, above the rounding between CPUs


def compute_outputs(model: str | Path, task: str, scales: list[float]) -> dict[str, np.ndarray]:
    """Run `model` on a crop of the bundled sample; return uint16 outputs by case name.

    `task` is "densify" or "upscale"; `scales` applies to the latter. Each output is a central
    region of one view, so that the reference files stay small.
    """
    corners = np.load(FIXTURES / "sample_crop.npy").astype(np.uint16) * 257  # [2, 2, 48, 64, 3]
    options = {"model": model, "exact": True, "device": "cpu"}
    if task == "densify":
        views = viewfill.densify(viewfill.LightField(corners), grid=(7, 7), **options).views
        outputs = {"view_3_3": views[3, 3], "view_1_4": views[1, 4]}
    else:
        light_field = viewfill.upscale(viewfill.LightField(corners), scale=scales[0], **options)
        outputs = {"light_field": light_field.views[1, 0]}
        for scale in scales:
            outputs[f"x{scale:g}"] = viewfill.upscale(corners[0, 1], scale=scale, **options)
    return {case: crop_center(image, 40) for case, image in outputs.items()}


def crop_center(image: np.ndarray, size: int) -> np.ndarray:
    top, left = ((extent - size) // 2 for extent in image.shape[:2])
    return image[top : top + size, left : left + size]


def record_reference(model: str | Path, task: str, scales: list[float], path: Path) -> None:
    outputs = compute_outputs(model, task, scales)
    np.savez_compressed(path, task=task, scales=np.array(scales, float), **outputs)


def assert_matches_reference(model: str | Path, path: Path) -> None:
    """Compare the outputs of `model` with the file written by `record_reference`."""
    with np.load(path) as file:
        expected = dict(file)
    task, scales = str(expected.pop("task")), expected.pop("scales").tolist()
    actual = compute_outputs(model, task, scales)
    assert actual.keys() == expected.keys()
    for case, image in actual.items():
        error = np.abs(image.astype(float) - expected[case]).mean() / MAX_VALUE
        assert error < MAX_MEAN_ERROR, f"{case}: mean absolute error {error:.2e}"
