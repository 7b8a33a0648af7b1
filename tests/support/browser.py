"""The console in Chromium: shorthand for what a user does, and for a service that is slow or failing."""

import re
from contextlib import contextmanager

from playwright.sync_api import expect

KEY = "hunter2"
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 740}
PAST_A_DOUBLE_CLICK_MS = 520

_CUT_OFF = """() => [...document.querySelectorAll("main :is(button, a, input, select, textarea, .chip)")]
  .filter((element) => element.checkVisibility() && !element.closest(".scroll, .unseen"))
  .filter((element) => {
    const { left, right } = element.getBoundingClientRect();
    const isClipped = element.matches("button, .chip") && element.scrollWidth > element.clientWidth + 1;
    return left < 0 || right > innerWidth || isClipped;
  })
  .map((element) => element.outerHTML.slice(0, 200))
  .concat(document.documentElement.scrollWidth > innerWidth ? ["The page scrolls sideways."] : [])"""


class Console:
    def __init__(self, page, api, task, axe):
        self.page, self.api, self.task, self._axe = page, api, task, axe

    def open(self, tab=None, task=None):
        """Signs in if need be. `tab=None` is the list of tasks."""
        is_new = self.page.url == "about:blank"
        self.page.goto(f"/#task={task or self.task}&tab={tab}" if tab else "/#")
        if is_new:
            self.field("API key").fill(KEY)
            self.page.keyboard.press("Enter")
        expect(self.page.get_by_role("heading", level=1)).not_to_have_text("Sign in")
        if tab:
            expect(self.page.get_by_role("navigation", name="This task")).to_be_visible()

    def go(self, tab):
        self.page.get_by_role("navigation", name="This task").get_by_role("link", name=tab, exact=True).click()

    def teach(self, examples):
        return self.api.teach(self.task, examples)["ids"]

    def create(self, kind, **settings):
        self.api.ok("PUT", f"/tasks/{self.task}", {"kind": kind, **settings})

    @property
    def info(self):
        return self.api.ok("GET", f"/tasks/{self.task}")

    @property
    def stored(self):
        return self.api.ok("GET", f"/tasks/{self.task}/support?limit=1000")["examples"]

    @property
    def labels(self):
        """Each labelled text's label, or labels."""
        return {e["text"]: e.get("label", e.get("labels")) for e in self.stored if "text" in e}

    def field(self, name):
        return self.page.get_by_label(name, exact=True).filter(visible=True)

    def button(self, name, within=None):
        return (within or self.page).get_by_role("button", name=name, exact=isinstance(name, str))

    def card(self, title):
        return self.page.get_by_role("region", name=title, exact=isinstance(title, str))

    def row(self, text=""):
        return self.page.locator("li.example").filter(has_text=text, visible=True)

    def label_button(self, within):
        return self.button(re.compile("change the label"), within)

    @property
    def alert(self):
        return self.page.get_by_role("alert")

    @property
    def last_change(self):
        return self.page.get_by_role("status", name="Last change")

    def type(self, text):
        self.page.keyboard.type(text)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def undo(self):
        self.activate("Undo", self.last_change)
        expect(self.last_change).to_contain_text("Undone")

    def choose_file(self, name, content):
        content = content.encode() if isinstance(content, str) else content
        self.page.locator("input[type=file]").set_input_files({"name": name, "mimeType": "", "buffer": content})

    def activate(self, name, within=None):
        """Presses a button by keyboard, once it can be pressed."""
        expect(button := self.button(name, within)).to_be_enabled()
        button.press("Enter")

    def download(self, button):
        with self.page.expect_download() as download:
            self.activate(button)
        return download.value.suggested_filename, download.value.path().read_bytes()

    def click_twice(self, target):
        """In one place, 300 ms apart, whatever is there by then."""
        target.scroll_into_view_if_needed()
        box = target.bounding_box()
        for pause in (300, 0):
            self.page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
            self.page.wait_for_timeout(pause)

    def come_back(self):
        """As when the user returns from another window."""
        self.page.evaluate("() => dispatchEvent(new Event('focus'))")

    def wait_for(self, condition):
        for _ in range(1500):
            if condition():
                return
            self.page.wait_for_timeout(20)
        raise TimeoutError("The condition never held.")

    @contextmanager
    def holding(self, path):
        """Requests whose address has `path` wait in the given list until the block ends, or they are let go."""
        held, pattern = [], re.compile(path)
        self.page.route(pattern, hold := lambda route: held.append(route))
        yield held
        self.page.route(pattern, lambda route: route.continue_())
        while held:
            held.pop(0).continue_()
        self.page.unroute(pattern, hold)

    @contextmanager
    def failing(self, path, status=None):
        """They get that status, or with none their connection breaks."""

        def fail(route):
            route.fulfill(status=status, json={"detail": "examples[0].label: a fault."}) if status else route.abort()

        self.page.route(pattern := re.compile(path), fail)
        yield
        self.page.unroute(pattern, fail)

    def check_page(self):
        """Nothing is out of reach or cut off, and axe-core finds nothing serious."""
        assert self.page.evaluate(_CUT_OFF) == []
        if not self.page.evaluate("() => 'axe' in window"):
            self.page.evaluate(self._axe)
        found = self.page.evaluate("() => axe.run({ resultTypes: ['violations'], preload: false })")
        assert found["passes"]
        serious = [fault for fault in found["violations"] if fault["impact"] in ("serious", "critical")]
        assert [(fault["id"], [node["html"] for node in fault["nodes"]]) for fault in serious] == []
