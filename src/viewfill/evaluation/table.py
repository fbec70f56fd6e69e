"""Tables of scores, as plain text for a terminal and as HTML for a notebook."""

from dataclasses import dataclass
from pathlib import Path

from viewfill.visualization.templating import render_template


@dataclass(frozen=True)
class Table:
    """The first `label_count` columns are left-aligned, and the others right-aligned."""

    title: str
    header: list[str]
    rows: list[list[str]]
    label_count: int = 1

    def format_text(self) -> str:
        widths = [max(map(len, column)) for column in zip(self.header, *self.rows, strict=True)]
        lines = (
            "  ".join(
                text.ljust(widths[index]) if index < self.label_count else text.rjust(widths[index])
                for index, text in enumerate(row)
            )
            for row in (self.header, *self.rows)
        )
        return "\n".join([self.title, *lines])

    def render_html(self) -> str:
        return render_template(Path(__file__).with_name("table.html"), table=self)
