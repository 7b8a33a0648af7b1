"""Chooses a reader by the file's ending."""

from memiml_app.files.grids.base import Grid
from memiml_app.files.grids.records import JsonFile, parquet_grid, records_grid
from memiml_app.files.grids.separated import separated_grids
from memiml_app.files.grids.sheets import READERS, sheet_grids
from memiml_app.files.sources import TextFile
from memiml_core.types.errors import InvalidInputError

JSON_ENDINGS = ("json", "jsonl", "ndjson")
TEXT_ENDINGS = ("csv", "tsv", "txt", "tab", "train", "valid", "dev", "test")
TABLE_ENDINGS = (*TEXT_ENDINGS, *JSON_ENDINGS, *READERS, "parquet")


def grids_of(text: TextFile) -> list[Grid]:
    source = text.source
    if source.ending in READERS:
        return sheet_grids(source)
    if source.ending == "parquet":
        return [parquet_grid(source)]
    if source.ending in JSON_ENDINGS:
        return [records_grid(JsonFile(text).records, text)]
    if source.ending in TEXT_ENDINGS:
        return separated_grids(text)
    raise InvalidInputError(
        "A table's name must end in .csv, .tsv, .txt, .xlsx, .xls, .ods, .parquet, .json or .jsonl. Save it as one of "
        "those."
    )
