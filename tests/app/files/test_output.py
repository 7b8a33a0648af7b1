"""A labelled file is the user's file, with columns added."""

import csv
import io
import json
import re
from datetime import datetime
from zipfile import ZipFile

import openpyxl
import pyarrow.parquet
import pytest
import xlwt
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import Font
from openpyxl.worksheet.table import Table
from python_calamine import CalamineWorkbook

from memiml_app.files import writing
from memiml_app.files.formulas import inert, restored
from memiml_app.files.labelling import Destinations, FileToLabel
from memiml_app.files.options import ReadOptions
from memiml_app.files.sources import Source
from memiml_core import InvalidInputError
from memiml_core.types.predictions import LabelPrediction
from support.files import ods, pairs, read, separated, zipped


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "user_cache_path", lambda name: tmp_path / "cache")
    return tmp_path


def label(source, output, answer="good", scores=(), how=None, **options):
    """Gives every text the same answer."""
    fields = {"confidence": 0.987, "familiarity": 1, "abstain": False, "truncated": False}
    prediction = LabelPrediction(label=answer, scores={answer: 0.987, "bad": 0.013}, **fields)
    (destinations := Destinations(output := source.with_name(output), **options)).check(source)
    file = FileToLabel(Source.at(source), ReadOptions(**how or {}))
    file.write(
        ((row, prediction if text else None) for row, text in file.texts()), "classification", destinations, scores
    )
    return output


