"""Figures as Markdown tables, which read well in a terminal too."""

from collections.abc import Mapping

from tabulate import tabulate

Table = Mapping[str, Mapping[str, float | str]]


def markdown_table(corner: str, rows: Table) -> str:
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    cells = [[name, *(_cell(row.get(column, "")) for column in columns)] for name, row in rows.items()]
    return tabulate(cells, [corner, *columns], "github", disable_numparse=True)


def _cell(value: float | str) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
