"""The batched engine, in the layout that a GPU uses: many conversations to a block of the cache."""

from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from memiml_core import load_bundle
from memiml_core.backbones.caches import Cache, CachePool
from memiml_core.dialogue.decoding import decoder
from memiml_core.dialogue.decoding.sampler import NOISE_PLACES, Sampling
from memiml_core.dialogue.decoding.speculation import Guesser
from memiml_core.dialogue.model.language_model import Pass
from memiml_core.types.predictions import Options
from memiml_core.types.steps import gather, merge, run
from support.tiny_data import dialogue, dialogues

QUESTIONS = ["what do you do ?", "do you have any pets ?", "where do you live ?", "and ?"]
OPTIONS = [{}, {"beams": 1}, {"n": 2}, {"beams": 3}, {"temperature": 1, "top_p": 0.9, "seed": 3, "n": 2}]


@pytest.fixture(scope="module")
def exact(dialogue_bundle):
    return load_bundle(dialogue_bundle, "cpu", "fp32")


@pytest.fixture(scope="module")
def pooled(dialogue_bundle):
    learner = load_bundle(dialogue_bundle, "cpu", "fp32")
    model = learner.model
    model.pools[model.dtype, model.device] = CachePool(*model.cache_shape(), model.dtype, model.device, 2**23)
    return learner


@pytest.fixture(scope="module")
def voices(exact):
    """Of different sizes. One has fewer slots than a position reads, and one has no token memory."""
    supports = [dialogues(), dialogues("baker", "cat", "oslo")[:2], [dialogue("so ?", "no")], [{"fact": "i sing ."}]]
    return [exact.adapt(support) for support in supports]


def answer_together(learner, voices, asked):
    jobs = (learner.complete(voices[v], question, Options(max_tokens=12, **how)) for v, question, how in asked)
    return [done.prediction for done in run(gather(jobs, width=16, cost=10**6))]


asking = st.tuples(st.integers(0, 3), st.sampled_from(QUESTIONS), st.sampled_from(OPTIONS))


@given(asked=st.lists(asking, min_size=2, max_size=6))
def test_conversations_that_share_a_block_get_the_replies_that_they_get_alone(exact, pooled, voices, asked):
    for together, one in zip(answer_together(pooled, voices, asked), asked, strict=True):
        (alone,) = answer_together(exact, voices, [one])
        assert (together.reply, together.replies) == (alone.reply, alone.replies)
        assert together.confidence == pytest.approx(alone.confidence, abs=1e-3)


class Operators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.counts[str(operator)] += 1
        return operator(*args, **kwargs or {})


class Syncs(TorchFunctionMode):
    """Calls that would wait for a GPU."""

    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.count += function.__name__ in ("tolist", "item", "cpu", "numpy", "__bool__", "__int__", "__float__")
        return function(*args, **kwargs or {})


def steps_of(learner, voices, count):
    """The merged calls that read so many conversations' prompts, and that write their next tokens."""
    options = Options(n=2, temperature=1, top_p=0.9, seed=0)
    jobs = [learner.complete(voices[n % 3], "what do you do " + "? " * (n % 4), options) for n in range(count)]
    calls = [next(job) for job in jobs]
    for is_writing in (False, True):
        for number, job in enumerate(jobs):
            while not (
                (call := calls[number])
                and call.function == learner.engine.step
                and bool(call.items[0].replies[0]) == is_writing
            ):
                calls[number] = job.send(call and call.function(call.items))
        yield merge(calls)


def test_operator_calls_and_syncs_in_a_step_do_not_grow_with_the_batch(pooled, voices):
    def counts(size):
        found = []
        for call in steps_of(pooled, voices, size):
            with Syncs() as syncs, Operators() as operators:
                call.function(call.items)
            found.append((operators.counts, syncs.count))
        return found

    few, many = counts(4), counts(24)
    for (operators, syncs), (more_operators, more_syncs) in zip(few, many, strict=True):
        assert more_operators.total() <= operators.total()
        assert sum(n for name, n in more_operators.items() if "attention" in name) == 2  # One for each layer.
        assert more_syncs == syncs == 1


