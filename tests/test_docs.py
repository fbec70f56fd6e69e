"""The examples in the README and the manual, run on small fixtures."""

import re
import shlex
import shutil
from itertools import takewhile
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import viewfill
from support import get_corners, make_disc_scene
from viewfill import LightField
from viewfill.models.registry import PRETRAINED_DIRECTORY
from viewfill.training.recipe import load_recipe

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
LIGHT_FIELD = LightField(make_disc_scene(size=(64, 64)))
IMAGE = LIGHT_FIELD.views[0, 0]


def find_code_blocks(language):
    text = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


COMMANDS = [
    shlex.split(line, comments=True)[1:]
    for block in find_code_blocks("sh")
    for line in block.splitlines()
    if line.startswith("viewfill ")
]


def create_fixture(name, words):
    """Write the input that an example calls `name`, if it is one."""
    is_large = {"--at", "sweepnet-tune"} & set(words)
    light_field = LightField(make_disc_scene(size=(320, 200))) if is_large else LIGHT_FIELD
    pair = [Image.fromarray(view) for view in light_field.views[0, ::6]]
    match name.rstrip("/"):
        case "mine:Net":
            [code] = (block for block in find_code_blocks("python") if "class Net(" in block)
            Path("mine.py").write_text(code, encoding="utf-8")
        case "corners":
            viewfill.write(LightField(get_corners(light_field.views)), name)
        case "nine":
            viewfill.write(LightField(light_field.views[::3, ::3]), name)
        case "views" | "result" | "truth":
            viewfill.write(light_field, name)
        case "scenes" | "my-scenes" | "held-out" | "30Scenes":
            viewfill.write(light_field, Path(name, "Cars"))
        case "photos" | "my-photos" | "results" | "Set5" | "Set14" | "DIV2K_train_HR":
            repeat_count = 8 if words[:1] in (["pack"], ["train"]) else 3
            viewfill.write(np.tile(IMAGE, (repeat_count, repeat_count, 1)), Path(name, "baby.png"))
        case "photo.jpg" | "photo.png":
            viewfill.write(IMAGE, name)
        case "sticker.gif":
            pair[0].save(name, save_all=True, append_images=pair[1:], duration=100)
        case "lenslets.png":
            viewfill.write(LightField(light_field.views[:5, :5]), name, layout="lenslet")
        case "cars_eslf.png":
            viewfill.write(np.zeros((14 * 8, 14 * 8, 4), np.uint16), name)
        case "scan.tif":
            viewfill.write(np.hstack(light_field.views[0, ::2]), name)
        case "left.jpg" | "right.jpg":
            pair[name == "right.jpg"].save(name)
        case "stereo.mpo":
            pair[0].save(name, save_all=True, append_images=pair[1:])
        case "runs/mine" | "runs/mine-sr":
            shutil.copytree(
                PRETRAINED_DIRECTORY / ("fast" if "--scale" in words else "prexnet"), name
            )


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_docs_command_writes_its_output(cli, tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    flag = next((word for word in ("--out", "--report") if word in words), None)
    output = words[words.index(flag) + 1] if flag else None
    arguments = list(takewhile(lambda word: not word.startswith("--"), words))
    output = output if words[0] in ("train", "score", "evaluate") else arguments[-1]
    for word in set(words) - {output}:
        create_fixture(word, words)
    inputs = set(Path().rglob("*"))
    run = cli(*words, *["--steps", 1] * (words[0] == "train"))
    assert run.code == 0, run.err
    if output:  # a quilt's name gains a suffix
        created = {path.as_posix() for path in set(Path().rglob("*")) - inputs}
        stem, suffix = re.escape(str(Path(output).with_suffix(""))), Path(output).suffix
        assert any(re.fullmatch(f"{stem}(_qs.*)?{suffix}", path) for path in created)
    else:
        assert run.out


@pytest.mark.parametrize("code", find_code_blocks("python"), ids=lambda code: code.splitlines()[-1])
def test_docs_python_example_gives_its_results(tmp_path, monkeypatch, code):
    monkeypatch.chdir(tmp_path)
    for name in "corners/", "30Scenes/", "photo.jpg":
        create_fixture(name, [])
    corner_mean = torch.nn.Conv2d(4, 49, 1, bias=False)
    torch.nn.init.constant_(corner_mean.weight, 0.25)
    predefined = {
        "viewfill": viewfill,
        "corners": LightField(get_corners(LIGHT_FIELD.views)),
        "module": corner_mean,
        **dict.fromkeys(["dense", "ground_truth"], LIGHT_FIELD),
        **dict.fromkeys(["image", "original", "large"], IMAGE),
    }
    names = dict(predefined)
    exec(code, names)
    for name, value in names.items():
        if isinstance(value, LightField) and value is not predefined.get(name):
            assert value.views.size > predefined["corners"].views.size
            assert value.views.std() == pytest.approx(LIGHT_FIELD.views.std(), rel=0.2)
    for output in re.findall(r'(?:write\(.*, |report=)"([^"]+)"', code):
        assert Path(output).exists()


@pytest.mark.parametrize("text", find_code_blocks("toml"))
def test_docs_recipe_loads(tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    create_fixture("mine:Net", [])
    (tmp_path / "mine.toml").write_text(text)
    assert load_recipe(tmp_path / "mine.toml").network["name"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_docs_link_resolves_to_page_and_heading(page):
    for link, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
    ):
        target = page.parent / link if link else page
        assert target.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
