"""Chatting with a voice, and teaching it by the way."""

import re

import pytest
from playwright.sync_api import expect

from support.browser import PHONE
from support.tiny_data import THINGS, dialogues

FACT = {"id": "pet", "fact": "i have a parrot ."}


def say(console, text):
    """Returns the messages that the service was asked to go on from."""
    with console.page.expect_request(re.compile("/predict")) as asked:
        console.field("Message to reply to").fill(text)
        console.press("Enter")
    return [message["content"] for message in asked.value.post_data_json["messages"]]


def use_first(console):
    reply = console.button(re.compile("^Use: ")).first
    expect(reply).to_be_enabled()
    text = console.page.locator("li.suggestion > p").first.inner_text()
    reply.press("Enter")
    return text


def test_suggestions_come_with_their_confidence_and_memories_and_teach_when_used(console):
    console.create("dialogue", voice="Sam")
    console.teach(dialogues())
    (expected,) = console.api.predict(console.task, text="what do you do ?", n=3, evidence=True)
    console.open("chat")
    say(console, "what do you do ?")
    chat = console.card("Chat with Sam")
    expect(chat.locator("li.suggestion .figure")).to_have_text([f"{c:.0%} sure" for c in expected["confidences"]])
    expect(chat.locator("li.suggestion > p")).to_have_text(expected["replies"])
    expect(console.card("Memories used")).to_contain_text(f"Them: {expected['evidence'][0]['cue']}")
    reply = use_first(console)
    expect(console.last_change).to_contain_text("Added")

    assert say(console, "any pets ?") == ["what do you do ?", reply, "any pets ?"]
    expect(console.button(re.compile("^Edit: ")).first).to_be_enabled()
    console.button(re.compile("^Edit: ")).first.press("Enter")
    console.field("The reply as it should be").fill("just a goldfish\n")
    console.press("Enter")
    expect(console.last_change).to_contain_text("goldfish")
    taught = [[message["content"] for message in example["messages"]] for example in console.stored]
    assert ["what do you do ?", reply] in taught
    assert ["any pets ?", "just a goldfish"] in taught

    console.page.get_by_label("Learn from the replies").uncheck()
    say(console, "where do you live ?")
    use_first(console)
    expect(chat.locator(".bubble")).to_have_count(6)
    assert console.info["total"] == len(taught)


@pytest.mark.parametrize("where", ["here", "elsewhere"])
def test_a_deleted_fact_leaves_the_open_chat(console, where):
    console.teach([FACT])
    console.open("chat")
    console.page.get_by_label("Learn from the replies").uncheck()
    say(console, "do you have any pets ?")
    use_first(console)
    say(console, "what pets ?")
    expect(console.card("Memories used")).to_contain_text("parrot")
    if where == "here":
        console.go("Examples")
        console.activate(re.compile("^Delete"))
        expect(console.last_change).to_contain_text("Deleted")
        console.go("Chat")
        expect(console.card("Memories used")).not_to_contain_text("parrot")
    else:
        console.api.ok("DELETE", f"/tasks/{console.task}/support/pet")
    assert say(console, "really ?") == ["what pets ?"] * (where == "elsewhere") + ["really ?"]
    expect(console.button("Write my own")).to_be_visible()
    expect(console.card("Memories used")).not_to_contain_text("parrot")


def test_starting_over_during_a_reply_keeps_no_turn(console):
    console.teach(dialogues())
    console.open("chat")
    with console.holding("/predict"):
        say(console, "what do you do ?")
        console.activate("Start over")
    expect(console.page.locator(".bubble, .suggestion")).to_have_count(0)
    assert say(console, "any pets ?") == ["any pets ?"]


def test_a_reply_that_fails_can_be_asked_for_again(console):
    console.teach(dialogues())
    console.open("chat")
    with console.failing("/predict", 429):
        say(console, "what do you do ?")
        expect(console.alert).to_contain_text("busy")
    console.activate("Try again")
    use_first(console)
    expect(console.page.locator(".bubble")).to_have_count(2)


@pytest.mark.parametrize("screen", [PHONE])
def test_on_a_phone_each_reply_arrives_on_screen(console):
    console.teach([*dialogues(), *({"fact": f"i like my {thing} ."} for thing in THINGS)])
    console.open("chat")
    for text in ("what do you do ?", "any pets ?", "where do you live ?", "i like my lamp ."):
        console.page.evaluate("() => scrollBy(0, 1000)")  # As after reading the memories.
        say(console, text)
        expect(console.button("Write my own")).to_be_visible()
        for part in (console.page.locator("li.suggestion").first, console.field("Message to reply to")):
            expect(part).to_be_in_viewport(ratio=0.99)
        use_first(console)
