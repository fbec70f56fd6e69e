"""Runs, cards, recipes and a pack written by viewfill 0.1.0 (tools/record_released_runs.py).

Except to replay batches, these tests use only documented names.
"""

import csv
import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from reference_outputs import FIXTURES, assert_matches_reference
from viewfill.training.loader import BatchLoader

RECIPES = FIXTURES / "recipes"
# Other instruction sets give up to 0.06; a resume without the optimizer state gives 0.18 to 2.6.
MAX_RELATIVE_UPDATE_ERROR = 0.15


@pytest.fixture(params=sorted(path.stem for path in RECIPES.glob("*.toml")))
def archive(request, tmp_path):
    """A directory with one recipe's `unfinished` and `finished` runs, next to `data`."""
    for name in "data", request.param:
        shutil.unpack_archive(FIXTURES / "runs" / f"{name}.tar.xz", tmp_path)
    return tmp_path / request.param


@pytest.fixture
def reuse_released_graphs(archive, monkeypatch):
    """Exporting the graphs again at the end of each resumed run would take minutes in all."""

    def read_graph(table, name):
        return (archive / "finished" / f"graph-{name}.onnx").read_bytes()

    monkeypatch.setattr("viewfill.training.run.get_serialized_graph", read_graph)


def resume_run(cli, archive, run_name, *options):
    for source in json.loads((archive / "sources.json").read_bytes()):
        options += "--data", archive.parent / "data" / source
    options += "--device", "cpu", "--exact", "--seed", 3
    result = cli("train", RECIPES / f"{archive.name}.toml", "--out", archive / run_name, *options)
    assert result.code == 0, result.err


def load_weight_vector(run):
    weights = load_file(run / "model.safetensors")
    return np.concatenate([weights[key].ravel() for key in sorted(weights)])


def read_log_column(run, column):
    with (run / "log.csv").open() as file:
        return [float(row[column]) for row in csv.DictReader(file)]


def test_released_run_finished_matches_reference(archive):
    assert_matches_reference(archive / "finished", archive / "finished.npz")


@pytest.mark.parametrize("archive", ["guided", "afbnet-paper", "multiview"], indirect=True)
def test_released_run_without_graphs_matches_reference(archive):
    assert_matches_reference(archive / "unfinished", archive / "unfinished.npz")


@pytest.mark.usefixtures("reuse_released_graphs")
def test_released_run_resumed_on_released_batches_reaches_released_weights(
    cli, archive, monkeypatch
):
    recorded = dict(np.load(FIXTURES / "runs" / f"{archive.name}-batches.npz"))
    get_batch = BatchLoader.get_batch

    def replay_batch(loader, step):
        batch = get_batch(loader, step)
        arrays = [recorded[f"{step}/{index}"] for index in range(len(batch))]
        assert [x.shape for x in batch] == [x.shape for x in arrays]
        return [torch.tensor(array, dtype=x.dtype) for array, x in zip(arrays, batch, strict=True)]

    monkeypatch.setattr(BatchLoader, "get_batch", replay_batch)
    run, finished = archive / "unfinished", archive / "finished"
    initial, expected = load_weight_vector(run), load_weight_vector(finished)
    resume_run(cli, archive, "unfinished")
    error = np.linalg.norm(load_weight_vector(run) - expected) / np.linalg.norm(expected - initial)
    assert error < MAX_RELATIVE_UPDATE_ERROR
    assert read_log_column(run, "step") == [0, 5, 9]
    assert read_log_column(run, "psnr")[:2] == read_log_column(finished, "psnr")[:2]


@pytest.mark.parametrize("archive", ["fsrcnn"], indirect=True)
def test_released_run_with_more_steps_is_extended(cli, archive):
    resume_run(cli, archive, "finished", "--steps", 11)
    assert read_log_column(archive / "finished", "step") == [0, 5, 9, 11]
    card = json.loads(cli("models", archive / "finished").out)
    assert [stage["steps"] for stage in card["training"]] == [100, 11]


def test_released_card_printed_keeps_documented_keys(cli, archive):
    stored = json.loads((archive / "finished" / "card.json").read_bytes())
    printed = json.loads(cli("models", archive / "finished").out)
    for key in "task", "parameters", "recipe", "training":
        assert printed[key] == stored[key]
