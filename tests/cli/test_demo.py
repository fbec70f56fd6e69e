import numpy as np
from PIL import Image

import viewfill
from viewfill.geometry.analysis import analyze_light_field
from viewfill.sample import CORNERS


def test_sample_is_small_and_in_canonical_order():
    corners = viewfill.read(CORNERS)
    scene = analyze_light_field(corners)
    assert sum(file.stat().st_size for file in CORNERS.glob("*.png")) < 1_000_000
    assert corners.grid == (2, 2)
    assert scene.axes_agree
    assert -8 < scene.disparity[0] < -3 < 3 < scene.disparity[1] < 8


def test_demo_writes_views_animation_and_viewer(cli, tmp_path, monkeypatch):
    corners = viewfill.read(CORNERS)
    part = corners.with_views(corners.views[:, :, 160:224, 300:380])
    monkeypatch.setattr("viewfill.sample.CORNERS", viewfill.write(part, tmp_path / "part"))
    monkeypatch.chdir(tmp_path)
    out = tmp_path / "viewfill-demo"

    run = cli("demo", "--model", "flow")
    assert run.code == 0
    assert "49 views" in run.out
    dense = viewfill.read(out)
    assert dense.grid == (7, 7)
    assert np.array_equal(dense.views[::6, ::6], part.views)
    with Image.open(out / "loop.gif") as loop:
        assert loop.n_frames > 24
    assert "7×7 views" in (out / "viewer.html").read_text(encoding="utf-8")

    (out / "notes.txt").write_text("mine")
    again = cli("demo", "--model", "flow")
    assert again.code == 2
    assert "--overwrite" in again.err
    assert cli("demo", "--overwrite", "--model", "flow").code == 0
    assert (out / "notes.txt").read_text() == "mine"
