"""Test cases for model cards and recipes, derived from the runs in tests/fixtures."""

import json
import re
import sys
import tarfile
import tomllib
from functools import cache
from pathlib import Path
from random import Random
from unittest.mock import patch

import numpy as np

import viewfill
from fuzz.mutation import (
    Case,
    choose_mutation_count,
    encode_text,
    format_toml,
    mutate_bytes,
    mutate_text,
    mutate_tree,
)
from reference_outputs import FIXTURES
from viewfill.cli.main import main

RECIPES = sorted((FIXTURES / "recipes").glob("*.toml"))


@cache
def read_archive(name: str, prefix: str = "") -> dict[str, bytes]:
    """Return the files under `prefix` in a fixture archive, by their path after it."""
    with tarfile.open(FIXTURES / "runs" / f"{name}.tar.xz") as archive:
        return {
            member.name.removeprefix(prefix): archive.extractfile(member).read()
            for member in archive
            if member.isfile() and member.name.startswith(prefix)
        }


def read_finished_run(recipe: Path) -> dict[str, bytes]:
    return read_archive(recipe.stem, f"{recipe.stem}/finished/")


def corrupt_syntax(rng: Random, text: str) -> bytes:
    """Encode `text`; one time in five, with a mutation that ignores its structure."""
    operation = rng.random()
    data = encode_text(mutate_text(rng, text) if operation < 0.1 else text)
    return mutate_bytes(rng, data) if operation > 0.9 else data


def run_command(*arguments: object) -> None:
    """Run the command line; exit status 2 raises InputError, and any other failure RuntimeError."""
    try:
        with patch.object(sys, "argv", ["viewfill", *map(str, arguments)]):
            main()
    except SystemExit as system_exit:
        if system_exit.code == 2:
            raise viewfill.InputError("exit status 2") from None
        if system_exit.code:
            raise RuntimeError(f"exit status {system_exit.code}") from system_exit.__context__


def generate_card_case(rng: Random) -> Case:
    files, donor_files = (read_finished_run(recipe) for recipe in rng.sample(RECIPES, 2))
    card, donor = json.loads(files["card.json"]), json.loads(donor_files["card.json"])
    options = {"task": card["task"]}
    for _ in range(choose_mutation_count(rng)):
        section = card.get(rng.choice(["traits", None]))
        if isinstance(section, dict) and section:  # the keys that control inference
            mutate_tree(rng, {"traits": section}, {"traits": donor["traits"]})
        else:
            mutate_tree(rng, card, donor)
    if rng.random() < 0.1:  # without graphs, the network is built from the card
        files = {name: data for name, data in files.items() if not name.endswith(".onnx")}
    return Case(files | {"card.json": corrupt_syntax(rng, json.dumps(card, indent=1))}, options)


def run_model(directory: Path, task: str) -> None:
    run_command("models", directory)
    corners = np.load(FIXTURES / "sample_crop.npy")[:, :, :24, :32]
    options = {"model": directory, "device": "cpu", "threads": 1}
    if task == "densify":
        viewfill.densify(viewfill.LightField(corners), grid=(3, 3), **options)
    else:
        viewfill.upscale(viewfill.LightField(corners), scale=2, **options)


def generate_recipe_case(rng: Random) -> Case:
    """Return a recipe with training data; without it, the run stops after building the network."""
    recipe, donor = (tomllib.loads(path.read_text()) for path in rng.sample(RECIPES, 2))
    files = {}
    for _ in range(choose_mutation_count(rng)):
        mutate_tree(rng, recipe, donor)
    documents = {"recipe.toml": recipe}
    if rng.random() < 0.3:
        parent = rng.choice(["base.toml"] * 4 + ["recipe.toml", "guided", "data", "absent.toml"])
        child = {"extends": parent, "train": {"steps": 2}, "data": {"batch": 1}}
        if rng.random() < 0.5:
            mutate_tree(rng, child, donor)
        documents = {"recipe.toml": child, "base.toml": recipe}
    for name, tables in documents.items():
        text = "".join(f"{key} = {format_toml(value)}\n" for key, value in tables.items())
        files[name] = corrupt_syntax(rng, text)
    # A valid recipe with e.g. batch = 65535 exceeds the memory cap, which is not a fault.
    has_large_number = any(re.search(rb"[ \[]\d{3}", text) for text in files.values())
    return Case(files | ({"data/.keep": b""} if has_large_number else read_archive("data")))


def train_recipe(directory: Path) -> None:
    paths = "--data", directory / "data", "--out", directory / "run"
    options = "--steps", 1, "--device", "cpu", "--threads", 1, "--exact", "--quiet"
    run_command("train", directory / "recipe.toml", *paths, *options)