def test_replies_share_their_prompt_and_see_no_other_lane(exact):
    model, prompt, first, second = exact.model, list(range(5, 65)), [20, 21, 22], [30, 31, 32, 33, 34]
    cache = model.new_cache(len(prompt))
    model([Pass(prompt, [], cache=cache)])
    cache.branch(len(prompt), 2)
    model([Pass([9, 9, 9], [], start=60, cache=cache), Pass(second[:-1], [], start=60, cache=cache, lane=1)])
    lanes = model([Pass(first, [2], start=60, cache=cache), Pass(second[-1:], [0], start=64, cache=cache, lane=1)])
    for found, reply in zip(lanes, (first, second), strict=True):
        (alone,) = model([Pass(prompt + reply, [len(prompt + reply) - 1])])
        torch.testing.assert_close(found.logits, alone.logits, atol=1e-4, rtol=0)
    assert cache.block.capacity < 2 * len(prompt) + 64


def test_a_reply_that_outlasts_its_rivals_is_the_greedy_one_and_streams(exact, voices, monkeypatch):
    (greedy,), pieces = run(exact.complete(voices[3], "and ?", Options(beams=1))).replies, []
    monkeypatch.setattr(decoder, "_RACE_STEPS", 2)
    monkeypatch.setattr(decoder, "_RIVALS_SHORTFALL", 99)
    monkeypatch.setattr(Guesser, "guess", lambda *_: [])
    (raced,) = run(exact.complete(voices[3], "and ?", Options(), on_text=lambda _, text: pieces.append(text))).replies
    assert greedy.tokens > 3
    assert raced.log_probabilities == pytest.approx(greedy.log_probabilities, abs=1e-4)
    assert "".join(pieces) == greedy.text


def test_a_row_is_lent_again_once_it_is_dropped_and_holds_nothing_of_before():
    pool = CachePool(2, (1, 4), torch.float32, torch.device("cpu"), 2**16)
    kept, dropped = Cache(pool, 10), Cache(pool, 10)
    dropped.store.fill_(torch.nan)
    del dropped
    again = Cache(pool, 10)
    assert (again.block, again.row, kept.row) == (kept.block, 1, 0)
    assert not again.store.any()


@pytest.mark.parametrize("how", [{"beams": 1}, {"temperature": 0.7, "seed": 2}, {"n": 2}])
def test_guessing_ahead_saves_steps_and_changes_no_reply(exact, voices, monkeypatch, how):
    def answers():
        jobs, replies, steps = [exact.complete(voices[0], q, Options(**how)) for q in QUESTIONS], [], Counter()
        for job in jobs:
            replies.append(run(job, lambda: steps.update(["calls"]) or torch.no_grad()).replies[0].text)
        return replies, steps["calls"]

    replies, steps = answers()
    monkeypatch.setattr(Guesser, "guess", lambda *_: [])
    plain_replies, plain_steps = answers()
    assert replies == plain_replies
    assert steps < plain_steps


def test_a_guess_follows_the_longest_match_to_the_end_of_its_turn():
    guesser = Guesser([1, 2, 3, 4, 5, 0, 9, 2, 3, 7, 7, 0], end_of_turn=0)
    assert (guesser.guess([1, 2, 3], 9), guesser.guess([8, 2, 3], 1), guesser.guess([5, 8], 9)) == ([4, 5], [7], [])


@pytest.mark.parametrize(
    ("temperature", "top_p", "shares"), [(1, 1, [5, 3, 2]), (0.5, 1, [25, 9, 4]), (1, 0.7, [5, 3, 0])]
)
def test_samples_follow_the_probabilities(exact, temperature, top_p, shares):
    tokens, rows = exact.model.tokenizer.tokens("i do work"), 4000
    scores = torch.full((rows, exact.model.backbone.config.vocab_size), -50.0)
    scores[:, tokens] = torch.tensor([0.5, 0.3, 0.2]).log()
    places = torch.randint(NOISE_PLACES, (rows,), generator=torch.Generator().manual_seed(1)).tolist()
    drawn = exact.engine.sampler.rank(scores, [Sampling(temperature, top_p, place) for place in places])[0][:, 0]
    found = [(drawn == token).float().mean().item() for token in tokens]
    assert found == pytest.approx([share / sum(shares) for share in shares], abs=0.03)
