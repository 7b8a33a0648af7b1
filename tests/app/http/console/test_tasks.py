"""Making, finding, setting and erasing tasks."""

import re

from playwright.sync_api import expect

from support.tiny_data import reviews


def test_a_mistyped_name_finds_nothing_and_makes_nothing(console):
    console.create("classification")
    console.open()
    console.type("no-such-tsak\n")
    expect(console.page.get_by_role("status")).to_contain_text("No task has that")
    console.page.goto("/#task=no-such-tsak")
    expect(console.card("There is no such task")).to_be_visible()
    assert console.api.get("/tasks/no-such-tsak").status_code == 404


def test_a_name_that_is_taken_is_refused_with_its_kind(console):
    console.create("dialogue")
    console.open()
    console.field("Name").fill(console.task)
    console.press("Enter")
    expect(console.alert).to_contain_text("replies in a voice")
    assert console.info["kind"] == "dialogue"
    console.field("Name").fill("émile")
    expect(console.alert).to_have_count(0)
    console.press("Enter")
    expect(console.alert).to_contain_text("letters a to z")


def test_making_the_task_that_the_address_names_opens_it(console):
    console.open()
    console.page.goto(f"/#task={console.task}")
    console.page.get_by_role("radio", name="Several labels").check()
    console.activate("Create task")
    expect(console.card("Start with your texts")).to_be_visible()
    assert console.info["kind"] == "multilabel"


def test_any_of_many_tasks_is_a_few_keys_away(console):
    for number in range(40):
        console.api.ok("PUT", f"/tasks/many-{number:02}", {"kind": "classification"})
    console.open()
    expect(console.page.locator(".task-link")).to_have_count(12)
    console.type("MANY-37")
    expect(console.page.locator(".task-link")).to_have_count(1)
    console.press("Enter")
    expect(console.page.get_by_role("heading", name="many-37")).to_be_focused()
    console.press("Tab", "Tab")
    expect(console.page.get_by_role("link", name="Labelling", exact=True)).to_be_focused()


def test_a_slow_search_does_not_overwrite_a_later_one(console):
    for name in ("apple", "banana"):
        console.api.ok("PUT", f"/tasks/{name}", {"kind": "classification"})
    console.open()
    with console.holding("q=apple") as held:
        console.field("Search tasks").fill("apple")
        console.wait_for(lambda: held)
        console.field("Search tasks").fill("banana")
        expect(console.page.locator(".task-link strong")).to_have_text(["banana"])
    console.page.wait_for_timeout(200)
    expect(console.page.locator(".task-link strong")).to_have_text(["banana"])


def test_settings_are_saved_and_erasing_asks_first(console):
    console.teach(reviews(4))
    console.open("settings")
    console.field("Model").select_option("tiny-dmin")
    console.field("Erase the task by itself").select_option("86400")
    console.activate("Save")
    expect(console.card("Settings")).to_contain_text("Saved.")
    assert (console.info["chosen_model"], console.info["ttl_seconds"]) == ("tiny-dmin", 86400)
    console.activate("Erase task…")
    console.press("Escape")
    expect(console.button("Erase task…")).to_be_focused()
    assert console.info["total"] == 4
    console.activate("Erase task…")
    console.activate("Erase for good")
    expect(console.field("Search tasks")).to_be_visible()
    assert console.api.get(f"/tasks/{console.task}").status_code == 404


def test_messages_do_not_follow_to_the_next_task(console):
    console.teach(reviews(4))
    console.api.teach("next-task", reviews(4))
    console.open("examples")
    console.row().first.get_by_role("button", name="Delete").click()
    expect(console.last_change).to_contain_text("Deleted")
    with console.failing("/edit"):
        console.row().last.get_by_role("button", name="Delete").click()
        expect(console.alert).to_contain_text("cannot be reached")
    console.open("examples", "next-task")
    expect(console.page.get_by_role("heading", level=1)).to_have_text("next-task")
    expect(console.alert).to_have_count(0)
    expect(console.last_change).to_be_empty()


def test_the_services_refusals_are_put_in_the_pages_words(console):
    console.create("classification")
    support, too_long = f"/tasks/{console.task}/support", "x" * 100_001
    refusals = [
        console.api.post(support, json={"examples": [{"text": "a", "label": "x" * 201}]}),
        console.api.post(support, json={"examples": [{"text": too_long, "label": "a"}]}),
        console.api.post(support, json={"examples": [{"text": " ", "label": "a"}]}),
        console.api.post(support, json={"examples": [{"text": "a", "label": "a"}, {"text": "b", "label": "A"}]}),
        console.api.post(support, json={"examples": [{"fact": "a"}]}),
        console.api.post(f"/tasks/{console.task}/predict", json={"text": "a"}),
        console.api.post(f"/tasks/{console.task}/relabel", json={"from": "a", "to": "b"}),
        console.api.get("/tasks/absent"),
    ]
    console.page.goto("/")
    for refusal in refusals:
        assert refusal.is_client_error
        reword = (
            "async ([status, detail]) => (await import('/console/service/wording.js')).inPlainWords(status, detail)"
        )
        told = console.page.evaluate(reword, [refusal.status_code, refusal.json()["detail"]])
        assert re.fullmatch(r"[A-Z'][^\[`/]+\.", told)
        assert not re.search(r"\b(PUT|POST|GET|String|wrong)\b", told)
