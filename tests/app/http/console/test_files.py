"""Files in and out, in the browser."""

import csv
import io
import json
import re

import pytest
from openpyxl import Workbook, load_workbook
from playwright.sync_api import expect

from memiml_app.files.options import ReadOptions
from support.tiny_data import reviews

ADD = "Add to the task"
LOG = """conversation,speaker,message
1,Alex,long day ?
1,Sam,i work as a welder .
1,Alex,i work as a nurse .
2,Alex,only i speak here .
3,Sam,any pets ?
3,Alex,i have a cat .
"""


def table(examples, header="text,label"):
    return "\n".join([header, *(f"{example['text']},{example['label']}" for example in examples)])


def workbook(**sheets):
    book, file = Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def add(console, stored):
    console.activate(ADD)
    expect(console.card("Upload a file")).to_contain_text(f"Stored {stored} example")


def test_a_preview_stores_nothing_and_an_upload_is_undone_exactly(console):
    examples = reviews(8)
    console.teach([examples[0] | {"label": "negative"}, examples[1], {"id": "mine", "unlabelled": examples[2]["text"]}])
    before = console.stored
    console.open("files")
    console.choose_file("a.csv", table(examples, "Review,Sentiment"))
    preview = console.card("What will be added")
    expect(preview).to_contain_text("6 new examples. 1 will replace")
    expect(preview).to_contain_text("positive · 4 · new")
    expect(console.field("Column of labels").locator(":checked")).to_have_text("Sentiment (found)")
    console.page.get_by_text("More options").click()
    console.field("Model").select_option("tiny-dmin")
    assert console.stored == before
    add(console, 7)
    assert console.labels == {example["text"]: example["label"] for example in examples}
    assert (console.info["model"], console.info["unlabelled"]) == ("tiny-dmin", 0)
    console.undo()
    assert (console.stored, console.info["chosen_model"]) == (before, None)


def test_each_doubt_about_a_file_is_asked_beside_its_control(console):
    rows = [["text", "Ann says", "Bob says"], ["great lamp", "good", "fine"], ["poor lamp", "bad", None]]
    console.create("classification")
    console.open("files")
    console.choose_file("a.xlsx", workbook(April=[["text", "label"], ["x", "y"]], May=rows))
    for control, told, answer in (
        ("Sheet", "each have a table", "May"),
        ("Column of labels", "holds the labels", "Bob says"),
    ):
        expect(console.field(control)).to_have_accessible_description(re.compile(told))
        expect(console.page.get_by_role("main")).not_to_contain_text("--")
        expect(console.button(ADD)).to_be_disabled()
        console.field(control).select_option(answer)
    expect(console.alert).to_have_text("Row 3: it has no label.")
    console.field("Leave out rows with no label").check()
    add(console, 1)
    assert console.labels == {"great lamp": "fine"}


def test_another_encoding_changes_the_preview(console):
    console.create("classification")
    console.open("files")
    console.choose_file("a.csv", "text,label\nnaïve café,good\ndéjà vu,bad".encode("cp1252"))
    console.field("Encoding").select_option("cp1251")
    expect(console.card("What will be added")).to_contain_text("naпve cafй")
    console.field("Encoding").select_option("cp1252")
    add(console, 2)
    assert set(console.labels) == {"naïve café", "déjà vu"}


def test_every_option_of_teach_has_a_control(console):
    console.page.goto("/")
    names = console.page.evaluate("async () => Object.keys((await import('/console/files/option-list.js')).OPTIONS)")
    assert {*names, "unlabelled"} == set(ReadOptions.model_fields)  # That one is "Texts with no label".


def test_a_file_of_texts_becomes_the_pile(console):
    console.create("classification")
    console.open("files")
    console.choose_file("a.csv", "id,comment\n1,the lamp is great\n2,the chair is poor")
    console.page.get_by_role("radio", name="Texts with no label").check()
    add(console, 2)
    assert console.info["unlabelled"] == 2


