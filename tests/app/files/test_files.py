"""Files as people save them give the clean file's examples, or a message that names the cause."""

import csv
import io
import json

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from memiml_app.files.examples import ReadOptions, read_examples
from memiml_app.files.sources import UPLOAD_LIMITS, Source
from memiml_core import InvalidInputError

ROWS = [("Très bon, merci", "good"), ('It said "no"; twice', "bad"), ("Fine\nreally", "good")]
CLEAN = 'text,label\n"Très bon, merci",good\n"It said ""no""; twice",bad\n"Fine\nreally",good\n'
RECORDS = [{"text": text, "label": label} for text, label in ROWS]


def read(name, content, known=(), **how):
    data = content.encode() if isinstance(content, str) else content
    return read_examples(Source(name, lambda: io.BytesIO(data), UPLOAD_LIMITS), ReadOptions(**how), known)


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
    rows = [(text, "a") for text in texts]
    assert pairs(read("a.csv", separated([("text", "label"), *rows], separator).encode(encoding))) == rows


def test_labels_merge_into_the_commonest_spelling_or_the_tasks():
    content = "text,label\na,Good\nb,good \nc,good\nd,BAD\n"
    found = read("a.csv", content, known=["bad"])
    assert [label for _, label in pairs(found)] == ["good", "good", "good", "bad"]
    assert "Merged the label 'Good' into 'good'." in found.notes
    assert "'good' and 'good.' look alike" in read("a.csv", "text,label\na,good\nb,good.\n").notes[-1]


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
        ("a.csv", "nice,good\nnasty,bad\n", "Add a header"),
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
        ("a.xls", "", "must end in"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 25 else "",
)
def test_a_bad_or_ambiguous_file_gets_its_cause(name, content, message):
    with pytest.raises(InvalidInputError) as caught:
        read(name, content)
    assert str(caught.value).startswith(name)
    assert message in str(caught.value)


def turns(found):
    return [[(message.role[0], message.content) for message in example.messages] for example in found.examples]


def test_a_chat_log_is_grouped_and_cut_without_losing_a_line_of_the_voice():
    log = "Thread;From;Message\n1;Kim;hi\n2;Lee;yo\n1; sam ;hello\n2;Sam;\n;SAM;hey\n3;Kim;anyone?\n"
    assert turns(read("a.csv", log, me="Sam")) == [[("u", "hi"), ("a", "hello")], [("u", "yo"), ("a", "hey")]]
    long = separated([("speaker", "message"), *((("Kim", "Sam")[n % 2], n) for n in range(5000))])
    dialogues = turns(read("a.csv", long, me="Sam"))
    assert [text for own in dialogues for _, text in own] == list(map(str, range(5000)))
    assert {own[0][0] for own in dialogues} == {"u"}


def test_openais_fine_tuning_format_and_facts():
    messages = [
        {"role": "system", "content": "Be Sam."},
        {"role": "user", "content": [{"type": "text", "text": "hi"}, {"type": "image_url", "image_url": {}}]},
        {"role": "assistant", "content": None, "tool_calls": []},
        {"role": "tool", "content": "42"},
        {"role": "assistant", "content": "wrong", "weight": 0},
        {"role": "assistant", "content": "hello", "name": "sam"},
    ]
    lines = [{"messages": messages, "tools": []}, {"id": "pets", "fact": "I keep bees."}]
    dialogue, fact = read("a.jsonl", "\n".join(map(json.dumps, lines))).examples
    assert [(m.role, m.content) for m in dialogue.messages] == [("user", "hi"), ("assistant", "hello")]
    assert (fact.id, fact.fact) == ("pets", "I keep bees.")
