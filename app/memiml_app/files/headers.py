"""Finds the table in a file: its separator or sheet, and its header if it has one."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import dropwhile, islice
from statistics import fmean
from typing import NamedTuple

from memiml_app.files.grids.base import HEADER_WITHIN, Grid
from memiml_app.files.options import ReadOptions
from memiml_app.files.sources import Source
from memiml_app.files.tables import Table
from memiml_core.tables.columns import LABEL, TEXT, Column, as_text, folded
from memiml_core.tables.remarks import UnclearError
from memiml_core.types.errors import InvalidInputError

_WIDEST, _SAMPLE, _LONGEST_TITLE = 16_384, 1_000, 3
_CHAT_HEADINGS = Column("", ("speaker|sender|author|prompt|completion|instruction|q",))
_NUMBER = re.compile(r"[+-]?\d[\d.,]*")
_UNSPACED_LETTER = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u4e00-\u9fff]")


class _Sample(NamedTuple):
    grid: Grid
    rows: list[list[str]]
    is_broken: bool = False


def find_table(source: Source, grids: Sequence[Grid], wanted: Sequence[Column], how: ReadOptions) -> Table:
    """The header is the first row that names one of the `wanted` columns. Without such a row, the cells decide."""
    findings = source.findings
    findings.sheets = names = [grid.sheet for grid in grids if grid.sheet]
    if how.sheet is not None:
        grids = [grid for grid in grids if grid.sheet and folded(grid.sheet) == folded(how.sheet)]
        if not grids:
            raise UnclearError(f"There is no sheet {how.sheet!r} among {names}.", "sheet", "Check {flag}.", names)
    tops = [_sample(grid, 1 if grid.has_fields else HEADER_WITHIN) for grid in grids]
    if not any(any(row) for top in tops for row in top.rows):
        raise InvalidInputError("It is empty.")
    found = [table for top in tops if how.header is not False and (table := _by_name(source, top, wanted))]
    if found:  # A title is one cell, so a wider row wins.
        widest = max(map(_width_rank, found))
        tables = [table for table in found if _width_rank(table) == widest]
        _check_one_sheet([table.grid for table in tables])
        table = min(tables, key=lambda table: table.skip)
    else:
        table = _by_content(source, [top.grid for top in tops if any(map(any, top.rows))], wanted[0], how)
    if table.grid.sheet:  # Notes may stand to the right of the last heading.
        width = max(len(row.cells) for row in table.grid.rows())
        table = replace(table, header=[*table.header, *[""] * width][:width])
    findings.sheet, findings.header = table.grid.sheet, table.header
    findings.has_header = None if table.grid.has_fields else bool(table.skip)
    findings.first_rows = next(top.rows for top in tops if top.grid is table.grid)[table.start :]
    return table


def _sample(grid: Grid, size: int) -> _Sample:
    """With the wrong separator, good quoting looks bad. With the right one, reading the table will say so again."""
    rows: list[list[str]] = []
    with suppress(*[InvalidInputError] if grid.separator and grid.separator != "\t" else []):
        for row in islice(grid.rows(), size):
            rows.append(list(map(as_text, row.cells[:_WIDEST])))
        return _Sample(grid, rows)
    return _Sample(grid, rows, is_broken=True)


def _width_rank(table: Table) -> int:
    return min(2, sum(map(bool, table.header)))


def _check_one_sheet(grids: Sequence[Grid]) -> None:
    if len(names := [grid.sheet for grid in grids if grid.sheet]) > 1:
        raise UnclearError(f"The sheets {names} each have a table.", "sheet", "Choose with {flag}.", names)


def _by_name(source: Source, top: _Sample, wanted: Sequence[Column]) -> Table | None:
    tables = [
        Table(source, top.grid, row, number)
        for number, row in enumerate(top.rows, start=1)
        if (found := [at for column in wanted if not _is_number(column) for at in column.find(row)])
        and (top.grid.has_fields or wanted[0].named or not _is_data(top.rows, number - 1, found[0]))
        and not _is_title(top, number - 1)
    ]
    return max(tables, key=_width_rank, default=None)


def _is_title(top: _Sample, at: int) -> bool:
    """Whether the row is a lone cell, such as "Reviews", above a wider table."""
    row, *below = top.rows[at:]
    widths = [sum(map(bool, other)) for other in below if any(other)]
    # Right under a heading, commas that were never quoted only look like a wider table.
    is_set_apart = not top.grid.separator or len(row) > 1 or (bool(below) and not any(below[0]))
    is_lone = bool(row[0]) and not any(row[1:])  # pandas leaves the first heading, its index's, empty.
    return is_lone and is_set_apart and len(widths) > 1 and min(widths[:-1]) > 1


def _is_number(column: Column) -> bool:
    return bool(column.named and re.fullmatch(r"\d{1,2}", column.named))


def _is_data(rows: Sequence[list[str]], at: int, column: int) -> bool:
    """Whether the cell is a label or a word such as "question" or "feedback", which only looks like a heading."""
    row = rows[at]
    if LABEL.find(row):
        return False
    recurs = any(other[column : column + 1] == [row[column]] and other != row for other in rows)
    above = [other for other in rows[:at] if any(other)]
    is_amid_rows = bool(above) and all(sum(map(bool, other)) == sum(map(bool, row)) > 1 for other in above)
    has_sentence = any(_is_sentence(cell) for cell in row)
    if len(above) > _LONGEST_TITLE and all(sum(map(bool, other)) <= 1 for other in rows):
        return True
    return (recurs and has_sentence) or (is_amid_rows and (recurs or has_sentence))


def _by_content(source: Source, grids: Sequence[Grid], text: Column, how: ReadOptions) -> Table:
    _check_one_sheet(grids)
    samples = [_sample(grid, _SAMPLE) for grid in grids]
    sample = next((sample for sample in samples if _is_even(sample)), None)
    is_one_column = sample is None and grids[0].separator is not None
    # Tabs seldom stand inside a text, so they leave a file of one column in one piece.
    grid, rows, _ = sample or next((sample for sample in samples if sample.grid.separator == "\t"), samples[0])
    width = 1 if is_one_column else _usual_width(rows) if grid.separator else max(map(len, rows))
    least = min(2, Counter(sum(map(bool, row)) for row in _without_comments(rows)).most_common(1)[0][0])
    first = 0 if grid.has_fields else next(n for n, row in enumerate(rows) if sum(map(bool, row)) >= least)
    top, *body = ([*row, *[""] * width][:width] for row in rows[first:] if any(row))
    has_header = grid.has_fields or (_is_header(top, body, text, how) if how.header is None else how.header)
    if has_header:
        table = Table(source, grid, top, first + 1)
        guess = text.find_by_last_word(top) or [n for n in _wordiest(body, width) if n not in LABEL.find(top)]
    else:
        table = Table(source, grid, [f"column {number + 1}" for number in range(width)], 0)
        guess = _wordiest([top, *body], width)
        if any(map(any, rows[:first])) and not _may_be_a_text(rows[first - 1], guess, grid):
            table = replace(table, title_rows=first, notes=[f"Left out what stands above row {first + 1}, as a title."])
    return replace(table, guessed_text_at=guess[0] if len(guess) == 1 else None)


def _may_be_a_text(row: list[str], texts_at: Sequence[int], grid: Grid) -> bool:
    """Whether a row of one cell, just above a table, may be the table's first, with its other cells empty."""
    return (len(row) > 1 or not grid.separator) and any(_is_sentence(row[at]) for at in texts_at if at < len(row))


