"""Keys, and what is left on screen without one."""

import pytest
from playwright.sync_api import expect

from support.browser import KEY

SECRET = {"fact": "my secret is marmalade ."}


@pytest.mark.parametrize(
    ("key", "told"), [("wrong", "does not know that key"), ("predictor", "can only predict"), ("pâté", "only letters")]
)
def test_a_key_that_will_not_do_is_explained_until_another_is_typed(console, key, told):
    console.page.goto("/")
    expect(console.field("API key")).to_be_focused()
    console.type(f"{key}\n")
    expect(console.alert).to_contain_text(told)
    console.field("API key").fill(KEY)
    expect(console.alert).to_have_count(0)
    console.press("Enter")
    expect(console.field("Search tasks")).to_be_focused()


def test_going_back_after_signing_out_shows_nothing(console):
    console.teach([SECRET])
    page = console.page
    console.open("examples")
    expect(console.row("marmalade")).to_be_visible()
    # What the page holds as it is put away is what the browser would show on coming back.
    page.evaluate("() => addEventListener('pagehide', () => sessionStorage.left = document.body.textContent)")
    page.goto("/health")
    page.goto(f"/#task={console.task}&tab=examples")
    assert "marmalade" not in page.evaluate("() => sessionStorage.left")
    console.button("Sign out").click()
    for _ in range(2):
        page.go_back(wait_until="commit")
    expect(console.field("API key")).to_be_visible()
    assert "marmalade" not in page.content()
    assert console.task not in page.content()


def test_the_next_user_gets_none_of_the_last_ones_undo(console):
    console.teach([SECRET])
    console.open("examples")
    console.row().get_by_role("button", name="Delete").click()
    expect(console.last_change).to_contain_text("Deleted")
    console.api.ok("PUT", f"/tasks/{console.task}", {"kind": "dialogue"}, headers={"Authorization": "Bearer letmein"})
    console.activate("Sign out")
    console.type("letmein\n")
    console.page.get_by_role("link", name=console.task).click()
    console.activate("History")
    expect(console.page.get_by_role("dialog")).to_contain_text("changed nothing yet")
    assert "marmalade" not in console.page.content()


@pytest.mark.parametrize("tab", [None, "examples"])
def test_a_revoked_key_clears_the_screen_with_no_click(console, tab):
    console.teach([SECRET])
    console.page.add_init_script("const every = setInterval; setInterval = (work, ms) => every(work, ms / 50)")
    console.open(tab)
    expect(console.page.locator(".rows > li").first).to_be_visible()
    with console.failing("/tasks", 401):
        expect(console.alert).to_contain_text("no longer works")
    expect(console.field("API key")).to_be_focused()
    assert "marmalade" not in console.page.content()
    assert console.page.evaluate("() => sessionStorage.length") == 0


@pytest.mark.parametrize("status", [503, None])
def test_an_outage_on_reloading_keeps_the_key(console, status):
    console.open()
    with console.failing("/tasks", status):
        console.page.reload()
        expect(console.alert).to_contain_text("The service")
    console.activate("Try again")
    expect(console.field("Search tasks")).to_be_visible()


def test_the_api_docs_need_no_other_site(console):
    console.page.goto("/docs")
    expect(console.page.get_by_text("Teach", exact=True)).to_be_visible()
