"""Working through the queue of unlabelled texts, and the report."""

import re

from playwright.sync_api import expect

from support.tiny_data import reviews

TRUTH = {example["text"]: example["label"] for example in reviews(12, seed=1)}
PILE = [{"unlabelled": text} for text in TRUTH]
KEYS = {"negative": "1", "positive": "2"}


def asked(console):
    expect(console.button("Skip")).to_be_enabled()
    return console.page.locator(".asked .text").inner_text()


def test_a_job_from_nothing_by_keyboard_alone(console):
    console.open()
    console.field("Name").focus()
    console.type(f"{console.task}\n")
    console.field("New label").focus()
    for label, description in (("positive", "great and lovely"), ("negative", "awful and broken")):
        console.type(label)
        console.press("Tab")
        console.type(f"{description}\n")
    console.field("Texts, one on each line").focus()
    console.page.keyboard.insert_text("\n".join(TRUTH) + "\n")
    console.press("Tab", "Enter")
    expect(console.page.get_by_role("group", name="Labelling keys")).to_be_focused()
    expect(console.card("What is this text?")).to_contain_text("awful and broken")
    console.press("z")  # There is no label to undo, and the texts must stay.
    given = {}
    for _ in range(8):
        console.press(KEYS[given.setdefault(text := asked(console), TRUTH[text])])
    expect(console.card("What is this text?")).to_contain_text("4 waiting")
    assert console.labels == given
    assert all(example["picked_for_review"] for example in console.stored if "text" in example)
    low, high = console.api.ok("GET", f"/tasks/{console.task}/report")["accuracy_interval"]
    expect(console.card("How good it is")).to_contain_text(f"between {low:.0%} and {high:.0%}")
    console.press(KEYS[TRUTH[asked(console)]])
    expect(console.card("How good it is").get_by_role("img", name=re.compile("to .* with 9"))).to_be_visible()


def test_accepting_skipping_and_undoing(console):
    console.teach([*reviews(6), *PILE])
    console.open("label")
    first = asked(console)
    console.press("s")
    second, guess = asked(console), console.page.locator(".guess strong").inner_text()
    console.press("Enter")
    expect(console.card("What is this text?")).to_contain_text("11 waiting")
    assert (console.labels[second], first in console.labels) == (guess, False)
    console.press("z")
    expect(console.page.locator(".asked")).to_have_text(second)
    assert (console.info["labelled"], console.info["unlabelled"]) == (6, 12)
    console.press("/")
    console.type("odd\n")
    expect(console.button("odd")).to_be_visible()
    assert console.labels[second] == "odd"


def test_a_double_click_or_a_held_key_labels_one_text(console):
    console.teach([*reviews(6), *PILE])
    console.open("label")
    asked(console)
    console.click_twice(console.button("positive"))
    expect(console.card("What is this text?")).to_contain_text("11 waiting")
    for _ in range(3):
        console.page.keyboard.down("1")
    console.page.keyboard.up("1")
    expect(console.card("What is this text?")).to_contain_text("is now “negative”")
    console.page.wait_for_timeout(200)
    assert console.info["unlabelled"] == 10


def test_labels_given_faster_than_they_are_saved_all_arrive_and_a_failed_one_says_so(console):
    console.teach([*reviews(6), *PILE])
    console.open("label")
    texts = []
    with console.holding("/edit"):
        for _ in range(3):
            texts.append(asked(console))
            console.press("1")
    expect(console.card("What is this text?")).to_contain_text("9 waiting")
    with console.failing("/edit"):
        texts.append(asked(console))
        console.press("1")
        expect(console.alert).to_contain_text("was not saved")
    console.activate("Try again")
    expect(console.card("What is this text?")).to_contain_text("8 waiting")
    assert [console.labels[text] for text in set(texts)] == ["negative"] * 4


def test_tags_are_ticked_by_their_keys(console):
    console.teach([{"text": e["text"], "labels": [e["label"]]} for e in reviews(6)] + PILE)
    console.open("label")
    text = asked(console)
    for label, key in KEYS.items():
        if console.button(label).get_attribute("aria-pressed") == "false":
            console.press(key)
    console.press("Enter")
    expect(console.card("What is this text?")).to_contain_text("11 waiting")
    assert sorted(console.labels[text]) == ["negative", "positive"]


def test_a_confusion_opens_its_examples_with_a_fix_in_place(console):
    examples = reviews(40)
    console.teach([*examples[1:], examples[0] | {"label": "negative"}])
    report = console.api.ok("GET", f"/tasks/{console.task}/report")
    (confusion,) = (c for c in report["confusions"] if c["label"] == "negative")
    console.open("report")
    console.card("Confusions").locator("summary").filter(has_text=re.compile("^negative")).press("Enter")
    expect(console.row()).to_have_count(confusion["count"])
    console.activate("Change to “positive”", console.row(examples[0]["text"]))
    expect(console.row(examples[0]["text"]).locator(".chip")).to_have_text("positive")
    assert console.labels[examples[0]["text"]] == "positive"
    expect(console.row()).to_have_count(confusion["count"])

    console.field("Confidence bar").press("End")
    point = report["coverage"][0]
    told = console.card("Choose a confidence bar").get_by_role("status").inner_text()
    shown = [float(number) / 100 for number in re.findall(r"([\d.]+)%", told)]
    assert all(abs(x - point[name]) <= 0.0051 for x, name in zip(shown, point, strict=True))
    console.activate("Measure again", console.card("Report (out of date)"))
    expect(console.card("Report")).to_contain_text("Probably between")


def test_missed_and_extra_tags_are_fixed_one_tag_at_a_time(console):
    examples = [{"text": e["text"], "labels": [e["label"]]} for e in reviews(40)]
    console.teach([*examples[1:], examples[0] | {"labels": ["negative"]}])
    console.open("report")
    expect(console.card("Report")).to_contain_text("F1 score")
    for title, tag, fixed in (
        ("Extra tags", "positive", ["negative", "positive"]),
        ("Missed tags", "negative", ["positive"]),
    ):
        console.card(title).locator("summary").filter(has_text=tag).press("Enter")
        row = console.card(title).locator("li.example").filter(has_text=examples[0]["text"])
        console.activate(re.compile("Change to"), row)
        expect(row.locator(".chip")).to_have_text(fixed)
        assert console.labels[examples[0]["text"]] == fixed


def test_every_error_among_77_labels_can_be_reached(console):
    console.teach([example | {"label": f"intent_{n % 77}"} for n, example in enumerate(reviews(231))])
    confusions = console.api.ok("GET", f"/tasks/{console.task}/report")["confusions"]
    console.open("report")
    card = console.card("Confusions")
    expect(card).to_contain_text(f"{sum(c['count'] for c in confusions)} in all")
    while (more := console.button(re.compile("Show more"), card)).count():
        more.press("Enter")
    expect(card.locator("summary .figure")).to_have_text([str(c["count"]) for c in confusions])
    assert console.page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")
