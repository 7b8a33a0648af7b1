"""Declaring, renaming, merging and removing labels, and trying a text."""

import re

from playwright.sync_api import expect

from support.browser import PAST_A_DOUBLE_CLICK_MS
from support.tiny_data import reviews

ODD = [{"text": "the rain is odd", "label": "odd"}, {"label": "odd", "description": "neither"}]
TAGGED = [{"text": f"{word} text {n}", "labels": [word]} for word in ("billing", "bug", "login") for n in range(2)]


def rename(console, label, name):
    console.activate(f"Edit {label}")
    console.field("Name").fill(name)


def test_a_rename_drops_stray_spaces_and_is_undone(console):
    console.teach(reviews(4))
    console.open("labels")
    rename(console, "positive", " Good ")
    console.field("What it means").fill("praise")
    console.activate("Save")
    expect(console.last_change).to_contain_text("Renamed")
    assert console.info["labels"] == {"Good": 2, "negative": 2}
    expect(console.card("Labels")).to_contain_text("praise")
    console.undo()
    assert console.info["labels"] == {"negative": 2, "positive": 2}


def test_a_merge_says_so_first_and_is_undone_exactly(console):
    console.teach([*reviews(4), *ODD])
    before = console.stored
    console.open("labels")
    rename(console, "odd", "Negative ")
    expect(console.page.get_by_role("dialog")).to_contain_text("Its 1 example will get the label “negative”")
    console.activate("Merge")
    expect(console.last_change).to_contain_text("Merged")
    assert console.info["labels"] == {"negative": 3, "positive": 2}
    console.undo()
    assert console.stored == before


def test_removing_a_label_keeps_its_texts(console):
    console.teach([*reviews(4), *ODD])
    before = console.stored
    console.open("labels")
    console.activate("Edit odd")
    console.activate("Remove label")
    expect(console.last_change).to_contain_text("Removed the label")
    assert (list(console.info["labels"]), console.info["unlabelled"]) == (["negative", "positive"], 1)
    console.undo()
    assert console.stored == before


def test_a_multi_label_task_takes_no_comma_in_a_name(console):
    console.teach(TAGGED)
    console.open("labels")
    console.field("New label").fill("refund, delay")
    console.press("Enter")
    expect(console.alert).to_contain_text("one label at a time")
    console.field("New label").fill("BUG")
    console.press("Enter")
    expect(console.alert).to_contain_text("already a label “bug”")
    rename(console, "bug", "billing, bug")
    console.press("Enter")
    expect(console.page.get_by_role("dialog").get_by_role("alert")).to_contain_text("one label at a time")
    assert list(console.info["labels"]) == ["billing", "bug", "login"]


def test_an_answer_goes_as_soon_as_its_text_does(console):
    console.teach(reviews(8))
    console.open("try")
    console.field("Text to label").fill("the lamp is great")
    expect(console.card("Nearest examples")).to_be_visible()
    with console.holding("/predict"):
        console.field("Text to label").fill("the chair is poor\n")
        assert console.button(re.compile("Teach")).count() == 0
    console.activate("Teach as this: negative")
    expect(console.card("Try a text")).to_contain_text("Taught as")
    assert console.labels["the chair is poor"] == "negative"
    assert console.info["total"] == 9


def test_two_clicks_teach_one_label_and_its_row_stays(console):
    console.teach([*reviews(8), ODD[0]])
    console.open("try")
    console.field("Text to label").fill("the lamp is great")
    rows = console.page.get_by_role("list", name="Scores").locator(".text")
    expect(rows).to_have_count(3)
    order = rows.all_inner_texts()
    console.click_twice(console.button(f"Teach as this: {order[-1]}"))
    expect(console.card("Try a text")).to_contain_text("Taught as")
    console.page.wait_for_timeout(PAST_A_DOUBLE_CLICK_MS)
    assert console.labels["the lamp is great"] == order[-1]
    expect(rows).to_have_text(order)


def test_an_old_answer_does_not_bring_back_a_merged_label(console):
    console.teach([*reviews(8), ODD[0]])
    console.open("try")
    console.field("Text to label").fill("the lamp is great")
    expect(console.button("Teach as this: odd")).to_be_enabled()
    console.api.ok("POST", f"/tasks/{console.task}/relabel", {"from": "odd", "to": "negative"})
    console.activate("Teach as this: odd")
    expect(console.alert).to_contain_text("changed or deleted somewhere else")
    expect(console.button("Teach as this: odd")).to_have_count(0)
    assert console.info["labels"] == {"negative": 5, "positive": 4}


def test_an_old_answer_does_not_drop_a_tag_added_since(console):
    console.teach([*TAGGED, {"id": "mine", "text": "it is broken", "labels": ["bug"]}])
    console.open("try")
    console.field("Text to label").fill("it is broken")
    expect(console.button("Teach with this: login")).to_be_enabled()
    console.teach([{"id": "mine", "text": "it is broken", "labels": ["bug", "billing"]}])
    console.activate("Teach with this: login")
    expect(console.button("Teach without this: billing")).to_be_enabled()
    console.activate("Teach with this: login")
    expect(console.last_change).to_contain_text("is now")
    assert console.labels["it is broken"] == ["bug", "billing", "login"]
    assert console.info["total"] == 7
