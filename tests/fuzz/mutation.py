"""Mutations of bytes, text and JSON or TOML values, and the test case that they produce."""

import copy
import json
import re
from dataclasses import dataclass, field
from random import Random

MAX_TEXT_LENGTH = 20_000
INTEGERS = [0, 1, 2, 3, 4, 6, 8, 16, 127, 255, 256, 20_000, 65_535, 65_536, 2**31 - 1, 2**32 - 1]
TOKENS = [
    *["-1", "0", "00", "1.5", "1e9", "nan", "9" * 20, "9" * 200, "²", "٣", "İ", "ß", "\udcff"],
    *["_", "-", ".", " ", "\n", "#", "x", '"', "[", "{", "%s", "{0}", "*", "\\"],
    *map(str, INTEGERS),
]
VALUES = [
    *[None, True, False, -1, -0.5, 0.5, 2.0, 1e-320, 1e308, float("inf"), float("nan"), 10**30],
    *["", "x", "..", "\0", "a" * 300, "\udcff", "soap", "densify", "upscale", "guided", "slim"],
    *[[], [0], [1], [2, 2], [2.5], [99], [-1], [[2]], ["x"], [None], [{}], {}, {"name": []}],
    *INTEGERS,
]


@dataclass
class Case:
    """The contents of a directory by relative path, and keywords for the target's function."""

    files: dict[str, bytes]
    options: dict[str, object] = field(default_factory=dict)


def choose_mutation_count(rng: Random) -> int:
    """Sometimes 0, so that even a short run has valid cases that reach past the parser."""
    return rng.choice([0, 1, 1, 1, 1, 2, 2, 4])


def mutate_bytes(rng: Random, data: bytes) -> bytes:
    """Replace a byte or an integer, or delete, repeat, insert or truncate a span."""
    start = rng.randint(0, len(data))
    end = start + rng.choice([1, 2, 4, 16])
    size = rng.choice([1, 2, 4])
    integer = (rng.choice(INTEGERS) % 256**size).to_bytes(size, rng.choice(["big", "little"]))
    return data[:start] + rng.choice(
        [
            rng.randbytes(1) + data[start + 1 :],
            integer + data[start + size :],
            integer + data[start + size :],
            data[end:],
            data[start:end] * rng.choice([2, 5000]) + data[end:],
            rng.randbytes(size) + data[start:],
            b"",
        ]
    )


def mutate_text(rng: Random, text: str) -> str:
    """Replace, extend, delete or repeat one number, word or other character."""
    tokens = re.findall(r"\d+|[a-zA-Z]+|.", text, re.DOTALL) or [""]
    index = rng.randrange(len(tokens))
    old, new = tokens[index], rng.choice(TOKENS)
    tokens[index] = rng.choice([new, new, old + new, "", old * rng.choice([2, 5000]), old.upper()])
    return "".join(tokens)[:MAX_TEXT_LENGTH]


def list_entries(tree: object) -> list[tuple[dict | list, object]]:
    """Return (container, key or index) for every value in nested dicts and lists."""
    if not isinstance(tree, dict | list):
        return []
    keys = list(tree) if isinstance(tree, dict) else range(len(tree))
    return [entry for key in keys for entry in [(tree, key), *list_entries(tree[key])]]


def mutate_tree(rng: Random, tree: dict, donor: dict) -> None:
    """Delete or replace one value of `tree` in place, or add a key from a table of `donor`."""
    container, key = rng.choice(list_entries(tree) or [(tree, "format")])
    operation = rng.random()
    if operation < 0.15 and tree:
        del container[key]
        return
    if operation < 0.35:
        table = rng.choice([name for name, value in donor.items() if isinstance(value, dict)])
        if isinstance(tree.get(table), dict) and donor[table]:
            container, key = tree[table], rng.choice(list(donor[table]))
    container[key] = copy.deepcopy(rng.choice(VALUES))


def format_toml(value: object) -> str:
    """Format an inline TOML value. TOML has no null, so None becomes a date."""
    match value:
        case None:
            return "2000-01-01"
        case dict():
            return "{" + ", ".join(f"{k} = {format_toml(v)}" for k, v in value.items()) + "}"
        case list():
            return "[" + ", ".join(map(format_toml, value)) + "]"
        case float():
            return repr(value)
    return json.dumps(value)


def encode_text(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
