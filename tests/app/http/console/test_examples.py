"""Adding, finding, relabelling and deleting examples: only what the user meant is stored."""

import pytest
from playwright.sync_api import expect

from support.browser import PAST_A_DOUBLE_CLICK_MS, PHONE
from support.tiny_data import reviews

THREE = [
    {"id": "a", "text": "first text", "label": "positive"},
    {"id": "b", "text": "second text", "label": "negative"},
    {"id": "c", "text": "third text", "label": "neutral"},
]
TAGGED = [{"id": "a", "text": "first text", "labels": ["billing"]}, {"id": "b", "text": "second text", "labels": []}]


def test_an_answer_that_arrives_while_the_next_label_is_typed_takes_no_letters(console):
    console.teach(THREE)
    console.open("examples")
    with console.holding("/edit") as held:
        console.label_button(console.row("first")).focus()
        console.type("negative\n")
        console.press("Tab", "Tab")
        console.type("neu")
        console.wait_for(lambda: held)
    expect(console.row("first").locator(".chip")).to_have_text("negative")
    console.type("tral\n")
    expect(console.row("second").locator(".chip")).to_have_text("neutral")
    assert console.labels == {"first text": "negative", "second text": "neutral", "third text": "neutral"}


def test_a_half_typed_label_is_not_stored_by_leaving(console):
    console.teach(THREE)
    console.open("examples")
    for leave in (lambda: console.page.mouse.click(5, 5), lambda: console.press("Escape")):
        console.label_button(console.row("first")).press("n")
        console.type("eu")
        leave()
        expect(console.page.get_by_role("dialog")).to_have_count(0)
    console.label_button(console.row("second")).press("o")
    console.type("dd\n")
    expect(console.last_change).to_contain_text("is now “odd”")
    assert console.labels == {"first text": "positive", "second text": "odd", "third text": "neutral"}


def test_a_slow_answer_does_not_wipe_the_next_example(console):
    console.teach(THREE)
    console.open("examples")
    with console.holding("/edit") as held:
        console.field("Text").fill("fourth text")
        console.label_button(console.card("Add an example")).press("p")
        console.press("Enter", "Tab", "Enter")
        console.type("fifth")
        console.wait_for(lambda: held)
    expect(console.row("fourth text")).to_be_visible()
    console.type(" text")
    expect(console.field("Text")).to_have_value("fifth text")


def test_facts_typed_in_a_row_are_all_kept_when_one_fails(console):
    console.create("dialogue")
    console.open("examples")
    console.field("Something true of the voice").focus()
    with console.failing("/edit", 503):
        console.type("i have a dog .\ni have")
        expect(console.alert).to_contain_text("“i have a dog .” was not saved")
    console.type(" a cat .\n")
    console.activate("Try again")
    expect(console.row()).to_have_count(2)
    assert sorted(example["fact"] for example in console.stored) == ["i have a cat .", "i have a dog ."]


@pytest.mark.parametrize("screen", [PHONE])
def test_two_clicks_on_delete_remove_one_example_and_move_no_row(console):
    console.teach(THREE)
    console.open("examples")
    delete = console.row("first").get_by_role("button", name="Delete")
    delete.scroll_into_view_if_needed()
    below = console.row("second").bounding_box()
    console.click_twice(delete)
    expect(console.last_change).to_contain_text("Deleted “first text”")
    console.page.wait_for_timeout(PAST_A_DOUBLE_CLICK_MS)
    assert console.row("second").bounding_box() == below
    assert list(console.labels) == ["second text", "third text"]
    console.undo()
    expect(console.row("first")).to_be_visible()
    assert console.stored == THREE


def test_commas_part_the_labels_of_a_multi_label_task(console):
    console.teach(TAGGED)
    console.open("examples")
    console.label_button(console.row("second")).press("Enter")
    console.type("Billing , bug\n\n")
    expect(console.row("second").locator(".chip")).to_have_text(["billing", "bug"])
    assert console.info["labels"] == {"billing": 2, "bug": 1}
    console.undo()
    assert console.stored == TAGGED


