"""Tables for notebooks and pages."""

from collections.abc import Iterable
from html import escape


def html_table(rows: Iterable[Iterable[object]], heading: Iterable[str] = ()) -> str:
    """Every cell stays text. The classes keep a notebook from taking what is between two $ for a formula."""
    lines = [_row(heading, "th"), *(_row(row, "td") for row in rows)]
    return '<table class="tex2jax_ignore mathjax_ignore">' + "".join(lines) + "</table>"


def _row(cells: Iterable[object], tag: str) -> str:
    spelled = "".join(f'<{tag} style="text-align: left">{escape(str(cell))}</{tag}>' for cell in cells)
    return f"\n<tr>{spelled}</tr>" if spelled else ""
