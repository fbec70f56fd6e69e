"""Write an evaluation as HTML, JSON and CSV."""

import csv
import json
from pathlib import Path
from typing import Any

from viewfill.evaluation.report.figures import ComparisonFigure
from viewfill.evaluation.report.page import render_page
from viewfill.evaluation.results import Evaluation

HTML_FILENAME = "report.html"
REPORT_FILENAMES = (HTML_FILENAME, "report.json", "sets.csv", "scenes.csv")


def write_report(
    directory: Path, evaluation: Evaluation, figures: dict[str, dict[str, ComparisonFigure]]
) -> None:
    """Write `REPORT_FILENAMES` into an existing directory. `figures` is keyed by set and scene."""
    rows = evaluation.as_dict()
    html_path, json_path, sets_path, scenes_path = (directory / name for name in REPORT_FILENAMES)
    html_path.write_text(render_page(evaluation, figures), encoding="utf-8", errors="replace")
    json_path.write_text(json.dumps(rows, indent=1) + "\n")
    _write_csv(sets_path, rows["sets"])
    _write_csv(scenes_path, rows["scenes"])


def _write_csv(path: Path, rows: list[dict[str, Any]]) -> None:
    columns = [column for column in rows[0] if column != "view_psnr"]
    with path.open("w", newline="", encoding="utf-8", errors="replace") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows([_format_csv_value(row[column]) for column in columns] for row in rows)


def _format_csv_value(value: object) -> object:
    if isinstance(value, list):
        return "x".join(f"{part:g}" for part in value)
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return "'" + value  # prevents formula injection in spreadsheets
    return value
