"""Files as people save them give the clean file's examples, or a message that names the cause."""

import io
import json

import pyarrow.parquet
import pytest
import xlwt
from hypothesis import given
from hypothesis import strategies as st

from support.files import ods, pairs, read, refusal, separated, workbook, zipped

ROWS = [("Très bon, merci", "good"), ('It said "no"; twice', "bad"), ("Fine\nreally", "good")]
CLEAN = 'text,label\n"Très bon, merci",good\n"It said ""no""; twice",bad\n"Fine\nreally",good\n'
RECORDS = [{"text": text, "label": label} for text, label in ROWS]


def xls(rows):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Sheet1")
    for number, row in enumerate(rows):
        for column, cell in enumerate(row):
            sheet.write(number, column, cell)
    book.save(file := io.BytesIO())
    return file.getvalue()


def ods_row(cells, attributes=""):
    paragraphs = ("".join(f"<text:p>{line}</text:p>" for line in cell.split("\n")) for cell in cells)
    cell = '<table:table-cell office:value-type="string">{}</table:table-cell>'
    return f"<table:table-row {attributes}>{''.join(map(cell.format, paragraphs))}</table:table-row>"


def parquet(records):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), file := io.BytesIO())
    return file.getvalue()


SAME = {
    "clean.csv": CLEAN,
    "semicolons.CSV": separated([("text", "label"), *ROWS], ";"),
    "tabs.tsv": separated([("text", "label"), *ROWS], "\t"),
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "windows.csv": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "utf16.txt": separated([("text", "label"), *ROWS], "\t").encode("utf-16"),
    "title.csv": "Review\nExported in May, by us\n\n" + CLEAN + ",\n\n",
    "sloppy.csv": separated([("Id", " Review Text ", "SENTIMENT"), (), *((1, f" {t} ", f"{x} ") for t, x in ROWS)]),
    "joined.csv": CLEAN + CLEAN,
    "book.xlsx": workbook(
        about=[["Notes"]], data=[["Survey"], [], [None, "Review", "Category"], *([None, *r] for r in ROWS)]
    ),
    "lines.jsonl": "\n\n".join(map(json.dumps, RECORDS)),
    "list.json": json.dumps(RECORDS, indent=2),
    "body.json": json.dumps({"examples": RECORDS}),
    "lines.json": "\n".join(map(json.dumps, RECORDS)),
    "old.xls": xls([("text", "label"), *ROWS]),
    "open.ods": ods("".join(map(ods_row, [("text", "label"), *ROWS]))),
    "frame.parquet": parquet(RECORDS),
    "one.zip": zipped({"data/": "", "data/a.csv": CLEAN, "__MACOSX/data/._a.csv": b"\0"}),
    "no-header.csv": separated(ROWS),
    "no-header.tsv": separated([row[::-1] for row in ROWS], "\t"),
    "no-header.xlsx": workbook(data=ROWS),
    "title-no-header.csv": separated([("Reviews, May",), (), *ROWS, ("Total", 3)]),
    "title-no-header.xlsx": workbook(data=[["Reviews"], *ROWS, [], ["Total: 3"]]),
    "pasted.csv": f"```csv\n{CLEAN}```\n",
    "comments.tsv": "# Exported: today\n# By: us\n# Rows: 3\n# Ok\n\n" + separated(ROWS, "\t"),
    "total.csv": CLEAN + "Grand total,\n",
    "unusual.csv": separated([("tweet_id", "airline_sentiment", "Full Text"), *((7, x, t) for t, x in ROWS)]),
}


@pytest.mark.parametrize("name", SAME)
def test_it_reads_as_the_clean_file_does(name):
    assert pairs(read(name, SAME[name])) == ROWS


@given(
    st.lists(st.text('ab ,;"\t|\né', min_size=1).map(lambda text: f"x{text}x"), min_size=1, max_size=5, unique=True),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_whatever_a_csv_writer_wrote_reads_back(texts, separator, encoding):
    rows = [(text.replace("\t", " ") if "\n" in text else text, "z") for text in texts]  # Else it may be two rows.
    rows = [*dict.fromkeys([("Le café était très réussi, même après une journée.", "a"), *rows])]
    assert pairs(read("a.csv", separated([("text", "label"), *rows], separator).encode(encoding))) == rows


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1250", "Świetny czajnik, zepsuł się po tygodniu."),
        ("cp1251", "Отличный чайник, быстро греет воду."),
        ("cp1252", "The plot is naïve, and the café next to the cinema charges too much for it."),
        ("cp1252", "It’s fine – for €5"),
        *(
            ("cp1252", text)
            for text in ("£20 is too much", "mañana", "déjà vu", "voilà", "è buono", "à la carte", "øl")
        ),
        *(("mac_roman", text) for text in ("schön", "It’s fine")),
        ("cp1250", "bardzo zły"),
        ("cp1251", "плохо"),
        ("mac_roman", "Très bon café, cassé après une journée."),
        ("cp932", "とても使いやすいです。一週間で壊れました。最高の商品です。"),
        ("utf-16-le", "No byte-order mark"),
    ],
)
def test_an_encoding_is_detected(encoding, text):
    for english in ("", "".join(f"The kettle broke after {days} days, so I sent it back.;b\n" for days in range(99))):
        assert pairs(read("a.csv", f"text;label\n{english}{text};a\n".encode(encoding)))[-1] == (text, "a")


