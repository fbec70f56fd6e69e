"""Building a network from the `[network]` table of a recipe or a card, with validation."""

from typing import Any

import torch

from viewfill.models.card import MAX_SCALE, MAX_STRIDE
from viewfill.models.schema import build_from_table, check_choice
from viewfill.nn.base import Network
from viewfill.nn.registry import NETWORKS

MAX_PARAMETERS = 10**9
_MAX_LIST_LENGTH = 32
_WIDTH_KEYS = "d", "s", "width", "up_width", "widths", "stem_widths", "chooser_width", "filters"
_RANGES = dict.fromkeys(_WIDTH_KEYS, (1, 2048)) | {
    "depths": (0, 64),
    "gates": (0, 8192),
    "groups": (1, 64),
    "kernel_sizes": (1, 9),
    "m": (0, 256),
    "scales": (2, MAX_SCALE),
    "stride": (1, MAX_STRIDE),
}


def build_validated_network(table: dict[str, Any]) -> Network:
    """Build the untrained network of `table`. ValueError names the invalid key."""
    options = dict(table)
    check_choice("[network] name", name := options.pop("name", ""), NETWORKS)
    for key, value in options.items():
        if isinstance(value, list) and len(value) > _MAX_LIST_LENGTH:
            raise ValueError(f"[network]: {key!r} has more than {_MAX_LIST_LENGTH} items")
    return build_from_table("network", NETWORKS[name], options, _RANGES)


def build_meta_network(table: dict[str, Any]) -> Network:
    """Validate `table` and its parameter count without allocating any weight."""
    with torch.device("meta"):
        network = build_validated_network(table)
    if (count := sum(parameter.numel() for parameter in network.parameters())) > MAX_PARAMETERS:
        raise ValueError(f"[network] has {count:,} parameters; the limit is {MAX_PARAMETERS:,}")
    return network
