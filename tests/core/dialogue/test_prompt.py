"""Exchanges, the removal of partners' details, and the choice of quotes. None needs a model."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memiml_core.dialogue.prompt.exchanges import CUE_LENGTH, LINE_LENGTH, Exchange, exchanges_of
from memiml_core.dialogue.prompt.layout import Quote
from memiml_core.dialogue.prompt.privacy import KINDS, WORD, Detail, completed, private_words, redacted, texts_of
from memiml_core.dialogue.prompt.quoting import by_priority
from memiml_core.types.examples import Dialogue, Fact, Message
from memiml_core.types.steps import run


def chat(*turns):
    roles = {"A": "user", "B": "assistant"}
    return Dialogue(messages=[Message(role=roles[turn[0]], content=turn[3:]) for turn in turns])


def without_details(exchanges, **tagged):
    """As if the tagger had found only the first use of each given word."""
    kinds, found = {word: KINDS.index(kind) for kind, words in tagged.items() for word in words}, []
    for text in texts_of(exchanges):
        found.append([Detail(*m.span(), kinds.pop(m[0])) for m in WORD.finditer(text) if m[0] in kinds])
    texts = list(map(redacted, texts_of(exchanges), run(completed(exchanges, found))))
    return list(zip(texts[::2], texts[1::2], strict=True))


def test_each_of_the_voices_messages_keeps_the_turn_that_it_answered():
    assert list(
        exchanges_of(chat("B: Hi", "A: I'm a nurse.", "A: You?", "B: Welding.", "B: It  pays.", "A: Nice"))
    ) == [
        ("", "Hi"),
        ("I'm a nurse. You?", "Welding."),
        ("I'm a nurse. You?", "It pays."),
    ]


@given(st.lists(st.sampled_from(["Filler here.", "word", "x" * 500, "a-b", "Why?", "\n"]), min_size=1, max_size=150))
def test_a_long_message_is_cut_into_lines_that_lose_nothing(words):
    text = " ".join([*words, "I keep bees."])
    lines = [line.text for line in exchanges_of(Fact(fact=text))]
    assert max(map(len, lines)) <= LINE_LENGTH
    assert "".join("".join(lines).split()) == "".join(text.split())
    assert len(next(exchanges_of(chat(f"A: {text}", "B: Oh"))).cue) <= CUE_LENGTH + 3


def test_a_number_or_address_that_the_partner_typed_is_theirs_even_inside_a_link():
    exchange = Exchange(
        "Order #48213, kim@post.example", "48213 is at https://a.example/t/48213, and kim@post.example."
    )
    assert without_details([exchange]) == [("Order [number], [contact]", "[number] is at [contact] and [contact].")]


def test_the_voices_own_number_stays_though_the_partner_repeats_it():
    exchanges = [
        Exchange("Phone?", "Call 0800 5550."),
        Exchange("0800 5550?", "Yes, 0800 5550. See https://a.example/77."),
    ]
    assert without_details(exchanges) == exchanges


def test_a_detail_found_once_goes_from_the_whole_dialogue():
    exchanges = [
        Exchange("I'm Mark O'Neil", "mark's refund is $129.00"),
        Exchange("Thanks", "Bye MARK, 129.00 is sent"),
    ]
    assert without_details(exchanges, name=["Mark", "O'Neil"], amount=["$129.00"]) == [
        ("I'm [name]", "[name]'s refund is [amount]"),
        ("Thanks", "Bye [name], [amount] is sent"),
    ]


def test_a_name_is_private_unless_the_voice_uses_the_word_more_often():
    assert run(private_words(["Will", "kim"], ["Will do.", "Will you come?"])) == ["Kim", "kim"]


def test_many_near_facts_do_not_crowd_out_the_dialogues():
    facts = [Quote(Exchange("", f"fact {n}"), True, n) for n in range(20)]
    said = [Quote(Exchange("hi", f"line {n}"), False, n) for n in range(3)]
    assert by_priority(facts + said)[:6] == facts[:4] + said[:2]


@pytest.mark.parametrize(
    ("link", "stays"),
    [
        ("https://heron.example/returns.", True),
        ("www.heron.example", True),
        ("heron.example/priya", False),
        ("priya.heron.example/photos", False),
        ("heron.example/xkqzvw", False),
        ("heron.example/Abele", False),
        ("heron.example/pay/tulip", False),
        ("heron.example/tulip-moon", False),
        ("heron.example/pay?id=k", False),
    ],
)
def test_a_tagged_link_stays_only_if_it_is_a_public_page(link, stays):
    tagged = [[], [Detail(0, 5, KINDS.index("name")), Detail(11, 11 + len(link), KINDS.index("contact"))]]
    text = f"Priya, see {link}"
    assert (
        redacted(text, run(completed([Exchange("", text)], tagged))[1])
        == f"[name], see {link if stays else '[contact]'}"
    )
