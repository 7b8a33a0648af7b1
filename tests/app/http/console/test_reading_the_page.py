"""Every view can be read and reached, at both widths, whatever the users' text."""

import re

import pytest
from playwright.sync_api import expect

from support.browser import DESKTOP, PHONE
from support.tiny_data import reviews

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
URL = f"https://example.com/{'w' * 300}"
LABELS = (f"{MARKUP}{'L' * 150}", "__proto__")

pytestmark = pytest.mark.parametrize("screen", [DESKTOP, PHONE], ids=["desktop", "phone"])


def check(console, part):
    expect(part.filter(visible=True).first).to_be_visible()
    assert console.page.locator("main img, main b").count() == 0
    console.check_page()


def test_a_task_of_labels(console, screen):
    page = console.page
    page.emulate_media(color_scheme="dark" if screen is PHONE else "light")
    console.task += "n" * 110
    examples = reviews(12, labels=LABELS)
    console.teach([*examples, {"text": f"{MARKUP} {URL}", "label": LABELS[0]}, {"unlabelled": f"{MARKUP} {URL * 3}"}])
    console.teach([examples[0] | {"label": LABELS[1]}, {"label": LABELS[0], "description": URL}])
    console.open("label")
    expect(page.locator(".headline")).to_be_visible()
    check(console, page.locator(".choices"))
    console.go("Try it")
    console.field("Text to label").fill(f"{MARKUP} {URL}")
    check(console, console.card("Nearest examples").filter(has_text=MARKUP))
    console.go("Examples")
    console.activate(re.compile("^Delete"), console.row().first)
    check(console, console.button("Undo"))
    console.label_button(console.row(URL)).press("l")
    check(console, page.get_by_role("option", name=MARKUP))
    console.press("Escape")
    console.go("Labels")
    check(console, console.card("Labels").filter(has_text=URL))
    console.activate("Edit __proto__")
    check(console, page.get_by_role("dialog"))
    console.press("Escape")
    console.go("Report")
    page.locator("summary").filter(visible=True).first.click()
    check(console, console.row())
    console.go("Files")
    check(console, console.card("Upload a file"))
    console.choose_file(f"{'n' * 100}.csv", f"text,label,{MARKUP}\n{URL},{LABELS[0]},x")
    page.get_by_text("More options").click()
    check(console, page.get_by_role("list", name="The first of them"))
    console.go("Settings")
    check(console, console.field("Model"))
    console.open()
    check(console, page.locator(".task-link"))
    console.activate("Sign out")
    check(console, console.field("API key"))


def test_a_voice(console, screen):
    console.page.emulate_media(color_scheme="light" if screen is PHONE else "dark")
    console.create("dialogue", voice=LABELS[0])
    console.teach([{"fact": f"i like {MARKUP} {URL}"}])
    console.open("chat")
    console.field("Message to reply to").fill(f"{MARKUP} {URL}")
    console.press("Enter")
    check(console, console.card("Memories used").get_by_role("listitem"))
    console.go("Examples")
    check(console, console.row())
