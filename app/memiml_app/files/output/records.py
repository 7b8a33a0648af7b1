"""Writes JSON, JSON Lines and Parquet."""

import json
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import IO, Any

from memiml_app.files.output.cells import Added, distinct, flat
from memiml_app.files.tables import Table

_BATCH = 8_192


def write_json(file: IO[bytes], header: Sequence[str], rows: Iterable[Sequence[Any]], as_list: bool) -> None:
    names = distinct(header)
    file.write(b"[" * as_list)
    for number, row in enumerate(rows):
        line = json.dumps(dict(zip(names, row, strict=True)), ensure_ascii=False, default=str)
        file.write((f"{',' * bool(number)}\n{line}" if as_list else f"{line}\n").encode(errors="backslashreplace"))
    file.write(b"\n]\n" * as_list)


def write_parquet(file: IO[bytes], table: Table, added: Added) -> None:
    """A Parquet file keeps its columns' types. Those of any other input become text."""
    import pyarrow
    from pyarrow.parquet import ParquetFile, ParquetWriter

    kinds = {str: pyarrow.string(), float: pyarrow.float64(), bool: pyarrow.bool_()}
    fields = [pyarrow.field(name, kinds.get(kind, pyarrow.list_(kinds[str]))) for name, kind in added.types.items()]

    def write(schema: Any, batches: Iterable[tuple[list[Any], list[list[Any]]]]) -> None:
        schema = pyarrow.schema([*schema, *fields], schema.metadata)
        with ParquetWriter(file, schema) as writer:
            for columns, answers in batches:
                writer.write_batch(pyarrow.record_batch([*columns, *map(list, zip(*answers, strict=True))], schema))

    def kept(source: Any) -> Iterable[tuple[list[Any], list[list[Any]]]]:
        answered, start = next(added.rows, None), table.skip + 1
        for batch in source.iter_batches(_BATCH, use_threads=False):
            answers: list[list[Any]] = [[None] * len(fields)] * len(batch)
            while answered and answered.number < start + len(batch):
                answers[answered.number - start] = answered.cells
                answered = next(added.rows, None)
            start += len(batch)
            yield batch.columns, answers

    def as_strings() -> Iterable[tuple[list[Any], list[list[Any]]]]:
        while batch := list(islice(added.rows, _BATCH)):
            columns = zip(*(answered.row.cells for answered in batch), strict=True)
            texts = [[None if cell is None else str(flat(cell)) for cell in column] for column in columns]
            yield texts, [answered.cells for answered in batch]

    if table.source.ending == "parquet":
        with table.source.open() as opened:
            source = ParquetFile(opened, buffer_size=2**20, pre_buffer=False)
            write(source.schema_arrow, kept(source))
    else:
        write(pyarrow.schema([(name, kinds[str]) for name in distinct(table.header)]), as_strings())
