"""Files of unlabelled texts, of labels' descriptions, and of labels that concern an aspect."""

import pytest

from memiml_core.tables.remarks import Remark, UnclearError
from support.files import read, refusal, workbook, zipped

PILE = [{"unlabelled": "Where is my parcel, please?"}, {"unlabelled": "Thanks"}]
DECLARED = [{"label": "billing", "description": "Charges and refunds."}, {"label": "bug", "description": ""}]
ASPECTS = [
    {"text": "Cheap but rude.", "aspect": "service", "label": "bad"},
    {"text": "Cheap but rude.", "aspect": "price", "label": "good"},
    {"text": "Lovely.", "label": "good"},
]
TEXTS = [row["unlabelled"] for row in PILE]


def fields(name, content, **how):
    found = read(name, content, **how)
    assert len(found.places) == len(found.examples)
    return [example.model_dump(exclude_none=True) for example in found.examples]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "\n\n".join(TEXTS)),
        ("a.csv", f'id,Message,label\n1,"{TEXTS[0]}",x\n2,,y\n3,Thanks,\n4,Thanks,\n'),
        ("a.csv", f'author,text\nKim,"{TEXTS[0]}"\nSam,Thanks\n'),
        ("a.json", TEXTS),
        ("a.xlsx", workbook(data=[["Inbox"], ["date", "body"], *(["May", text] for text in TEXTS)])),
        ("a.zip", zipped({f"{number}.txt": text for number, text in enumerate(TEXTS)})),
        ("a.txt", "".join(f"13/03/2024, 09:00 - Kim: {text}\n" for text in [*TEXTS, "<Media omitted>"])),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 10 else "",
)
def test_a_pile(name, content):
    assert fields(name, content, unlabelled=True) == PILE


def test_a_line_that_is_a_usual_heading_does_not_cost_a_pile_the_lines_above_it():
    lines = ["Hi", "Where is it?", "Too slow", "Refund please", "feedback", "Thanks"]
    assert fields("a.txt", "\n".join(lines), unlabelled=True) == [{"unlabelled": line} for line in lines]


@pytest.mark.parametrize(
    ("name", "content", "how", "expected"),
    [
        ("a.csv", f'Unlabeled\n"{TEXTS[0]}"\nThanks\n', {}, PILE),
        ("a.csv", "label,description\nbilling,Charges and refunds.\nbug,\n", {}, DECLARED),
        ("a.csv", "description,label\nCharges and refunds.,billing\n,bug\n", {}, DECLARED),
        ("a.csv", "Intent;Definition\nbilling;Charges and refunds.\nbug;\n", {}, DECLARED),
        ("a.csv", "about,name\nCharges and refunds.,billing\n,bug\n", {"description_column": "about"}, DECLARED),
        ("a.csv", "label\nbilling\nbug\n", {}, [row | {"description": ""} for row in DECLARED]),
        ("a.json", {"examples": [*PILE, *DECLARED, *ASPECTS]}, {}, [*PILE, *DECLARED, *ASPECTS]),
        (
            "a.csv",
            "text,Aspect,polarity\nCheap but rude.,service,bad\nCheap but rude.,price,good\nLovely.,,good",
            {},
            ASPECTS,
        ),
        ("a.csv", "text,on,label\nCheap but rude.,service,bad\n", {"aspect_column": "on"}, ASPECTS[:1]),
    ],
)
def test_columns_are_found_by_their_usual_names_or_by_an_option(name, content, how, expected):
    assert fields(name, content, **how) == expected


def test_a_label_described_on_each_of_its_examples_is_declared_once():
    content = "text,label,label description\na,billing,Charges and refunds.\nb,Billing,Charges and refunds.\nc,bug,\n"
    examples = [{"text": "a", "label": "billing"}, {"text": "b", "label": "billing"}, {"text": "c", "label": "bug"}]
    assert fields("a.csv", content) == [DECLARED[0], *examples]
    assert "row 2 and row 3" in refusal("a.csv", content.replace("refunds", "fees", 1))


@pytest.mark.parametrize(
    ("content", "how"),
    [
        ("description,category\nTesco,food\nShell,fuel\n", {}),
        ("label,description\nfood,Tesco\nfuel,Shell\nfuel,Shell\n", {}),
        ("label,description\nfood,Tesco\nfuel,Shell\n", {"text_column": "description"}),
        ("text,description,label\nTesco,A shop,food\nShell,,fuel\n", {}),
        ("text,aspect\nTesco,food\nShell,fuel\nShell,fuel\nShell,fuel\n", {}),
    ],
)
def test_what_only_looks_like_descriptions_or_aspects_stays_examples(content, how):
    assert fields("a.csv", content, **how) == [{"text": "Tesco", "label": "food"}, {"text": "Shell", "label": "fuel"}]


@pytest.mark.parametrize(
    ("name", "content", "option", "choices"),
    [
        ("a.csv", "speaker,message\nSam,hi\nKim,hello\n", "me", ("Sam", "Kim")),
        ("a.csv", "text,colour\na,b\n", "label_column", ("text", "colour")),
        ("a.csv", "text,sentiment,category\na,b,c\n", "label_column", ("sentiment", "category")),
        ("a.csv", "nice,good\nnasty,bad\n", "header", ()),
        ("a.csv", "text,label\na,\n", "skip_unlabelled", ()),
        ("a.csv", "text,tags\na,x;y\n", "label_separator", (";",)),
        ("a.xlsx", workbook(one=[["text", "label"]], two=[["text", "label"]]), "sheet", ("one", "two")),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 16 else "",
)
def test_an_error_names_its_option_apart_from_its_cause(name, content, option, choices):
    with pytest.raises(UnclearError) as caught:
        read(name, content)
    remark = caught.value.remark
    assert (remark.option, remark.choices) == (option, choices)
    assert "--" not in remark.cause
    assert f"--{option.replace('_', '-')}" in str(caught.value)


def test_so_does_a_note():
    (note,) = (note for note in read("a.csv", "It broke at once.,bad\nI love it!,good\n").notes if "--" in note)
    assert isinstance(note, Remark)
    assert (note.cause, note.option) == ("The first row is read as an example.", "header")
