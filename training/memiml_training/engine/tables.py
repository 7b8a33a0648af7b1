"""Figures as Markdown tables, which read well in a terminal too."""

from collections.abc import Mapping

Table = Mapping[str, Mapping[str, float | str]]


def markdown_table(corner: str, rows: Table) -> str:
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    cells = [[corner, *columns]]
    cells += [[name, *(_cell(row.get(column, "")) for column in columns)] for name, row in rows.items()]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells)


def _cell(value: float | str) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
