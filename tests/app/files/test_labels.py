"""Labels as tools and people write them."""

import json

import pytest

from memiml_app.files.examples import read_file
from support.files import pairs, read, refusal, separated, zipped

TEXTS = ["Charged twice.", "It crashes.", "Both of those."]
SINGLE = [("Charged twice.", "billing"), ("It crashes.", "bug")]
SEVERAL = [*SINGLE, ("Both of those.", "billing", "bug")]


def column(cells, heading="label"):
    return separated([("text", heading), *((f"text {n}", cell) for n, cell in enumerate(cells))])


def labels(cells, **how):
    return [example.label_set for example in read("a.csv", column(cells), **how).examples]


def label_studio(text, *annotations):
    results = [{"result": [{"from_name": "topic", "value": {"choices": choices}}]} for choices in annotations]
    return {"id": 1, "data": {"text": text}, "annotations": results}


@pytest.mark.parametrize(
    "cells",
    [
        ["['billing']", "['bug']", "['billing', 'bug']"],
        ["['billing']", "['bug']", "['billing' 'bug']"],
        ["('billing',)", "{'bug'}", "[np.str_('billing'), np.str_('bug')]"],
        ['["billing"]', '["bug"]', '["billing","bug"]'],
        ["[billing]", "[bug]", "[billing, bug]"],
        ["billing", "bug", '{"choices": ["billing", "bug"]}'],
        ["billing", "bug", "{'choices': ['billing', 'bug']}"],
        ["{'billing': 1, 'bug': 0}", '{"billing": false, "bug": true}', '{"billing": 1.0, "bug": 1.0}'],
        *(["billing", "bug", f"billing{mark}bug"] for mark in ("#", ";", "|", ", ")),
    ],
)
def test_a_list_in_a_cell(cells):
    assert pairs(read("a.csv", separated([("text", "label"), *zip(TEXTS, cells, strict=True)]))) == SEVERAL


@pytest.mark.parametrize("cells", [["[1, 0]", "[0, 1]", "[1, 1]"], ["[1. 0.]", "[0. 1.]", "[1. 1.]"]])
def test_a_vector_gives_the_places_of_its_ones(cells):
    assert labels(cells) == [("0",), ("1",), ("0", "1")]
    assert labels(cells, label_names="billing, bug") == [row[1:] for row in SEVERAL]


def test_what_only_looks_like_several_labels_stays_whole():
    for cells in (
        ["C#", "C", "F#"],
        ["LAPTOP#PRICE", "SCREEN#QUALITY"],
        ["Food, drink", "Travel"],
        ["(none)", "a"],
        ["3", "5", "3,5"],
    ):
        assert labels(cells) == [(cell,) for cell in cells]
    assert labels(["[0, 5]", "[1]"]) == [("0", "5"), ("1",)]
    assert labels(["a", "b", "a#b"], multi_label=False)[2] == ("a#b",)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.train", "".join(f"{' '.join(f'__label__{x}' for x in of)} {text}\n" for text, *of in SEVERAL), SEVERAL),
        ("a.txt", "".join(f"__label__{label} , {text}\n" for text, label in SINGLE), SINGLE),
        ("a.json", [label_studio(text, of, of) for text, *of in SEVERAL], SEVERAL),
        ("a.json", [label_studio(text, of) for text, *of in SINGLE], SINGLE),
        (
            "a.jsonl",
            "\n".join(json.dumps({"id": 1, "text": t, "label": [x], "Comments": []}) for t, x in SINGLE),
            SINGLE,
        ),
        ("a.jsonl", "\n".join(json.dumps({"id": 1, "data": t, "label": of}) for t, *of in SEVERAL), SEVERAL),
        ("a.csv", "ID,Tweet,billing,bug\n0,Charged twice.,1,0\n1,It crashes.,0,1\n", SINGLE),
        ("a.csv", "text,billing,bug\nCharged twice.,x,\nIt crashes.,,x\nBoth of those.,x,x\n", SEVERAL),
        (
            "a.yml",
            "nlu:\n- intent: billing\n  examples: |\n    - Charged [twice](count).\n- synonym: x\n  examples: |\n"
            '    - y\n- intent: bug\n  examples:\n  - text: \'[It]{"entity": "app"} crashes.\'\n',
            SINGLE,
        ),
        ("a.zip", zipped({"d/README.txt": "Hello", **{f"d/{label}/1.txt": text for text, label in SINGLE}}), SINGLE),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 10 else "",
)
def test_a_tools_layout(name, content, expected):
    found = read(name, content)
    assert (pairs(found), found.examples[0].kind) == (
        expected,
        "multilabel" if expected is SEVERAL else "classification",
    )


