"""What reading finds out about a file is there for a form to show, also when reading fails."""

import io
import zipfile

import pytest
from openpyxl import Workbook

from memiml_app.files.examples import read_examples
from memiml_app.files.options import ReadOptions
from memiml_app.files.sources import Source
from memiml_core.tables.remarks import UnclearError


def source(name, content):
    return Source(name, lambda: io.BytesIO(content))


def test_a_tables_encoding_header_and_columns():
    table = source("a.csv", "n;Sentiment;Review\n1;good;Très bien.\n2;bad;Cassé.\n".encode("cp1252"))
    read_examples(table, ReadOptions(encoding="cp1252"))
    found = table.findings
    assert (found.encoding, found.header, found.has_header) == ("cp1252", ["n", "Sentiment", "Review"], True)
    assert found.columns == {"text_column": 2, "label_column": 1}
    assert found.first_rows == [["1", "good", "Très bien."], ["2", "bad", "Cassé."]]


def test_the_sheets_of_a_workbook_that_needs_one_chosen():
    book, file = Workbook(), io.BytesIO()
    for sheet in (book.active, book.create_sheet("May")):
        sheet.append(["text", "label"])
    book.save(file)
    with pytest.raises(UnclearError):
        read_examples(workbook := source("a.xlsx", file.getvalue()), ReadOptions())
    assert workbook.findings.sheets == ["Sheet", "May"]


def test_the_speakers_of_a_zipped_log_with_no_voice_chosen():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("log.csv", "speaker,message\nAnn,Hello there\nBob,Good morning\n")
    with pytest.raises(UnclearError):
        read_examples(log := source("a.zip", file.getvalue()), ReadOptions())
    assert [(said.speaker, said.text) for said in log.findings.said] == [
        ("Ann", "Hello there"),
        ("Bob", "Good morning"),
    ]
