"""Tables in the docs. Each lies between `<!-- table NAME -->` and `<!-- end -->`."""

import re
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]

type Cells = dict[str, dict[str, str]]  # by the first cell of a row, then by column


def format_row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _find_tables(name: str) -> Iterator[tuple[Path, re.Match[str], Cells]]:
    """Each page that holds the table `name`, the table's match in its text, and its cells."""
    pattern = re.compile(rf"(<!-- table {name} -->\n)(.*?)(<!-- end -->)", re.DOTALL)
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        if match := pattern.search(page.read_text(encoding="utf-8")):
            rows = [line[2:-2].split(" | ") for line in match[2].splitlines() if line[:2] == "| "]
            yield page, match, {row[0]: dict(zip(rows[0], row, strict=True)) for row in rows[1:]}


def read_row(name: str, row_name: str) -> dict[str, str]:
    """The published cells of a row of the table `name`, by column; empty for a new row."""
    return next((cells.get(row_name, {}) for _, _, cells in _find_tables(name)), {})


def publish_table(
    name: str, header: list[str], rows: list[list[str | None]], note: str = ""
) -> None:
    """Print a table and merge it into the table `name`. A missing row or a None cell is kept."""
    print(*(format_row([cell or "" for cell in row]) for row in [header, *rows]), note, sep="\n")
    for page, match, cells in _find_tables(name):
        for row in rows:
            new_cells = zip(header, row, strict=True)
            cells.setdefault(row[0], {}).update(pair for pair in new_cells if pair[1] is not None)
        lines = [format_row(header), "|---" * len(header) + "|"]
        lines += [format_row([row.get(column, "") for column in header]) for row in cells.values()]
        table, text = "\n".join([*lines, *(["", note] if note else []), ""]), match.string
        page.write_text(text[: match.end(1)] + table + text[match.start(3) :], encoding="utf-8")


def describe_machine(core_count: int | None = None) -> str:
    """A sentence that names the CPU of a timing."""
    from cv2 import getNumThreads

    from viewfill.backends.openvino_session import get_cpu_name, has_native_bfloat16

    preposition = "with" if has_native_bfloat16() else "without"
    core_count = core_count or getNumThreads()
    cores = "one core" if core_count == 1 else f"{core_count} cores"
    return f"Measured on {cores} of {get_cpu_name()}, {preposition} bfloat16."
