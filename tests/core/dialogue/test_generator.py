from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from memiml_core.dialogue.decoding.logit_rules import StyleStats
from memiml_core.dialogue.model.language_model import Pass
from memiml_core.dialogue.prompt.lines import lines_of
from memiml_core.dialogue.prompt.transcript import MARKERS
from memiml_core.types.examples import Dialogue, Fact, Message
from memiml_core.types.predictions import Options
from memiml_core.types.steps import run
from support.tiny_data import dialogues

QUESTIONS = ["what do you do ?", "do you have any pets ?", "where do you live ?"]


@pytest.fixture(scope="module")
def welder(generator):
    return generator.adapt(dialogues())


def say(*texts):
    return [Message(role=("user", "assistant")[turn % 2], content=text) for turn, text in enumerate(texts)]


def replies(generator, state, queries=QUESTIONS, **options):
    return [prediction.reply for prediction in generator.predict(state, queries, **options)]


def loss(generator, state, reply="i work as a welder ."):
    decoder, _ = run(generator.decoder(state, say(QUESTIONS[0]), Options()))
    return run(decoder.loss(run(decoder.read_prompt()), reply))


def test_a_users_own_support_makes_their_reply_likelier(generator, welder):
    assert loss(generator, welder) < loss(generator, generator.adapt(dialogues("baker", "cat", "oslo"))) - 0.5


def test_the_inner_loop_and_the_value_each_reach_the_output(generator, welder):
    assert loss(generator, welder) < loss(generator, replace(welder, weights={}))
    memory = welder.memory
    other = type(memory)(memory.slots, memory.keys, cues=memory.columns["cues"], values=-memory.columns["values"])
    assert abs(loss(generator, replace(welder, memory=other)) - loss(generator, welder)) > 1e-3


def test_decoding_in_chunks_from_the_cache_equals_one_pass(generator):
    model, ids = generator.network.theta.model, [*MARKERS, *range(5, 25)]
    value = torch.randn(1, model.value_size)
    (whole,) = model([Pass(ids, [len(ids) - 1], value)])
    cache = model.new_cache(len(ids))
    model([Pass(ids[:10], [], value, 0, cache)])
    model([Pass([7, 8, 9], [2]), Pass(ids[10:-1], [], value, 10, cache)])
    (last,) = model([Pass(ids[-1:], [0], value, len(ids) - 1, cache)])
    torch.testing.assert_close(last.logits, whole.logits, atol=1e-4, rtol=0)


def test_replies_do_not_depend_on_their_batch_or_the_supports_order(generator, welder):
    alone = [replies(generator, welder, [question])[0] for question in QUESTIONS]
    assert replies(generator, generator.adapt(dialogues()[::-1])) == alone


def test_sampling_repeats_with_a_seed_and_only_then(generator, welder):
    def sample(seed):
        return replies(generator, welder, temperature=1.5, seed=seed)

    assert sample(1) == sample(1) != sample(2)
    assert sample(None) != sample(None)


@pytest.mark.parametrize("options", [{"temperature": 2, "top_p": 1e-9}, {"temperature": 1e-300, "top_p": 0.9}])
def test_the_narrowest_sampling_is_greedy(generator, welder, options):
    assert replies(generator, welder, **options) == replies(generator, welder)


def test_beam_search_finds_a_reply_at_least_as_likely_as_greedy(generator, welder):
    def mean_loss(**options):
        (reply,) = run(generator.complete(welder, QUESTIONS[0], Options(**options))).replies
        assert reply.finished
        return loss(generator, welder, reply.text) / reply.tokens

    assert mean_loss(beams=5) <= mean_loss() + 1e-4


@given(
    n=st.integers(1, 4),
    max_tokens=st.integers(1, 12),
    how=st.sampled_from([{}, {"beams": 3}, {"temperature": 2, "seed": 5}, {"stop": ["as a", "o"]}]),
)
def test_suggestions_are_distinct_bounded_and_equal_to_their_streamed_pieces(generator, welder, n, max_tokens, how):
    pieces = [""] * n

    def on_text(number, text):
        pieces[number] += text

    options = Options(n=n, max_tokens=max_tokens, **how)
    done = run(generator.complete(welder, QUESTIONS[0], options, on_text=on_text))
    texts = [reply.text for reply in done.replies]
    assert texts == pieces[: len(texts)]
    assert all(reply.tokens <= max_tokens and "\n" not in reply.text for reply in done.replies)
    if options.stop:
        assert not any(stop in text for stop in options.stop for text in texts)
    else:
        assert len(set(texts)) == n


def test_a_string_of_oks_does_not_get_one_reply_again(generator, welder):
    said = []
    for _ in range(6):
        said += ["ok"]
        said += replies(generator, welder, [say(*said)], max_tokens=8)
    assert len(set(said[1::2])) == 6


def test_a_reply_keeps_to_the_users_casing_and_punctuation(generator):
    state = generator.adapt([{"fact": "Well, I work as a welder."}, {"fact": "Yes, I have a dog!"}])
    for reply in replies(generator, state):
        assert not reply[0].islower()
        assert " ." not in reply
        assert "i" not in reply.split()
    assert StyleStats.of(["hi , i am fine ."]) == (0, 0, 0, 6)


def test_an_empty_task_replies_without_evidence(generator):
    (prediction,) = generator.predict(generator.adapt([]), ["hello"], evidence=True)
    assert prediction.reply
    assert prediction.evidence == []


def test_only_the_voices_words_become_lines():
    messages = say("I am a nurse. What do you do?", "Welding.", "Nice.", "It pays the bills, and I like sparks.")
    assert [line.passage for line in lines_of(Dialogue(messages=messages))] == [
        "What do you do? Welding.",
        "It pays the bills, and I like sparks.",
    ]


def test_a_long_message_is_cut_into_lines_that_lose_nothing():
    text = "This is a sentence of filler. " * 40 + "x" * 500 + " I keep bees."
    lines = [line.text for line in lines_of(Fact(fact=text))]
    assert max(map(len, lines)) <= 200
    assert "".join(lines).replace(" ", "") == text.replace(" ", "")


def test_facts_outlast_small_talk_in_a_full_memory(generator):
    chatter = [{"messages": [{"role": "assistant", "content": f"that is {n} !"}]} for n in range(80)]
    state = generator.adapt([*chatter, {"id": "fact", "fact": "that is 7 !"}])
    assert len(state.memory.slots) == 32
    assert "fact" in {slot.id for slot in state.memory.slots}
