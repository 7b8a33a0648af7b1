"""Makes small files in memory, and reads them as an upload is read."""

import csv
import io
import json
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl
import pytest

from memiml_app.files.examples import read_examples
from memiml_app.files.options import ReadOptions
from memiml_app.files.sources import UPLOAD_LIMITS, Source
from memiml_core import InvalidInputError


def read(name, content, known=None, kind=None, **how):
    if not isinstance(content, str | bytes):
        content = json.dumps(content)
    data = content.encode() if isinstance(content, str) else content
    return read_examples(Source(name, lambda: io.BytesIO(data), UPLOAD_LIMITS), ReadOptions(**how), known, kind)


def refusal(name, content, **how):
    with pytest.raises(InvalidInputError) as caught:
        read(name, content, **how)
    assert str(caught.value).startswith(name)
    return str(caught.value)


def pairs(found):
    return [(example.text, *example.label_set) for example in found.examples]


def separated(rows, separator=","):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(rows)
    return text.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def turns(found):
    return [[(message.role[0], message.content) for message in example.messages] for example in found.examples]


def zipped(members):
    with ZipFile(file := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content if isinstance(content, str | bytes) else json.dumps(content))
    return file.getvalue()


def ods(rows):
    """`rows` is the XML of the one sheet's rows."""
    prefix, kind = "urn:oasis:names:tc:opendocument:xmlns", "application/vnd.oasis.opendocument.spreadsheet"
    spaces = " ".join(f'xmlns:{name}="{prefix}:{name}:1.0"' for name in ("office", "table", "text"))
    content = (
        f'<office:document-content {spaces}><office:body><office:spreadsheet><table:table table:name="Sheet1">{rows}'
        "</table:table></office:spreadsheet></office:body></office:document-content>"
    )
    manifest = f'<manifest:manifest xmlns:manifest="{prefix}:manifest:1.0"/>'
    return zipped({"mimetype": kind, "META-INF/manifest.xml": manifest, "content.xml": content})