def test_a_folder_for_each_label(tmp_path):
    for text, label in SINGLE:
        (tmp_path / label).mkdir()
        (tmp_path / label / "1.txt").write_text(text)
        (tmp_path / label / ".DS_Store").write_bytes(b"\0")
    assert pairs(read_file(tmp_path)) == SINGLE


def test_lists_of_one_label_are_multi_label_only_where_something_says_so():
    records = [{"text": text, "labels": [label]} for text, label in SINGLE]
    assert read("a.json", records).examples[0].kind == "classification"
    for content, how in (
        (records, {"multi_label": True}),
        (records, {"kind": "multilabel"}),
        ({"examples": records}, {}),
    ):
        assert read("a.json", content, **how).examples[0].kind == "multilabel"


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "1.0", "1,00", "１", "1.000000000000000000e+00"], "1"),
        (["positive.", "positive.", "positive"], "positive"),
        (["good", "Good", "good ", "ｇｏｏｄ", "go\u200bod"], "good"),
        (["cafe\u0301", "café"], "café"),
    ],
)
def test_spellings_of_one_label_merge(cells, expected):
    assert set(labels(cells)) == {(expected,)}


def test_the_tasks_spelling_wins_and_different_numbers_stay_apart():
    assert labels(["1", "BAD."], known={"1.0": 3, "bad": 1}) == [("1.0",), ("bad",)]
    assert len(set(labels(["1.1", "1.10", "01", "1", "-1", "1.000"]))) == 6


@pytest.mark.parametrize("typo", ["postive", "positvie", "posityve", "possitive", "posi tive"])
def test_a_rare_label_near_a_common_one_is_pointed_out(typo):
    assert f"'positive' and {typo!r} look alike" in (note := read("a.csv", column(["positive"] * 4 + [typo])).notes[-1])
    assert "row 6" in note
    assert "look alike" in read("a.csv", column([typo]), known={"positive": 9}).notes[-1]


def test_labels_that_differ_by_a_digit_are_no_typing_errors():
    assert "look alike" not in " ".join(read("a.csv", column(["level 1"] * 5 + ["level 2"])).notes)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", column(["billing", "billing#bug"]), "row 3: 'billing#bug' may be one label or several"),
        ("a.jsonl", {"text": "Sam welds", "label": [[0, 3, "PERSON"]]}, "no label of a whole text"),
        ("a.json", [{"text": "a", "label": ["x"]}, {"text": "b", "label": []}], "item 2: it has no label"),
        ("a.json", [label_studio("a", ["x"], ["y"])], "annotations disagree"),
        ("a.csv", column(["[1, 0, 0]", "[0, null, 1]"]), "row 3: its labels are not 3 0s and 1s"),
        ("a.csv", "text,a,b,c\n" + "x,1,0,1\n" * 9 + "y,0,1,n/a\n", "row 11: 'n/a' is neither 0 nor 1"),
        ("a.yml", "nlu: [", "not valid YAML"),
        ("a.yml", "intents: [greet]", "Rasa's training data"),
    ],
)
def test_unclear_labels_get_their_cause(name, content, message):
    assert message in refusal(name, content)
