"""The web console, in headless Chromium."""

import re

import pytest
from playwright.sync_api import expect, sync_playwright

from support.servers import program, serving
from support.tiny_data import dialogues, reviews

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture(scope="module")
def api(bundles, tmp_path_factory):
    with serving(bundle=bundles, data_dir=tmp_path_factory.mktemp("store"), api_keys="acme:hunter2") as client:
        client.headers["Authorization"] = "Bearer hunter2"
        yield client


@pytest.fixture
def page(browser, api):
    """Fails on any script error, and blocks and fails on any request to another site."""
    page, faults = browser.new_page(base_url=str(api.base_url)), []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    page.route(
        lambda url: not url.startswith(str(api.base_url)),
        lambda route: (faults.append(route.request.url), route.abort()),
    )
    yield page
    page.close()
    assert not faults


def sign_in(page, task=None):
    page.goto(f"/#task={task}" if task else "/")
    page.get_by_label("API key").fill("hunter2")
    page.keyboard.press("Enter")


def test_a_task_is_made_taught_tried_corrected_and_erased(page, api):
    sign_in(page)
    page.get_by_label("Task id").fill("shop")
    page.keyboard.press("Enter")
    rows = "\n".join(f"{example['text']};{example['label']}" for example in reviews(12))
    page.get_by_label("File").set_input_files(
        {"name": "a.csv", "mimeType": "text/csv", "buffer": f"Review;Sentiment\n{rows}".encode()}
    )
    page.get_by_role("button", name="Upload").click()
    expect(page.get_by_role("status")).to_contain_text("12 added")

    page.get_by_label("Text to label").fill("the lamp is great")
    page.keyboard.press("Enter")
    expect(page.locator(".answer")).to_have_text("positive")
    expect(page.get_by_role("meter")).to_have_count(2)
    expect(page.get_by_role("region", name="Try a text")).to_contain_text("Nearest examples")
    page.get_by_role("button", name="Teach as negative").click()
    expect(page.locator(".answer")).to_have_text("negative")

    row = page.get_by_role("region", name="Examples").get_by_role("row").filter(has_text="the lamp is great")
    row.get_by_label("Its label").fill("odd")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Relabelled")
    assert api.ok("GET", "/tasks/shop")["labels"] == {"negative": 6, "odd": 1, "positive": 6}
    row.get_by_role("button", name="Delete").click()
    expect(row).to_have_count(0)

    page.get_by_role("button", name="Cross-validate").click()
    expect(page.locator(".matrix tbody tr")).to_have_count(2)
    counts = page.locator(".matrix tbody td:is(:nth-child(2), :nth-child(3))").all_inner_texts()
    assert sum(map(int, counts)) == 12

    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Erase task").click()
    expect(page.get_by_role("main")).to_contain_text("Choose a task")
    assert api.get("/tasks/shop").status_code == 404


def test_users_text_stays_text_and_fits_a_narrow_screen(page, api):
    api.teach("markup", [{"text": f"{MARKUP} {n}" + "w" * 200, "label": f"{MARKUP}{n % 2}"} for n in range(4)])
    page.set_viewport_size({"width": 360, "height": 640})
    sign_in(page, "markup")
    page.get_by_label("Text to label").fill(MARKUP)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Cross-validate").click()
    for part in (".answer", ".matrix"):
        expect(page.locator(part)).to_contain_text(MARKUP)
    assert page.locator("main img, main b").count() == 0
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 360


def test_a_chat_by_keyboard_alone_streams_replies_and_shows_the_memories(page, api):
    api.teach("sam", dialogues())
    sign_in(page, "sam")
    expect(page.get_by_role("heading", name="sam", exact=True)).to_be_focused()
    for key in ("Tab", "Tab"):
        page.keyboard.press(key)
    page.keyboard.type("what do you do ?\n")
    expect(page.locator("li.assistant")).to_have_text(api.predict("sam", text="what do you do ?")[0]["reply"])
    expect(page.get_by_role("region", name="Chat")).to_contain_text(re.compile("Memories used.*Distance"))


def test_a_wrong_key_and_a_bad_file_are_explained(page, api):
    api.ok("PUT", "/tasks/empty", {"kind": "classification"})
    page.goto("/#task=empty")
    page.get_by_label("API key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("does not know that key")
    sign_in(page, "empty")
    page.get_by_label("File").set_input_files(
        {"name": "a.csv", "mimeType": "text/csv", "buffer": b"text,label\na,x\nb,\n"}
    )
    page.get_by_role("button", name="Upload").click()
    expect(page.get_by_role("status")).to_contain_text("row 3: it has no label")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("API key")).to_be_visible()


def test_the_api_docs_need_no_other_site(page):
    page.goto("/docs")
    expect(page.get_by_text("Teach", exact=True)).to_be_visible()
