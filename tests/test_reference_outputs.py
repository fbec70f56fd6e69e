"""Shipped models and baselines against their outputs recorded by tools/record_references.py."""

import json

import pytest

from reference_outputs import REFERENCES, assert_matches_reference

NAMES = sorted(path.stem for path in REFERENCES.glob("*.npz"))


@pytest.mark.parametrize("name", NAMES)
def test_model_on_sample_crop_matches_reference(name):
    assert_matches_reference(name, REFERENCES / f"{name}.npz")


def test_model_list_every_entry_has_reference(cli):
    listed = [card["name"] for card in json.loads(cli("models", "--json").out)]
    assert sorted(listed) == NAMES