@pytest.mark.parametrize(("encoding", "text"), [("cp1255", "מצוין")])
def test_too_few_letters_to_tell_the_encoding_get_each_reading(encoding, text):
    message = refusal("a.csv", f"text,label\n{text},good\nIt broke,bad\n".encode(encoding))
    assert f"{text.split()[0]!r} in {encoding}" in message
    assert "--encoding" in message


def test_a_last_row_that_only_starts_like_a_total_is_an_example():
    rows = [("Total", "1"), ("Lovely.", "1"), ("Total rubbish", "0")]
    assert pairs(read("a.csv", separated([("text", "label"), *rows]))) == rows


def test_a_named_encoding_is_used():
    assert pairs(read("a.csv", "text,label\nþ,a\n".encode("cp861"), encoding="cp861")) == [("þ", "a")]


@pytest.mark.parametrize("texts", [['"Best film.', "Dull.", 'See it."', "Bad."], ['"Great" he said', "b"], ['"a', "b"]])
def test_a_quotation_mark_in_an_unquoted_tsv_is_text(texts):
    assert pairs(read("a.tsv", "text\tlabel\n" + "".join(f"{text}\t1\n" for text in texts))) == [
        (t, "1") for t in texts
    ]


def test_a_label_that_is_a_usual_heading_makes_no_header():
    rows = [("Where do I find my invoice?", "question"), ("I love the new design.", "feedback"), ("Why?", "question")]
    assert pairs(read("a.csv", separated(rows))) == rows


def test_an_unknown_header_is_told_from_the_rows_or_by_an_option():
    rows = [("ham", "See you at six."), ("spam", "Win a prize now!"), ("ham", "On my way."), ("spam", "Call us today!")]
    assert pairs(read("a.csv", separated([("v1", "v2"), *rows]))) == [row[::-1] for row in rows]
    found = read("a.csv", "nice,good\nnasty,bad\n", header=False, text_column="1", label_column="2")
    assert pairs(found) == [("nice", "good"), ("nasty", "bad")]
    assert pairs(read("a.csv", "0,1\nnice,1\n", text_column="0", label_column="1")) == [("nice", "1")]


def test_options_name_columns_split_labels_and_give_ids():
    content = "no,Words,kinds\n7,a,x; y\n8,b,\n"
    found = read("a.csv", content, text_column="words", label_column="Kinds", label_separator=";", id_column="no")
    assert [(e.id, e.labels) for e in found.examples] == [("7", ("x", "y")), ("8", ())]
    assert pairs(read("a.xlsx", workbook(a=[["text", "stars"], [2024, 5.0], ["b", None]]), skip_unlabelled=True)) == [
        ("2024", "5")
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "empty"),
        ("a.csv", "text,label\n", "no examples"),
        ("a.csv", "nice,good\nnasty,bad\n", "--header or --no-header"),
        ("a.csv", "text,colour\na,b\n", "--label-column"),
        ("a.csv", "text,sentiment,category\na,b,c\n", "'sentiment' and 'category'"),
        ("a.csv", "Title\ntext,label\na,x\nb,\n", "row 4: it has no label"),
        ("a.csv", "text,label\na,x\n ,y\n", "row 3, text"),
        ("a.csv", "text,label\na,x\nb, c,y\n", "row 3: it has 3 cells"),
        ("a.csv", 'text,label\n"a,x\nb,y\n', "row 2: a quotation mark"),
        ("a.csv", "text,label\na,x\nb,x\na,y\n", "row 2 and row 4"),
        ("a.csv", "text,label\na,#N/A\n", "row 2: '#N/A'"),
        ("a.csv", "text,tags\na,x;y\n", "--label-separator"),
        ("a.csv", "speaker,message\nSam,hi\nKim,hello\n", "--me, one of ['Sam', 'Kim']"),
        ("a.jsonl", '{"text": "a", "label": "x"}\n{"text": \n', "line 2"),
        ("a.jsonl", '{"format": "memiml-export"}', "memiml import"),
        ("a.json", "[" * 100_000, "nested"),
        ("a.xlsx", "text,label", "not an .xlsx"),
        ("a.xlsx", workbook(one=[["text", "label"]], two=[["text", "label"]]), "--sheet"),
        ("a.xls", "", "not an .xls"),
        ("a.csv", "customer,agent,message\nKim,Sam,Where is it?\n", "--label-column"),
        ("a.zip", zipped({f"{part}/{x}/1.txt": x for part in ("train", "test") for x in "ab"}), "several sets"),
        ("a.csv", "date,speaker\n2024-03-01,Sam\n", "holds the messages"),
        ("a.doc", "", "must end in"),
        ("a.parquet", "text,label", "not a Parquet file"),
        ("a.zip", "text,label", "not a zip"),
        ("a.zip", zipped({"a.csv": CLEAN, "b.csv": CLEAN}), "Give one of its files"),
        ("a.csv", 'text,label\n"Best film,1\nDull,0\nSee it.",1\nBad,0\n', "row 2: its text starts with a quotation"),
        ("a.csv", "Was,Wie,Label\nJa gut,Nein danke,x\n", "Name it with --text-column"),
        ("a.csv", "date,review\n2024-03-01,a\n2024-03-01,b\n2024-03-02,c\n2024-03-02,d\n", "--label-column"),
        ("a.zip", zipped({"a.csv": " " * 2**25 + CLEAN}), "too many"),
        ("a.ods", ods(ods_row("ab", 'table:number-rows-repeated="1000000"')), "too many"),
        ("a.parquet", parquet([{"text": "a" * 2**20, "label": "b"}] * 40), "too many"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 25 else "",
)
def test_a_bad_or_ambiguous_file_gets_its_cause(name, content, message):
    assert message in refusal(name, content)
