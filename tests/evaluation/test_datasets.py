import h5py
import numpy as np
import pytest

from support import make_random_pixels, save_image
from viewfill import InputError, evaluate
from viewfill.core.pixels import compute_luma


def save_images(directory, names, offset=0):
    for name in names:
        save_image(directory / f"{name}.png", make_random_pixels(56, 56, 3) + offset)


def list_scored_scenes(directory, model="bicubic", scale=2):
    rows = evaluate(directory, model, scale=scale).as_dict()["scenes"]
    return sorted(row["scene"] for row in rows)


def get_psnr(evaluation, model):
    [result] = evaluation.sets.values()
    return result.means[model].score.psnr


def repeat_nearest_view(corners):
    return corners.views[[0, 0, 0, 0, 1, 1, 1]][:, [0, 0, 0, 0, 1, 1, 1]]


def record_model_inputs(data, **options):
    inputs = []
    evaluate(
        data,
        lambda corners: inputs.append(corners.views) or repeat_nearest_view(corners),
        **options,
    )
    return inputs


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["a", "b", "x_GT"], ["a", "b", "x_GT"]),
        (["img_001", "img_002", "img_GT"], ["img_001", "img_002", "img_GT"]),
        (["a_hr", "a_lr", "a_bicubic"], ["a_hr"]),
        (["a", "a_LR", "b", "b_LR"], ["a", "b"]),
    ],
)
def test_evaluate_mixed_directory_skips_only_derived_images(tmp_path, names, expected):
    save_images(tmp_path, names)
    assert list_scored_scenes(tmp_path) == expected


def test_evaluate_partly_marked_directory_raises(tmp_path):
    save_images(tmp_path, ["a", "a_GT", "b"])
    with pytest.raises(InputError, match=r"b\.png is ground truth"):
        list_scored_scenes(tmp_path)


def test_evaluate_light_field_with_images_scores_all(tmp_path):
    save_images(tmp_path, ["a", "b"])
    np.save(tmp_path / "scene.npy", make_random_pixels(2, 2, 20, 20, 3))
    assert list_scored_scenes(tmp_path) == ["a", "b", "scene"]


def test_evaluate_numbered_views_with_light_field_scores_both(tmp_path):
    save_images(tmp_path / "numbered", range(9))
    np.save(tmp_path / "scene.npy", make_random_pixels(3, 3, 56, 56, 3))
    assert list_scored_scenes(tmp_path, "blend", None) == ["numbered", "scene"]


def test_evaluate_unsupported_image_raises(tmp_path):
    save_images(tmp_path, ["a"])
    (tmp_path / "b.heic").write_bytes(b"\0\0\0\x18ftypheic")
    with pytest.raises(InputError, match=r"b\.heic"):
        list_scored_scenes(tmp_path)


def test_evaluate_eslf_uses_views_3_to_9(tmp_path):
    ground_truth = make_random_pixels(14, 14, 55, 55)
    save_image(tmp_path / "one_eslf.png", ground_truth.transpose(2, 0, 3, 1).reshape(770, 770))
    save_image(tmp_path / "one.jpg", make_random_pixels(20, 20, 3))
    [corners] = record_model_inputs(tmp_path)
    assert np.array_equal(corners[..., 0], ground_truth[3:10:6, 3:10:6])


@pytest.mark.parametrize("name", ["input_Cam{:03}.png", "{}.png"])
def test_evaluate_9x9_directory_uses_views_1_to_7(tmp_path, name):
    ground_truth = make_random_pixels(9, 9, 55, 55)
    for index, view in enumerate(ground_truth.reshape(81, 55, 55)):
        save_image(tmp_path / "test/boxes" / name.format(index), view)
    [corners] = record_model_inputs(tmp_path)
    assert np.array_equal(corners[..., 0], ground_truth[1:8:6, 1:8:6])


def test_evaluate_prex_net_file_scores_stored_luma(tmp_path):
    stored = make_random_pixels(2, 8, 8, 55, 55, 3)  # much of it outside the RGB cube
    stored[...] = stored[:, :1, :1]
    stored[:, 1:6, ..., 0] += 1
    stored[:, ::6, 1:6, ..., 0] += 1
    with h5py.File(tmp_path / "test_30Scenes.h5", "w") as file:
        file["LFI_ycbcr"] = stored
    evaluation = evaluate(tmp_path, repeat_nearest_view)
    assert list(evaluation.sets["test_30Scenes"].scenes) == ["test_30Scenes#1", "test_30Scenes#2"]
    assert get_psnr(evaluation, "repeat_nearest_view") == pytest.approx(
        20 * np.log10(255), abs=0.01
    )


def test_evaluate_basiclfsr_file_matches_color_source(tmp_path):
    ground_truth = make_random_pixels(5, 5, 16, 20, 3) / 510 + 0.25
    np.save(tmp_path / "color.npy", ground_truth)
    (directory := tmp_path / "SR_5x5_2x/EPFL").mkdir(parents=True)
    with h5py.File(directory / "scene.h5", "w") as file:
        file["Hr_SAI_y"] = compute_luma(ground_truth).swapaxes(1, 2).reshape(80, 100).T
        file["Lr_SAI_y"] = np.zeros((50, 40), np.float32)
    evaluation = evaluate([tmp_path / "color.npy", directory.parent], "bicubic", scale=2)
    color, gray = evaluation.as_dict()["sets"]
    assert (gray["set"], gray["protocol"], gray["views"]) == ("EPFL", "spatial", 25)
    assert gray["psnr"] == pytest.approx(color["psnr"], abs=1e-3)


def test_evaluate_low_resolution_copies_are_skipped(tmp_path):
    for name in ["A/HR/x", "A/LR_x2/x", "A/LR_bicubic/X3/x", "A/LRbicx4/x", "B/y_HR", "B/y_LR"]:
        save_image(tmp_path / f"{name}.png", make_random_pixels(30, 30))
    evaluation = evaluate(tmp_path, "bicubic", scale=(2.5, 2))
    assert {name: list(s.scenes) for name, s in evaluation.sets.items()} == {
        "A": ["x"],
        "B": ["y_HR"],
    }
