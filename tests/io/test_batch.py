"""`viewfill upscale` on a directory of images."""

import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from viewfill.models.registry import PRETRAINED_DIRECTORY

NAMES = ["a.png", "b.bmp", "sub/c é.PNG", "sub/deep/d.jpg", "sub/deep/e.tif"]


def create_image(path, seed=0, size=(6, 8)):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(0, 256, (*size, 3), np.uint8)).save(path)


def read_visible_files(directory):
    """The content of each file below `directory` that is not hidden, by relative path."""
    files = {p.relative_to(directory): p for p in Path(directory).rglob("*") if p.is_file()}
    return {
        name.as_posix(): path.read_bytes()
        for name, path in files.items()
        if not any(part.startswith(".") for part in name.parts)
    }


def remove_record(directory):
    shutil.rmtree(Path(directory, ".viewfill-batch"), ignore_errors=True)


@pytest.fixture
def upscale(cli, tmp_path, monkeypatch):
    """Runs a batch in a working directory that holds the images NAMES in `in/`."""
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(NAMES):
        create_image(Path("in", name), seed)
    Path("in/README").write_text("not an image")

    def run(*options, source="in", target="out", scale=2, model="bicubic"):
        return cli("upscale", source, target, "--scale", scale, "--model", model, *options)

    return run


def test_batch_with_corrupt_file_finishes_the_rest_and_resumes(upscale):
    Path("in/sub/bad.png").write_text("corrupt")
    result = upscale()
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert "bad.png" in result.err
    assert set(read_visible_files("out")) == set(NAMES)
    create_image("in/sub/bad.png")
    assert "1 written, 5 already done, 0 failed" in upscale().out
    assert "6 written" in upscale("--overwrite").out


def test_rerun_of_copied_trees_skips_without_upscaling(upscale, monkeypatch):
    upscale()
    for name in ("in", "out"):
        shutil.copytree(name, f"copy/{name}", copy_function=shutil.copy)
    monkeypatch.setattr("viewfill.pipelines.upscale.upscale", None)
    assert "0 written, 5 already done" in upscale(source="copy/in", target="copy/out").out


@pytest.mark.parametrize(
    ("options", "change"), [((), {"scale": 3}), ((), {"model": "fsrcnn"}), (("--exact",), {})]
)
def test_rerun_with_other_settings_is_rejected_before_any_work(upscale, options, change):
    upscale()
    before = read_visible_files("out")
    create_image("in/0-new.png")
    result = upscale(*options, **change)
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert "scale 2, model bicubic" in result.err
    assert read_visible_files("out") == before
    assert "6 written" in upscale(*options, "--overwrite", **change).out
    assert "6 already done" in upscale(*options, **change).out


def test_rerun_with_retrained_weights_is_rejected(upscale):
    from safetensors.numpy import load_file, save_file

    for name in NAMES[1:]:
        Path("in", name).unlink()
    weights_path = Path(
        shutil.copytree(PRETRAINED_DIRECTORY / "fsrcnn", "run"), "model.safetensors"
    )
    assert upscale(model="run").code == 0
    assert "1 already done" in upscale(model="fsrcnn").out
    save_file({name: -value for name, value in load_file(weights_path).items()}, weights_path)
    result = upscale(model="run")
    assert result.code == 2
    assert "was written with" in result.err


def test_rerun_redoes_edited_source_and_empty_output(upscale):
    upscale()
    status = Path("in/b.bmp").stat()
    create_image("in/b.bmp", seed=9)
    os.utime("in/b.bmp", ns=(status.st_atime_ns, status.st_mtime_ns))
    Path("out/a.png").write_bytes(b"")
    assert "2 written, 3 already done, 0 failed" in upscale().out
    upscale(target="expected")
    assert read_visible_files("out") == read_visible_files("expected")


def test_batch_from_other_source_with_same_name_keeps_output(upscale):
    upscale()
    before = read_visible_files("out")
    create_image("other/a.png", seed=9)
    result = upscale(source="other")
    assert result.code == 2
    assert "was computed from" in result.err
    assert read_visible_files("out") == before


@pytest.mark.parametrize("was_written", [False, True])
def test_batch_keeps_file_that_the_user_wrote_or_edited(upscale, was_written):
    if was_written:
        upscale()
    create_image("out/a.png", seed=9, size=(12, 16))
    content = Path("out/a.png").read_bytes()
    create_image("in/a.png", seed=8)
    result = upscale()
    assert result.code == 2
    assert str(Path("out/a.png")) in result.err
    assert set(read_visible_files("out")) == set(NAMES)
    assert Path("out/a.png").read_bytes() == content


def test_output_directory_without_record_is_verified_and_kept(upscale, monkeypatch):
    upscale()
    remove_record("out")
    before = read_visible_files("out")
    for change in ({"scale": 3}, {"model": "fsrcnn"}):
        result = upscale(**change)
        assert result.code == 2
        assert "5 failed" in result.out
    assert "0 written, 5 already done" in upscale().out
    assert read_visible_files("out") == before
    monkeypatch.setattr("viewfill.pipelines.upscale.upscale", None)
    assert "5 already done" in upscale().out


def test_rerun_after_kill_ignores_truncated_entry_and_removes_workspaces(upscale):
    upscale()
    [log_path] = Path("out/.viewfill-batch").iterdir()
    log_path.write_bytes(log_path.read_bytes()[:-40])
    workspace = Path("out/sub/.viewfill-0123456789abcdef")
    create_image(workspace / "partial.png")
    assert "0 written, 5 already done, 0 failed" in upscale().out
    assert not list(Path("out/sub").glob(".*"))


