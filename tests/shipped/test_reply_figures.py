"""Floors under the default generator's figures, on written voices that its language model never trained on."""

import math
from statistics import fmean

import pytest

from memiml_training.datasets.dialogues.written import VOICES, read_written
from memiml_training.evaluation.replies.measures import word_f1


@pytest.fixture(scope="module")
def cases(shipped):
    """Each is its voice's task, the conversation so far, and the written reply."""
    found = []
    for name in ("facts", "desks", "lives"):
        # The recipe trains nothing on the voices of `second` from 0.1 to 0.15.
        unseen = [each for each in read_written(VOICES / f"second/{name}.txt") if 0.1 <= each.position < 0.15]
        speaker = max(unseen, key=lambda speaker: speaker.position)
        shipped.teach(f"written-{name}", [example.model_dump(mode="json") for example in speaker.past])
        for dialogue in speaker.new[:6]:
            *context, reply = (message.model_dump() for message in dialogue.messages)
            found.append((f"written-{name}", context, reply["content"]))
    return found


def perplexity(shipped, cases):
    scored = [shipped.predict(task, messages=context, candidates=[reply])[0] for task, context, reply in cases]
    words = sum(len(reply.split()) + 1 for _, _, reply in cases)
    return math.exp(-sum(each["candidates"][0]["log_probability"] for each in scored) / words)


def test_a_voices_replies_are_likely_and_far_less_so_in_another_voice(shipped, cases):
    swapped = [(cases[number - 6][0], context, reply) for number, (_, context, reply) in enumerate(cases)]
    in_its_voice, in_another = perplexity(shipped, cases), perplexity(shipped, swapped)
    assert in_its_voice < 7
    assert in_another > 20 * in_its_voice


def test_replies_share_their_words_with_the_written_ones(shipped, cases):
    scores = [word_f1(shipped.predict(task, messages=context)[0]["reply"], reply) for task, context, reply in cases]
    assert fmean(scores) > 0.38