def _usual_width(rows: Sequence[list[str]]) -> int:
    return Counter(map(len, _without_comments(rows))).most_common(1)[0][0]


def _without_comments(rows: Sequence[list[str]]) -> list[list[str]]:
    """The rows that are not blank, from the first that is no line such as "# Exported on Monday"."""
    filled = [row for row in rows if any(row)]
    return list(dropwhile(lambda row: row[0].startswith("# ") and not any(row[1:]), filled)) or filled


def _is_even(sample: _Sample) -> bool:
    """Whether the separator cuts nearly every row into the same several cells. A title may be shorter."""
    if not sample.grid.separator or not (rows := _without_comments(sample.rows)):
        return False
    width = _usual_width(rows)
    rows = rows[next(n for n, row in enumerate([*rows[:4], [""] * width]) if len(row) == width) :] or rows
    if width < 2 or sum(len(row) == width for row in rows) < 0.8 * len(rows) or (sample.is_broken and len(rows) < 5):
        return False
    # Commas in prose can be even too, but then no column is short enough to hold labels, numbers or names.
    is_prose = sample.grid.separator == "," and sample.grid.text and sample.grid.text.source.ending != "csv"
    return not is_prose or any(fmean(_words(row[n]) for row in rows if len(row) == width) <= 1.5 for n in range(width))


def _is_header(top: list[str], body: Sequence[list[str]], text: Column, how: ReadOptions) -> bool:
    named = (Column("", (), name) for name in (how.label_column, how.speaker_column, how.reply_column) if name)
    if any(column.find(top) for column in (LABEL, _CHAT_HEADINGS, *named) if not _is_number(column)):
        return True
    if (headings := list(filter(None, top))) == list(map(str, range(max(2, len(headings))))):  # As pandas numbers them.
        return True
    columns = [(top[n], [row[n] for row in body if row[n]]) for n in range(len(top))]
    numeric = [heading for heading, cells in columns if cells and all(map(_NUMBER.fullmatch, cells))]
    has_statement = any(map(_is_sentence, top)) and not any(cell.endswith("?") for cell in top)
    if not has_statement and any(heading and not _NUMBER.fullmatch(heading) for heading in numeric):
        return True
    if any(numeric) or any(heading.casefold() in map(str.casefold, cells) for heading, cells in columns):
        return False
    if text.named and not _is_number(text):  # The table will say that it has no such column, and which it has.
        return True
    if has_statement:
        return False
    is_terse = all(_words(heading) <= 3 for heading in top) and not any(map(_is_sentence, top))
    has_sentences = any(2 * sum(map(_is_sentence, cells)) > len(cells) for _, cells in columns)
    if is_terse and (has_sentences or TEXT.find_by_last_word(top) or LABEL.find_by_last_word(top)):
        return True
    if any(cell.endswith("?") and 2 * sum(c.endswith("?") for c in cells) >= len(cells) > 0 for cell, cells in columns):
        return False
    if how.unlabelled:  # One heading does no harm in a pile, and a note says that it may be one.
        return False
    cause = f"Its first row, {' | '.join(top)[:80]!r}, may be a header or an example."
    raise UnclearError(cause, "header", "Give --header or --no-header.")


def _wordiest(rows: Sequence[list[str]], width: int) -> list[int]:
    """The columns that may hold the texts: one, if its cells are clearly the longest."""
    lengths = {
        n: fmean(sum(map(str.isalpha, row[n])) * (1 + (_words(row[n]) > 1)) for row in rows)
        for n in range(width if rows else 0)
    }
    longest = max(lengths.values(), default=0)
    return [n for n, length in lengths.items() if 2 * length > longest]


def _words(cell: str) -> int:
    return len(cell.split()) + len(_UNSPACED_LETTER.findall(cell)) // 3


def _is_sentence(cell: str) -> bool:
    return _words(cell) >= 5 or (_words(cell) >= 2 and cell[-1] in ".!?。")
