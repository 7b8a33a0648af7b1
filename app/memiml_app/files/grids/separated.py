"""CSV and its relatives."""

import csv
from collections.abc import Iterator
from functools import cached_property

from memiml_app.files.formulas import restored
from memiml_app.files.grids.base import Grid, Row
from memiml_app.files.sources import TextFile
from memiml_core.types.errors import InvalidInputError

_SEPARATORS = ",;\t|"


def separated_grids(text: TextFile) -> list[Grid]:
    """One for each separator, the likeliest first."""
    csv.field_size_limit(2**24)
    likeliest = "," if text.source.ending == "csv" else "\t"
    separators = sorted(_SEPARATORS, key=lambda separator: separator != likeliest)
    return [Grid(_Separated(text, separator).rows, separator=separator, text=text) for separator in separators]


class _Separated:
    def __init__(self, text: TextFile, separator: str) -> None:
        self._text, self._separator = text, separator

    def rows(self) -> Iterator[Row]:
        reader = csv.reader(
            self._text.lines(),
            delimiter=self._separator,
            quoting=csv.QUOTE_MINIMAL if self._is_quoted else csv.QUOTE_NONE,
            skipinitialspace=self._is_quoted and self._is_padded,
            strict=True,
        )
        number = 0
        try:
            for number, cells in enumerate(reader, start=1):
                yield Row(f"row {number}", list(map(restored, cells)))
        except csv.Error as error:
            raise InvalidInputError(
                f"row {number + 1}: a quotation mark is not closed, or text follows a closing one ({error}). Put the "
                'whole cell in quotation marks, and double those inside it: "a ""good"" film".'
            ) from None

    @cached_property
    def _is_padded(self) -> bool:
        """Whether a space may stand before a quoted cell. Otherwise a cell keeps the spaces that it starts with."""
        return any(f'{self._separator} "' in line or line.startswith(' "') for line in self._text.lines())

    @cached_property
    def _is_quoted(self) -> bool:
        """Spreadsheets quote the cells of a TSV file, but most other programs write quotation marks as mere text.

        Such a file either breaks the rules of quoting, or seems to have a cell whose lines are all whole rows.
        """
        if self._separator != "\t":
            return True
        reader = csv.reader(self._text.lines(), delimiter="\t", skipinitialspace=self._is_padded, strict=True)
        try:
            for cells in reader:
                if any("\t" in cell and ("\n" in cell or "\r" in cell) for cell in cells):
                    lines = "\t".join(cells).replace("\r", "\n").split("\n")
                    if all(line.count("\t") == len(cells) - 1 > 0 for line in lines if line):
                        return False
        except csv.Error:
            return False
        return True