def saved(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def parts(path):
    with ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture
def survey(folder):
    book = openpyxl.Workbook()
    book.active["A1"] = "Read me"
    sheet = book.create_sheet("Orders")
    for row in (
        ["Survey"],
        ["id", "postcode", "day", "review", "double"],
        ["1234567890123456789", 2134, datetime(2024, 3, 1), "Lovely_xFFFF_", "=B3*2"],
        [],
        ["7", 99, None, None, "=B5*2"],
        ["8", 5, None, "Broke", None, "=1+1"],
    ):
        sheet.append(row)
    sheet["B3"].number_format, sheet["D3"].hyperlink = "00000", "https://shop.example"
    sheet["E2"].font = sheet["H3"].font = sheet["Z3"].font = Font(bold=True)
    sheet.freeze_panes, sheet.auto_filter.ref, sheet.column_dimensions["C"].width = "A3", "A2:F6", 21
    (chart := BarChart()).add_data(Reference(sheet, 2, 3, 2, 6))
    sheet.add_chart(chart)
    book.save(path := folder / "survey.xlsx")
    stored = {n: re.sub(rb"(B3\*2</f>)<v ?(/>|></v>)", rb"\1<v>4268</v>", part) for n, part in parts(path).items()}
    return saved(path, zipped(stored))


def test_a_workbook_comes_back_whole(survey):
    output = label(survey, "out.xlsx", "=1+1\uffff <&>")
    old, new = parts(survey), parts(output)
    assert {name for name in old if old[name] != new[name]} == {"xl/worksheets/sheet2.xml", "xl/workbook.xml"}
    before, after = (openpyxl.load_workbook(path)["Orders"] for path in (survey, output))
    for cell in (cell for row in before["A1:F6"] for cell in row):
        twin = after[cell.coordinate]
        assert (twin.value, twin.number_format, twin.hyperlink) == (cell.value, cell.number_format, cell.hyperlink)
    assert [[cell.value for cell in row] for row in after["G2:I6"]] == [
        ["label", "confidence", "abstain"],
        *([*(["=1+1_xFFFF_ <&>", 0.987, False] if has_text else [None] * 3)] for has_text in (1, 0, 0, 1)),
    ]
    assert (after["G3"].data_type, after["Z3"].font.b) == ("s", True)
    assert (after.freeze_panes, after.auto_filter.ref, after.column_dimensions["C"].width) == ("A3", "A2:I6", 21)
    assert b"$A$2:$I$6" in new["xl/workbook.xml"]
    assert openpyxl.load_workbook(output, data_only=True)["Orders"]["E3"].value == 4268


def test_an_ods_postcode_keeps_its_zero_in_another_format(folder):
    text = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'.format
    number = '<table:table-cell office:value-type="float" office:value="{}"><text:p>{}</text:p></table:table-cell>'
    row = '<table:table-row table:number-rows-repeated="{}">{}</table:table-row>'.format
    rows = row(1, text("text") + text("postcode")) + row(2, text("Late") + number.format(2134, "02134"))
    source = saved(folder / "in.ods", ods(rows + row(1, text("Fine") + number.format(90210, "90210"))))
    lines = label(source, "out.csv", "ok").read_text(encoding="utf-8-sig").splitlines()
    assert [line.split(",")[1] for line in lines] == ["postcode", "02134", "02134", "90210"]


def test_an_ods_workbook_comes_back_whole(folder):
    def row(*cells, repeats=1):
        return f'<table:table-row table:number-rows-repeated="{repeats}">{"".join(cells)}</table:table-row>'

    text = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'.format
    formula = '<table:table-cell table:formula="of:=1>0" office:value-type="float" office:value="1"></table:table-cell>'
    blanks = '<table:table-cell table:style-name="far" table:number-columns-repeated="1000"/>'
    rows = row(text("text"), text("sum")), row(text("Same"), formula, blanks, repeats=2), row(blanks, repeats=3)
    source = saved(folder / "in.ods", ods("".join([*rows, row(text("Last")), row(blanks, repeats=10**6)])))
    output = label(source, "out.ods", answer := "=1+1  <&>\n b")
    answers = [answer, 0.987, False]
    sheet = CalamineWorkbook.from_path(output).get_sheet_by_index(0, load_merged_cells=False)
    assert sheet.to_python() == [
        ["text", "sum", "label", "confidence", "abstain"],
        *[["Same", 1, *answers]] * 2,
        *[[""] * 5] * 3,
        ["Last", "", *answers],
    ]
    old, new = parts(source), parts(output)
    assert [name for name in new if old[name] != new[name]] == ["content.xml"]
    content = new["content.xml"].decode()
    assert (content.count(formula), content.count("formula"), content.count('repeated="997"')) == (2, 2, 2)


def test_an_xls_workbook_keeps_its_sheets_and_formats_as_xlsx(folder):
    book = xlwt.Workbook()
    book.add_sheet("About").write(0, 0, "=not a formula")
    sheet = book.add_sheet("Orders")
    for column, (heading, value, format) in enumerate(
        [("zip", 2134, "00000"), ("day", datetime(2024, 3, 1), "dd.mm.yyyy"), ("review", "Lovely", "General")]
    ):
        sheet.write(0, column, heading, xlwt.easyxf("font: bold on"))
        sheet.write(1, column, value, xlwt.easyxf(num_format_str=format))
    sheet.col(1).width, sheet.panes_frozen, sheet.horz_split_pos = 21 * 256, True, 1
    book.save(folder / "in.xls")
    about, orders = openpyxl.load_workbook(label(folder / "in.xls", "out.xlsx"))
    assert (about["A1"].value, about["A1"].data_type) == ("=not a formula", "s")
    assert [cell.value for cell in orders[2]] == [2134, datetime(2024, 3, 1), "Lovely", "good", 0.987, False]
    assert [cell.number_format for cell in orders[2][:2]] == ["00000", "dd.mm.yyyy"]
    assert (orders["D1"].font.b, orders.freeze_panes, orders.column_dimensions["B"].width) == (True, "A2", 21)
    assert "02134,2024-03-01" in label(folder / "in.xls", "out.csv").read_text()


def test_an_excel_table_takes_in_the_new_columns_however_long_it_is(folder):
    book = openpyxl.Workbook()
    for row in (["no", "text"], *([n, f"text {n}"] for n in range(12_000))):
        book.active.append(row)
    book.active["B1"].font = Font(bold=True)
    book.active.add_table(Table(displayName="Texts", ref="A1:B12001"))
    book.save(folder / "in.xlsx")
    assert len(parts(folder / "in.xlsx")["xl/worksheets/sheet1.xml"]) > 2**20
    sheet = openpyxl.load_workbook(label(folder / "in.xlsx", "out.xlsx")).active
    assert (sheet.tables["Texts"].ref, sheet["C1"].font.b) == ("A1:E12001", True)
    assert sheet.tables["Texts"].column_names == ["no", "text", "label", "confidence", "abstain"]
    assert [cell.value for cell in sheet["C"][1:]] == ["good"] * 12_000


def test_values_survive_a_change_of_format(survey, folder):
    assert "1234567890123456789,02134,2024-03-01" in label(survey, "out.csv").read_text()
    record = {"id": 1234567890123456789, "zip": "02134", "text": "=a\uffff"}
    sheet = openpyxl.load_workbook(label(saved(folder / "a.jsonl", json.dumps(record)), "a.xlsx")).active
    assert [(c.value, c.data_type) for c in sheet[2][:3]] == [
        (v, "s") for v in (str(record["id"]), "02134", "=a_xFFFF_")
    ]
    label(survey, "again.xlsx", review=folder / "review.xlsx")
    assert openpyxl.load_workbook(folder / "review.xlsx").active.column_dimensions["C"].width > len(
        "2024-03-01 00:00:00"
    )


@pytest.mark.parametrize(
    ("name", "encoding", "before", "after"),
    [
        (
            "a.csv",
            "cp1252",
            "Umfrage\r\nPreis;Text\r\n1,50; Schöne Größe\r\n\r\n2,00;\r\n",
            "Umfrage\r\nPreis;Text;label;confidence;abstain\r\n1,50; Schöne Größe;good;0,987;False\r\n\r\n2,00;;;;\r\n",
        ),
        ("a.csv", "utf-8-sig", "no;text\n1;é\n", "no;text;label;confidence;abstain\n1;é;good;0,987;False\n"),
        ("a.csv", "utf-8", "chf;text\n1.5;é\n", "chf;text;label;confidence;abstain\n1.5;é;good;0.987;False\n"),
        ("a.csv", "utf-8", "no|text\n1|é\n", "no|text|label|confidence|abstain\n1|é|good|0.987|False\n"),
        ("a.txt", "utf-16", "x\ttext\n0,5\té\n", "x\ttext\tlabel\tconfidence\tabstain\n0,5\té\tgood\t0,987\tFalse\n"),
        ("a.txt", "utf-8", "It is fine, I think.\n", "It is fine, I think.\tgood\t0.987\tFalse\n"),
        ("a.csv", "utf-8", "text\nwell,well\n", 'text,label,confidence,abstain\n"well,well",good,0.987,False\n'),
    ],
)
def test_separated_text_keeps_its_style(folder, name, encoding, before, after):
    assert label(saved(folder / name, before.encode(encoding)), f"out-{name}").read_bytes() == after.encode(encoding)


def test_an_answer_that_the_encoding_lacks_makes_the_file_utf8(folder):
    source = saved(folder / "a.csv", "text\nSchöne Größe\n".encode("cp1252"))
    assert "Schöne Größe,👍".encode() in label(source, "out.csv", "👍").read_bytes()


def test_parquet_keeps_its_types_and_blank_rows(folder):
    columns = {"text": ["a", None, "b"], "at": pyarrow.array([1, None, 3], "timestamp[ns]"), "tags": [["x"], None, []]}
    pyarrow.parquet.write_table(table := pyarrow.table(columns), folder / "a.parquet")
    written = pyarrow.parquet.read_table(label(folder / "a.parquet", "out.parquet", scores=["bad"]))
    assert written.select(list(columns)) == table
    assert (written["label"].to_pylist(), written["score_bad"][0].as_py()) == (["good", None, "good"], 0.013)
    converted = pyarrow.parquet.read_table(label(saved(folder / "a.csv", "no,text\n01,a\n"), "b.parquet"))
    assert converted.to_pylist() == [{"no": "01", "text": "a", "label": "good", "confidence": 0.987, "abstain": False}]


@pytest.mark.parametrize("ending", ["csv", "xlsx", "jsonl"])
def test_the_review_keeps_the_other_columns_and_teaches_its_own_labels(folder, ending):
    source = saved(folder / "a.csv", "order,words,text,Label\n1041,Lovely,other,old\n")
    label(source, "out.csv", how={"text_column": "words"}, review=(review := folder / f"review.{ending}"))
    assert pairs(read(review.name, review.read_bytes())) == [("Lovely", "good")]
    found = read(review.name, review.read_bytes(), text_column="order", label_column="input_label")
    assert pairs(found) == [("1041", "old")]


def test_only_an_unedited_file_is_replaced(folder):
    source, review = saved(folder / "a.csv", "text\nLovely\n"), folder / "keep.csv"
    label(source, "out.csv", review=review)
    assert "better" in label(source, "out.csv", "better", review=review).read_text()
    saved(review, "text,label\nLovely,corrected\n")
    for output, options in (("out.csv", {"review": review}), ("keep.csv", {})):
        with pytest.raises(InvalidInputError, match="--overwrite"):
            label(source, output, **options)
    assert "corrected" in review.read_text()
    assert "corrected" not in label(source, "keep.csv", overwrite=True).read_text()


def test_an_edit_made_during_the_run_is_kept(folder):
    with pytest.raises(InvalidInputError, match="edited"), writing.replacing_unedited(folder / "a.csv", False):
        saved(folder / "a.csv", "mine")
    assert (folder / "a.csv").read_text() == "mine"


@given(
    st.lists(st.sampled_from([*',;\t\n "a', "=1+1", "+A1", "-2+3", "@SUM(A1)", "- cmd|x"]), max_size=6).map("".join),
    st.sampled_from(",;\t"),
)
def test_no_separator_uncovers_a_formula(text, separator):
    text = f"great;=1+1;{text}"
    line = separated([("1", inert(text, separator), "good")], separator)
    for guess in ",;\t":
        cells = [cell for row in csv.reader(io.StringIO(line, newline=""), delimiter=guess) for cell in row]
        assert not [cell for cell in cells if re.match(r"\s*(=|@S|- c)|\+A|-2", cell)]
    assert restored(inert(text, separator)) == text


@pytest.mark.parametrize("text", ["-5", "1,-2.5", "Thanks, @sam!", "Pros:\n- cheap\n- light", "a; - b", "x=1; y=2"])
def test_harmless_text_is_written_as_it_is(text):
    assert inert(text, "\t") == text
