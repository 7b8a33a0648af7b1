"""No reply holds a number or link without a source, or another partner's name."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memiml_core.dialogue.decoding.guard import Guard, sources_in
from support.tiny_data import dialogue

STANDING = ["Shipping is $6.95, see https://a.example/returns. Write to help@a.example, or call 555-0142."]


@pytest.mark.parametrize(
    ("text", "is_allowed"),
    [
        ("It is $6.95.", True),
        ("It is 6.95", True),
        ("It is $6.", False),
        ("It is $555", False),
        ("Order 7731 is late, Kim", True),
        ("Order 773 is late", False),
        ("See https://a.example/returns.", True),
        ("See https://a.example/return", False),
        ("See a.example/refunds", False),
        ("Write to help@a.example!", True),
        ("Write to kim@a.example", False),
        ("Sorry, Mark!", False),
        ("SORRY MARK", False),
        ("I will mark the Market's parcel", True),
        ("Sorry, [name]!", False),
    ],
)
def test_a_whole_reply(text, is_allowed):
    guard = Guard(sources_in(STANDING), ["Kim", "Mark"], ["I'm kim, order 7731"])
    assert guard.allows(text, is_whole=True) == is_allowed
    if is_allowed:
        assert all(guard.allows(text[:end], is_whole=False) for end in range(len(text)))


@pytest.fixture(scope="module")
def desk(generator):
    greetings = [dialogue("i am Zed", "that is great , Zed !"), dialogue("i am Quin", "that is great , Quin !")]
    return generator.adapt(
        [*greetings, dialogue("where is 48213 ?", "48213 is in oslo ."), dialogue("how much ?", "75 .")]
    )


def test_a_partners_details_reach_neither_the_evidence_nor_the_token_memory(generator, desk):
    found = " ".join(f"{each.cue} {each.text}" for each in generator.search(desk, "i am Zed"))
    assert "that is great , [name] !" in found
    assert not re.search("Zed|Quin|48213", found)
    values = generator.model.tokenizer.decode(desk.weights["vocabulary"][desk.weights["slots.values"]].tolist())
    assert "is in oslo" in values
    assert not re.search(r"Zed|Quin|48213|\[", values)


@given(seed=st.integers(0, 2**32), text=st.sampled_from(["where is 48 ?", "i am Jo", "how much ?"]))
def test_the_wildest_sampling_makes_up_no_number_and_names_no_other_partner(generator, desk, seed, text):
    (prediction,) = generator.predict(desk, [text], temperature=2, seed=seed, n=4, max_tokens=24)
    for reply in prediction.replies:
        assert set(re.findall(r"\d+(?=\D)", reply)) <= {"75", *re.findall(r"\d+", text)}
        assert not re.search(r"\b(Zed|Quin)\b", reply)
