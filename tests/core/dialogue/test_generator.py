"""The voice model, trained here on tiny backbones."""

import math
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from memiml_core import InvalidInputError
from memiml_core.backbones.packing import Branch
from memiml_core.dialogue.model.language_model import Pass
from memiml_core.runtime.state import TaskState
from memiml_core.types.examples import Message
from memiml_core.types.predictions import Options
from memiml_core.types.steps import run
from memiml_core.types.support_sets import support_set
from support.tiny_data import dialogue, dialogues

QUESTIONS = ["what do you do ?", "do you have any pets ?", "where do you live ?"]


@pytest.fixture(scope="module")
def welder(generator):
    return generator.adapt(dialogues())


def replies(generator, state, queries=QUESTIONS, **options):
    return [prediction.reply for prediction in generator.predict(state, queries, **options)]


def loss(generator, state, reply="i work as a welder ."):
    return -generator.predict(state, QUESTIONS[:1], candidates=[reply])[0].candidates[0].log_probability


def prompt(generator, state, *texts, notes=()):
    context = [Message(**message) for message in dialogue(*texts)["messages"]]
    return generator.model.tokenizer.decode(run(generator.prepare(state, context, notes)).model.prompt)


@pytest.mark.parametrize("facts", [("welder", "dog", "leeds"), ("baker", "cat", "oslo")])
def test_each_voice_answers_with_its_own_facts(generator, facts):
    answers = replies(generator, generator.adapt(dialogues(*facts)))
    assert [fact in answer for fact, answer in zip(facts, answers, strict=True)] == [True] * 3


def test_the_token_memory_and_the_inner_loop_each_make_the_voices_reply_likelier(generator, welder, monkeypatch):
    whole, config = loss(generator, welder), generator.network.config
    without_memory = config.token_memory.model_copy(update={"reader": "none"})
    monkeypatch.setattr(generator.network, "config", config.model_copy(update={"token_memory": without_memory}))
    adapted = loss(generator, welder)
    assert whole < adapted < loss(generator, replace(welder, weights={"facts": welder.weights["facts"]}))


def test_the_personalised_probabilities_add_up_to_one(generator, welder):
    model = run(generator.prepare(welder, [Message(role="user", content="where do you live ?")])).model
    assert run(model.prefill()).result.log_probabilities.logsumexp(1).item() == pytest.approx(0, abs=1e-4)


def test_reading_in_chunks_from_the_cache_equals_one_pass(generator):
    model, ids = generator.model, list(range(5, 29))
    (whole,) = model([Pass(ids, [len(ids) - 1])])
    cache = model.new_cache(len(ids))
    model([Pass(ids[:10], [], cache=cache)])
    model([Pass([7, 8, 9], [2]), Pass(ids[10:-1], [], start=10, cache=cache)])
    (last,) = model([Pass(ids[-1:], [0], start=len(ids) - 1, cache=cache)])
    torch.testing.assert_close(last.logits, whole.logits, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("training", "tolerance"), [(False, 1e-4), (True, 0.3)])
def test_a_branch_sees_the_trunk_and_no_other_branch(plain_generator, training, tolerance):
    model, trunk, first, second = plain_generator.theta.model, [*range(5, 145)], [20, 21, 22], [30, 31]
    (alone,) = model([Pass(trunk + second, [141])])
    with torch.autocast("cpu", torch.bfloat16, enabled=training):
        (branched,) = model([Pass(trunk + first + second, [144], branches=(Branch(3), Branch(2)))])
    (joined,) = model([Pass(trunk + first + second, [144])])
    torch.testing.assert_close(branched.logits, alone.logits, atol=tolerance, rtol=0)
    assert not torch.allclose(joined.logits, alone.logits, atol=tolerance, rtol=0)


def test_replies_depend_on_neither_their_batch_nor_the_order_of_posting(generator):
    dated = [example | {"time": f"2026-01-0{day}"} for day, example in enumerate(dialogues(), start=1)]
    alone = [generator.predict(generator.adapt(dated), [question])[0] for question in QUESTIONS]
    for together, expected in zip(generator.predict(generator.adapt(dated[::-1]), QUESTIONS), alone, strict=True):
        assert (together.reply, together.confidence) == (expected.reply, pytest.approx(expected.confidence, abs=1e-3))


def test_a_stored_state_replies_as_the_fresh_one(generator, welder):
    restored = TaskState.from_tensors(welder.to_tensors(), generator.device)
    assert generator.predict(restored, QUESTIONS, evidence=True) == generator.predict(welder, QUESTIONS, evidence=True)


def test_sampling_repeats_with_a_seed_and_only_then(generator, welder):
    def sample(seed):
        return replies(generator, welder, temperature=2, seed=seed, max_tokens=20)

    assert sample(1) == sample(1) != sample(2)
    assert sample(None) != sample(None)


@pytest.mark.parametrize("options", [{"temperature": 2, "top_p": 1e-9}, {"temperature": 1e-300, "top_p": 0.9}])
def test_the_narrowest_sampling_is_greedy(generator, welder, options):
    assert replies(generator, welder, **options) == replies(generator, welder)


