"""Parsing and validating a model's `card.json`, without PyTorch. docs/models.md lists the keys."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from viewfill.core.channel_layout import MULTIVIEW_LAYOUT
from viewfill.core.errors import InputError
from viewfill.models.schema import build_from_table, check_choice, check_values

CARD_FORMAT = 1
MAX_SCALE = 16
MAX_STRIDE = 16

_CARD_TYPES = {
    "task": Literal["densify", "upscale"],
    "parameters": int,
    "recipe": dict,
    "traits": dict,
    "training": list[dict],
    "scores": dict,
}
_STAGE_TYPES = {
    "steps": int,
    "minutes": float,
    "core_hours": float,
    "device": str,
    "seed": int,
    "data": list[str],
    "terms": str,
}
RECIPE_TYPES = {
    "format": int,
    "extends": str,
    "description": str,
    "network": dict,
    "data": dict,
    "train": dict,
    "inference": dict,
}
_SPEC_RANGES = {
    "multiple": (1, MAX_STRIDE),
    "overlap": (0, 1024),
    "values_per_pixel": (1, 10**8),
    "mean_window": (1, 255),
    "rows": (1, 64),
    "scales": (2, MAX_SCALE),
    "colours": (1, 3),
    "clues": (0, 1024),
}
INFERENCE_RANGES = {"passes": (1, 8), "reach": (0, 1000)}


@dataclass(frozen=True)
class InferenceSpec:
    """A card's `traits`: the constraints on calling the network's graphs.

    Attributes:
        multiple: Height and width must be multiples of this.
        overlap: Context that a tile requires at each edge, in px.
        values_per_pixel: Peak number of activations per input pixel.
        mean_window: If set, the graph maps the input minus its mean over a window of this size to
            a residual over interpolation. The subtraction and the sum then stay in float32.
        rows: If set, each graph NAME has a Winograd variant, NAME-rows, that is faster in float32
            and requires the height to be a multiple of this.
        scales: The scale of each output head of an upscaler.
        colours: Image channels: 1 for luma, 3 for RGB.
        clues: Guidance channels, computed from neighboring views, that follow the image.
        chooses: The graph `choose` fuses the output of `body` with warped corner views.
        pooled: The graph NAME-pooled computes routing weights that all tiles of an image share.
        heads: The SweepNet graphs that each synthesize a view from the output of `geometry`.
        int8: The weights include the activation ranges with which the graphs can run in int8.
    """

    multiple: int = 1
    overlap: int = 0
    values_per_pixel: int = 0
    mean_window: int | None = None
    rows: int | None = None
    scales: list[int] = field(default_factory=list)
    colours: int = 1
    clues: int = 0
    chooses: bool = False
    pooled: bool = False
    heads: list[str] = field(default_factory=list)
    int8: bool = False


@dataclass(frozen=True)
class InferenceSettings:
    """A recipe's `[inference]` table: how the trained network is applied.

    Attributes:
        passes: Self-ensemble size, from 1 to 8: flipped inputs whose outputs are averaged.
        reach: The maximum disparity that a densifier was trained on, in px per view. Views are
            sheared into that range, and `flow` is the fallback for pixels outside it.
        head: The entry of a SweepNet's `heads` that synthesizes the views; by default the last.
    """

    passes: int = 1
    reach: float | None = None
    head: str | None = None

    def __post_init__(self) -> None:
        if self.passes not in range(1, 9):
            raise InputError(f"passes must be from 1 to 8, not {self.passes}")


def get_implied_spec(network: dict[str, Any]) -> dict[str, Any]:
    """Return the `task` and the `InferenceSpec` fields that a recipe's `[network]` determines.

    With any other value the graphs would be called incorrectly. This mirrors
    `Network.get_inference_spec`, which requires PyTorch. The result is empty for an unknown name.
    """
    if (name := network.get("name")) == "sweepnet":
        heads = network.get("heads", ["micro", "tiny"])
        return {"task": "densify", "multiple": 2, "scales": [], "heads": heads}
    if name == "restoration":
        return {"task": "upscale", "multiple": 4, "mean_window": 9, "colours": 3, "clues": 0}
    if name in ("prexnet", "guided"):
        is_guided = name == "guided"
        return {
            "task": "densify",
            "multiple": 2 if is_guided else network.get("stride", 1),
            "mean_window": 5 if is_guided or network.get("skip") else None,
            "scales": [],
            "clues": 0,
            "chooses": is_guided,
        }
    if name in ("afbnet", "fsrcnn", "slim", "bounded", "multiview"):
        is_slim = name in ("slim", "bounded", "multiview")
        return {
            "task": "upscale",
            "multiple": 1,
            "mean_window": 5 if is_slim or network.get("lean") else None,
            "colours": 1 if is_slim else network.get("colours", 3),
            "clues": MULTIVIEW_LAYOUT.channel_count if name == "multiview" else 0,
            "int8": name == "bounded" or (name == "slim" and network.get("int8", False)),
            "pooled": name == "afbnet" and all([network.get("dynamic", True), network.get("m", 4)]),
        }
    return {}


def _require_keys(table_name: str, table: dict[str, Any], *keys: str) -> None:
    for key in keys:
        if key not in table:
            raise ValueError(f"{table_name} has no key '{key}'")


def _parse_spec(card: dict[str, Any]) -> InferenceSpec:
    _require_keys("[traits]", card["traits"], "overlap", "values_per_pixel")
    spec = build_from_table("traits", InferenceSpec, card["traits"], _SPEC_RANGES)
    network, values = card["recipe"]["network"], vars(spec) | {"task": card["task"]}
    for key, expected in get_implied_spec(network).items():
        if values[key] != expected:
            expected, actual = json.dumps(expected), json.dumps(values[key])
            raise ValueError(f"{key} must be {expected} for the recipe's [network], not {actual}")
    if card["task"] == "upscale":
        scales = network.get("scales", spec.scales)
        if not spec.scales or not isinstance(scales, list):
            raise ValueError("scales must list at least one scale")
        if any(scale not in scales for scale in spec.scales):
            raise ValueError(f"scales {spec.scales} must be among the [network] scales {scales}")
    return replace(spec, scales=sorted(spec.scales))


def read_card(path: Path) -> tuple[dict[str, Any], InferenceSpec, InferenceSettings]:
    """Return the card at `path` and its parsed tables. InputError names the invalid key."""
    try:
        card = json.loads(path.read_bytes())
        if not isinstance(card, dict):
            raise ValueError("expected a JSON object")
        _require_keys("the card", card, "format")
        check_values(card, {"format": int}, {})
        if card["format"] != CARD_FORMAT:
            raise InputError(
                f"{path.parent} is a model of format {card['format']}; "
                f"this viewfill reads format {CARD_FORMAT}"
            )
        _require_keys("the card", card, "task", "parameters", "recipe", "traits")
        check_values(card, _CARD_TYPES, {})
        for stage in card.get("training", []):
            check_values(stage, _STAGE_TYPES, {})
        _require_keys("the recipe", recipe := card["recipe"], "network")
        check_values(recipe, RECIPE_TYPES, {})
        check_values(recipe["network"], {"name": str}, {})
        table = recipe.get("inference", {})
        inference = build_from_table("inference", InferenceSettings, table, INFERENCE_RANGES)
        spec = _parse_spec(card)
        if inference.head is not None:
            check_choice("[inference] head", inference.head, spec.heads)
        return card, spec, inference
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is invalid: {error}") from None
