import pytest

import viewfill
from support import get_corners, make_disc_scene, score_psnr
from viewfill.models.registry import find_model


def test_train_guided_from_prexnet_starts_at_prexnet_psnr(cli, tmp_path):
    views = make_disc_scene(size=(64, 64))
    data = viewfill.write(viewfill.LightField(views), tmp_path / "disc.npy")
    recipe = tmp_path / "small.toml"
    recipe.write_text('extends = "guided"\n[data]\npatch = 16\nbatch = 2\nviews = 2')
    options = "--from", "prexnet", "--steps", 2, "--device", "cpu"
    assert cli("train", recipe, "--data", data, "--out", tmp_path / "run", *options).code == 0
    assert len(find_model(tmp_path / "run").card["training"]) > 1
    run_psnr, prexnet_psnr = (
        score_psnr(viewfill.densify(get_corners(views), model=model, passes=1), views)
        for model in (tmp_path / "run", "prexnet")
    )
    assert run_psnr == pytest.approx(prexnet_psnr, abs=0.3)