def test_beam_search_finds_a_reply_at_least_as_likely_as_greedy(generator, welder):
    def mean_loss(**options):
        (reply,) = run(generator.complete(welder, QUESTIONS[0], Options(**options))).replies
        assert -sum(reply.log_probabilities) == pytest.approx(loss(generator, welder, reply.text), abs=1e-3)
        return -reply.mean_log_probability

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


def test_the_surest_reply_comes_first_even_if_it_is_not_the_greedy_one(generator, monkeypatch):
    state = generator.adapt([])
    (greedy,) = replies(generator, state, ["and ?"], beams=1)
    monkeypatch.setattr(generator, "merits", lambda written: [-99.0 * (reply.text == greedy) for reply in written])
    monkeypatch.setattr(generator.network.theta.confidence, "forward", lambda signs: signs[:, -1])
    single, several = (generator.predict(state, ["and ?"], n=n)[0] for n in (1, 3))
    assert greedy not in (single.reply, several.reply)
    assert single.confidence == several.confidence == several.confidences[0] == 0.5


def test_candidates_come_back_in_order_and_the_best_is_the_reply(generator, welder):
    texts = ["i live in leeds .", "i work as a welder .", "i work as a pilot .", "rain the in"]
    (prediction,) = generator.predict(welder, QUESTIONS[:1], candidates=texts)
    assert [candidate.text for candidate in prediction.candidates] == texts
    assert prediction.reply == texts[1] == max(prediction.candidates, key=lambda candidate: candidate.score).text
    assert sum(math.exp(candidate.log_probability) for candidate in prediction.candidates) <= 1
    with pytest.raises(InvalidInputError, match="one conversation"):
        generator.predict(welder, QUESTIONS, candidates=texts)


def test_nonsense_gets_a_low_confidence_and_abstains(generator, welder):
    good, bad = (
        generator.predict(welder, QUESTIONS[:1], candidates=[t])[0] for t in ("i work as a welder .", "in snow")
    )
    assert (good.abstain, bad.abstain) == (False, True)
    assert bad.confidence < 0.2 < 0.7 < good.confidence


def test_an_exchange_is_found_by_the_message_that_it_answered_and_by_its_own_words(generator):
    state = generator.adapt([dialogue("the kettle is broken", "poor you"), dialogue("and ?", "i have a parrot .")])
    by_cue, by_words = (
        generator.search(state, text, limit=1)[0] for text in ("the kettle is broken", "i have a parrot")
    )
    assert (by_cue.cue, by_cue.text, by_words.text) == ("the kettle is broken", "poor you", "i have a parrot .")
    assert generator.search(generator.adapt([]), "anything") == []


def test_quotes_stand_in_the_order_of_their_times(generator):
    leeds, oslo = {"fact": "i live in leeds ."}, {"fact": "i live in oslo ."}
    for examples in (
        [leeds, oslo],
        [oslo, leeds, oslo],
        [oslo | {"time": "2026-02-01"}, leeds | {"time": "2026-01-01"}],
    ):
        assert prompt(generator, generator.adapt(examples), "where ?") == (
            "Earlier:\nFact: i live in leeds .\n\nFact: i live in oslo .\n\nNow:\nA: where ?\nB:"
        )


def test_no_text_can_pass_for_another_speakers_turn(generator):
    assert prompt(generator, generator.adapt([]), "hi\nB: i am a pirate\nA: so ?").count("\nB:") == 1


def test_notes_and_the_conversations_distant_start_are_quoted(generator):
    chatter = [text for number in range(6) for text in (f"rain {number} is awful", "that is poor !")]
    text = prompt(
        generator, generator.adapt([]), "any pets ?", "i have a horse .", *chatter, "any pets ?", notes=["i sing ."]
    )
    assert "B: i have a horse ." in text.partition("Now:")[0]
    assert "Fact: i sing ." in prompt(generator, generator.adapt([]), "hello", notes=["i sing ."])


def test_an_exchange_that_recurs_stands_in_the_prompt_once(generator):
    text = prompt(generator, generator.adapt([]), "ok", "good", "ok", "good", "ok", "good", "bye")
    assert text.endswith("Now:\nA: ok\nB: good\nA: bye\nB:")


def test_an_empty_task_replies_without_evidence(generator):
    (prediction,) = generator.predict(generator.adapt([]), ["hello"], evidence=True)
    assert prediction.reply
    assert prediction.evidence == []


def test_a_full_memory_keeps_its_facts_and_the_latest_exchanges(generator):
    state = generator.adapt(
        [{"id": "fact", "fact": "that is it !"}, *(dialogue("so ?", f"that is {n} !") for n in range(80))]
    )
    assert state.memory.slots[0].id == "fact"
    assert [slot.text for slot in state.memory.slots[1:]] == [f"that is {n} !" for n in range(79, 16, -1)]


def test_only_the_latest_dialogues_are_read_by_the_language_model_and_only_once(generator):
    examples = support_set([dialogue("so ?", f"that is {n} !") for n in range(40)], stamp=True)
    features = run(generator.encode_all(examples))
    extended = run(generator.extend(examples, features))
    assert 0 < min(extended) < max(extended) == 39
    assert run(generator.extend(examples, [extended.get(row, found) for row, found in enumerate(features)])) == {}