def test_a_pasted_text_with_a_final_newline_corrects_the_one_that_is_there(console):
    console.teach([*THREE, {"text": "fourth text\n", "label": "neutral"}])
    console.open("examples")
    for text in ("first text\n", " fourth text"):
        console.field("Text").fill(text)
        console.label_button(console.card("Add an example")).press("Enter")
        console.type("negative\n")
        console.activate("Add")
        expect(console.last_change).to_contain_text(f"“{text.strip()}” was")
    assert console.info["labels"] == {"negative": 3, "neutral": 1}


@pytest.mark.parametrize("status", [None, 422, 503])
def test_a_relabelling_that_fails_is_not_shown_as_saved(console, status):
    console.teach(THREE)
    console.open("examples")
    row = console.row("first")
    with console.failing("/edit", status):
        console.label_button(row).press("Enter")
        console.type("neutral\n")
        expect(row.get_by_role("alert")).to_contain_text("Not changed")
    expect(row.locator(".chip")).to_have_text("positive")
    expect(row).not_to_contain_text("examples[")
    expect(row).not_to_contain_text("fetch")
    console.label_button(row).press("Enter")
    console.type("neutral\n")
    expect(row.locator(".chip")).to_have_text("neutral")
    expect(console.alert).to_have_count(0)


@pytest.mark.parametrize("gone", ["/support/a", ""])
def test_an_edit_in_a_stale_tab_brings_nothing_back(console, gone):
    console.teach(THREE)
    console.open("examples")
    console.label_button(console.row("first")).press("Enter")
    console.api.ok("DELETE", f"/tasks/{console.task}{gone}")
    console.type("neutral\n")
    expect(console.page.get_by_role("main")).to_contain_text("deleted somewhere else" if gone else "no such task")
    assert console.api.get(f"/tasks/{console.task}/support/a").status_code == 404
    assert console.api.get(f"/tasks/{console.task}").is_success == bool(gone)


def test_an_undo_leaves_what_someone_has_changed_since(console):
    console.teach(THREE)
    console.open("examples")
    console.label_button(console.row("first")).press("Enter")
    console.type("neutral\n")
    expect(console.last_change).to_contain_text("is now")
    console.teach([THREE[0] | {"label": "negative"}])
    console.press("Control+z")
    expect(console.last_change).to_contain_text("1 example changed since")
    expect(console.row("first").locator(".chip")).to_have_text("negative")


def test_searching_and_filtering_show_counts(console):
    console.teach([*reviews(30), {"text": "a rare Zebra", "label": "positive"}, {"unlabelled": "a waiting zebra"}])
    console.open("examples")
    console.field("Show").select_option(label="negative (15)")
    expect(console.row().locator(".chip")).to_have_text(["negative"] * 15)
    console.field("Show").select_option(label="All with a label (31)")
    console.field("Search examples").fill("zebra")
    expect(console.row()).to_contain_text(["a rare Zebra"])
    expect(console.card("Examples")).to_contain_text("1 match")
    console.field("Show").select_option(label="Waiting for a label (1)")
    expect(console.row()).to_contain_text(["a waiting zebra"])


def test_a_page_opens_at_its_top_and_emptying_the_last_goes_back(console):
    console.teach(reviews(41))
    console.open("examples")
    console.activate("Next")
    expect(console.card("Examples")).to_contain_text("Page 2")
    expect(console.row().first).to_be_in_viewport(ratio=1)
    console.activate("Next")
    expect(console.row()).to_have_count(1)
    console.click_twice(console.row().get_by_role("button", name="Delete"))
    expect(console.row()).to_have_count(20)
    assert console.info["total"] == 40


def test_a_failure_is_told_even_if_its_row_has_gone_from_view(console):
    console.teach(THREE)
    console.open("examples")
    with console.holding("/edit") as held:
        console.label_button(console.row("first")).press("Enter")
        console.type("neutral\n")
        console.go("Labels")
        console.wait_for(lambda: held)
        held.pop().abort()
    expect(console.last_change).to_contain_text("was not saved")


def test_a_picker_that_was_open_meanwhile_does_not_drop_a_tag_added_since(console):
    console.teach(TAGGED)
    console.open("examples")
    console.label_button(console.row("second")).press("Enter")
    console.teach([TAGGED[1] | {"labels": ["urgent"]}])
    console.come_back()
    expect(console.row("second").locator(".label-button .chip")).to_have_text("urgent")
    console.type("billing\n\n")
    expect(console.alert).to_contain_text("somewhere else")
    assert console.labels["second text"] == ["urgent"]