def test_a_log_uploaded_again_in_the_right_voice_drops_the_wrong_ones_lines(console):
    console.teach([{"fact": "i live in leeds ."}])
    console.open("files")
    for voice in ("Alex", "Sam"):
        console.choose_file("log.csv", LOG)
        console.field("Whose voice to learn").select_option(voice)
        expect(console.card("What will be added")).to_contain_text(f"in the voice of {voice}")
        add(console, 3 if voice == "Alex" else 2)
    said = {m["content"] for e in console.stored for m in e.get("messages", ()) if m["role"] == "assistant"}
    assert (said, console.info["total"]) == ({"i work as a welder .", "any pets ?"}, 3)
    console.go("Chat")
    expect(console.card("Chat with Sam")).to_contain_text("learned the voice of Sam")
    console.activate("History")
    console.button("Undo", console.page.get_by_role("dialog")).first.click()
    expect(console.page.get_by_role("dialog")).to_contain_text("Undone")
    assert (console.info["voice"], console.info["total"]) == ("Alex", 4)


def start_a_long_upload(console, held):
    """Its first batch is stored, and its second waits."""
    console.choose_file("a.csv", table(reviews(450, seed=1)))
    console.activate(ADD)
    console.wait_for(lambda: held)
    held.pop().continue_()
    expect(console.card("What will be added")).to_contain_text("Adding: 200 of 450")
    console.wait_for(lambda: held)


def test_cancelling_an_upload_leaves_the_task_as_it_was(console):
    console.teach(reviews(2))
    before = console.stored
    console.open("files")
    with console.holding("/edit") as held:
        start_a_long_upload(console, held)
        console.activate("Cancel")
    expect(console.card("What will be added")).to_contain_text("Cancelled")
    assert console.stored == before


def test_an_upload_whose_answer_is_lost_can_still_be_undone_whole(console):
    console.create("classification")
    console.open("files")
    with console.holding("/edit") as held:
        start_a_long_upload(console, held)
        (route := held.pop()).fetch()
        route.abort()
    expect(console.alert).to_contain_text("cannot be reached")
    assert console.info["total"] == 400
    console.undo()
    assert console.info["total"] == 0


@pytest.mark.parametrize("then", ["erased here", "erased elsewhere", "made again"])
def test_a_task_that_is_erased_during_an_upload_stays_so(console, then):
    console.create("classification")
    console.open("files")
    with console.holding("/edit") as held:
        start_a_long_upload(console, held)
        if then == "erased here":
            console.go("Settings")
            console.activate("Erase task…")
            console.activate("Erase for good")
            expect(console.field("Search tasks")).to_be_visible()
        else:
            console.api.ok("DELETE", f"/tasks/{console.task}")
        if then == "made again":
            console.create("classification")
        assert held.pop().fetch().status == 404
    assert console.api.get(f"/tasks/{console.task}").json().get("total") == (0 if then == "made again" else None)


def test_a_labelled_workbook_comes_back_whole(console):
    console.teach(reviews(8))
    texts = [example["text"] for example in reviews(3, seed=1)]
    console.open("files")
    console.choose_file("May.xlsx", workbook(Notes=[["=1+1"]], Data=[["order", "review"], *enumerate(texts)]))
    console.page.get_by_role("radio", name="Texts for it to label").check()
    console.page.get_by_label("Add a column with each label").check()
    with console.holding("/label") as held:
        console.activate("Label and download")
        console.wait_for(lambda: held)
        console.activate("Cancel")
        expect(console.card("What will be answered")).to_contain_text("Cancelled")
    name, content = console.download("Label and download")
    book = load_workbook(io.BytesIO(content))
    header, *rows = book["Data"].values
    assert (name, book["Notes"]["A1"].value) == ("May-labelled.xlsx", "=1+1")
    assert header == ("order", "review", "label", "confidence", "abstain", "score_negative", "score_positive")
    assert [row[2] for row in rows] == [p["label"] for p in console.api.predict(console.task, texts=texts)]
    expect(console.card("Upload a file")).to_contain_text("Answered 3 rows")
    assert console.info["total"] == 8


def test_the_examples_download_and_a_backup_restores_them(console):
    console.teach([*reviews(2), {"text": "=cmd()", "label": "negative"}, {"label": "odd", "description": "neither"}])
    console.open("files")
    rows = list(csv.DictReader(io.StringIO(console.download("CSV file")[1].decode("utf-8-sig"))))
    assert {"text": "'=cmd()", "label": "negative", "label description": ""} in rows
    name, backup = console.download("Backup")
    assert json.loads(backup.splitlines()[1])["examples"] == (before := console.stored)
    console.task += "-copy"
    console.create("dialogue")
    console.open("files")
    console.choose_file(name, backup)
    expect(console.card("What will be added")).to_contain_text("will become another kind")
    add(console, 4)
    assert console.stored == before