def test_record_of_newer_format_is_rejected(upscale):
    upscale()
    Path("out/.viewfill-batch/newer.jsonl").write_text(json.dumps({"format": 2}))
    result = upscale()
    assert result.code == 2
    assert "format 2" in result.err


@pytest.mark.parametrize("indices", [(1, 2, 3), (0, 1, 2)])
def test_shards_cover_the_batch_and_share_the_record(upscale, indices):
    outputs = [upscale("--shard", f"{index}/3").out for index in indices]
    assert sorted(output.split()[1] for output in outputs) == ["1", "2", "2"]
    assert "0 written, 5 already done" in upscale().out
    assert "4/3" in upscale("--shard", "4/3").err


def test_batch_lists_every_image_that_it_cannot_read(upscale):
    create_image("in/f.tga")
    Path("in/g.heic").write_bytes(b"\0\0\0\x18ftypheic")
    Path("in/h.png").symlink_to("absent.png")
    shutil.copy("in/a.png", "in/i_eslf.png")
    result = upscale()
    assert result.code == 2
    assert "5 written, 0 already done, 4 failed" in result.out
    assert all(name in result.err for name in ("f.tga", "g.heic", "h.png", "i_eslf.png"))


def test_batch_with_unreadable_subdirectory_fails(upscale, monkeypatch):
    list_directory = Path.iterdir

    def deny_subdirectory(path):
        if path.name == "deep":
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return list_directory(path)

    monkeypatch.setattr(Path, "iterdir", deny_subdirectory)
    result = upscale()
    assert result.code == 2
    assert "3 written, 0 already done, 1 failed" in result.out
    assert "deep: Permission denied" in result.err


def test_batch_with_overlong_output_name_finishes_the_rest(upscale):
    create_image(f"in/{'0' * 250}.gif")
    result = upscale()
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert "too long" in result.err
    assert set(read_visible_files("out")) == set(NAMES)


def test_batch_gives_distinct_outputs_to_names_that_gain_png(upscale):
    create_image("in/a.gif")
    create_image("in/a.gif.png")
    assert upscale().code == 0
    assert set(read_visible_files("out")) == {*NAMES, "a.gif.png", "a.gif.png.png"}


def test_batch_does_not_read_outputs_of_earlier_batches(upscale):
    assert upscale(target="in/x2").code == 0
    assert upscale(target="in/x4", scale=4).code == 0
    assert set(read_visible_files("in/x4")) == set(NAMES)
    assert "0 written, 5 already done, 0 failed" in upscale(target="in/x2").out
    assert "5 written" in upscale("--overwrite", target="in/x2", scale=3).out
    assert "5 written" in upscale(source="in/x2", target="again").out


@pytest.mark.parametrize(
    ("earlier_output", "scale"), [("in/x2", 2), ("in/results/first", 1.5), ("in/wide", "2x3")]
)
def test_batch_skips_and_lists_earlier_output_without_record(
    upscale, caplog, earlier_output, scale
):
    create_image("in/f.gif", size=(9, 7))
    upscale(target=earlier_output, scale=scale)
    remove_record(earlier_output)
    create_image("in/new.png")
    create_image(f"{earlier_output}/own.png")
    result = upscale(target="in/x4", scale=4)
    own = Path(earlier_output, "own.png").relative_to("in").as_posix()
    assert result.code == 0
    assert set(read_visible_files("in/x4")) == {*NAMES, "f.gif.png", "new.png", own}
    assert f"{Path(earlier_output)}: skipped 6 outputs" in result.err + caplog.text


def test_rerun_without_record_ignores_upscaled_copy_of_earlier_output(upscale):
    for source, target, scale in (("in", "in/x2", 2), ("in", "in/x4", 4), ("in/x2", "in/x4/x2", 4)):
        upscale(source=source, target=target, scale=scale)
        remove_record(target)
    assert "0 written, 5 already done, 0 failed" in upscale(target="in/x4", scale=4).out


@pytest.mark.parametrize(
    ("scales", "seed_offset"), [((1, 1), 0), ((0.5, 0.5), 0), ((2, 3), 0), ((2, 2), 7)]
)
def test_batch_reads_subdirectory_with_same_names_that_is_no_output(upscale, scales, seed_offset):
    for seed, (name, scale) in enumerate(zip(NAMES, scales, strict=False), seed_offset):
        create_image(path := Path("in/other", name), seed)
        Image.open(path).resize((int(8 * scale), int(6 * scale))).save(path)
    assert "7 written" in upscale().out


def test_batch_into_subdirectory_with_inputs_keeps_and_lists_them(upscale):
    create_image("in/sub/a.png", seed=9)
    before = read_visible_files("in")
    result = upscale("--overwrite", target="in/sub")
    assert result.code == 2
    assert all(name in result.err for name in ("a.png", "c é.PNG", "d.jpg", "e.tif"))
    assert before.items() <= read_visible_files("in").items()


def test_batch_into_parent_directory_with_colliding_name_is_rejected(upscale):
    create_image("in/in/a.png")
    result = upscale("--overwrite", target=".")
    assert result.code == 2
    assert "is the input" in result.err


def test_as_option_selects_images_or_light_field(upscale):
    for name in ("view_01_01.jpg", "view_01_02.jpg"):
        create_image(Path("pair", name))
    assert upscale("--as", "images", source="pair").code == 0
    assert set(read_visible_files("out")) == {"view_01_01.jpg", "view_01_02.jpg"}
    for name in ("0.png", "1.png"):
        create_image(Path("numbered", name))
    assert upscale("--as", "light-field", source="numbered", target="views").code == 0
    assert set(read_visible_files("views")) == {"view_01_01.png", "view_01_02.png"}
