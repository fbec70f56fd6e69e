import json

import numpy as np
import pytest

from support import make_random_pixels
from viewfill import evaluate


def test_evaluate_command_blend_on_bikes_matches_reference_psnr(shared, cli):
    run = cli("evaluate", shared / "lightfields/bikes", "--model", "blend", "--json")
    [row] = json.loads(run.out)["sets"]
    assert (row["set"], row["protocol"], row["views"]) == ("bikes", "angular", 45)
    assert round(row["psnr"], 2) == 32.59


def test_evaluate_command_table_states_protocol_and_mean(cli, scenes):
    lines = cli("evaluate", scenes / "a.npy", scenes / "b.npy", "--model", "blend").out.splitlines()
    assert lines[0] == "scenes: angular protocol, 2x2 given"
    expected = evaluate(scenes, "blend").sets["scenes"].means["blend"].score.psnr
    assert f"{expected:.2f}" in lines[-1]
    assert lines[-1].startswith("mean of 2")


def test_evaluate_command_existing_report_requires_overwrite(cli, scenes, tmp_path):
    command = "evaluate", scenes, "--model", "bicubic", "--scale", 2, "--report", tmp_path / "r"
    assert [cli(*command).code, cli(*command).code, cli(*command, "--overwrite").code] == [0, 2, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model", "bicubic"], "--scale"),
        (["--model", "blend", "--scale", 2], "without --scale"),
        (["--model", "blend", "--protocol", "spatial"], "requires --scale"),
        (["--model", "blend", "--grid", "7x7"], "a.npy has 3x3 views"),
        (["--model", "blend", "--given", "3x3"], "no new views"),
        (["--model", "nothing"], "no model 'nothing'"),
        (["--model", "blend"], "c.npy: 30x30 px is too small"),
    ],
)
def test_evaluate_command_invalid_option_prints_one_line_and_no_report(
    cli, scenes, tmp_path, options, message
):
    np.save(scenes / "c.npy", make_random_pixels(3, 3, 30, 30, 3))
    run = cli("evaluate", scenes, *options, "--report", tmp_path / "report")
    assert (run.code, run.out, run.err.count("\n")) == (2, "", 1)
    assert message in run.err
    assert not (tmp_path / "report").exists()


def test_evaluate_command_spatial_scores_requested_grid(cli, tmp_path):
    np.save(tmp_path / "scene.npy", make_random_pixels(7, 7, 12, 12, 3))
    command = "evaluate", tmp_path, "--model", "bicubic", "--scale", 2, "--grid", "7x7"
    assert json.loads(cli(*command, "--json").out)["sets"][0]["views"] == 49
    assert "7x7 views" in cli(*command).out
