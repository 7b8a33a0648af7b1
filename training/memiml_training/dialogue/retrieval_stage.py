"""Stage one for the key network: a partner's message should find the lines that a reply would draw on."""

import random
import re
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from memiml_core.dialogue.lines import Line, lines_of
from memiml_core.keys import KeyNetwork, Tokens
from memiml_training.datasets.personachat import Persona
from memiml_training.dialogue.interviews import Interviewer, statements
from memiml_training.encoding import centre_keys
from memiml_training.recipe import Schedule
from memiml_training.stages import Figures, Run, trainable

_PERSONAS, _PAIRS_EACH, _SCALE = 10, 4, 15.0
_SELF_DISCLOSURE = re.compile(r"\b(i|my)\b")

Pair = tuple[str, str]
"""A cue, and the passage that it should find."""


def tune_retrieval(
    run: Run,
    network: KeyNetwork,
    train: Sequence[Persona],
    valid: Sequence[Persona],
    interviewer: Interviewer,
    schedule: Schedule,
) -> None:
    def draw(rng: random.Random, personas: Sequence[Persona]) -> tuple[list[Tokens], int]:
        """Cues, then their passages in the same order, then the same speakers' small talk as distractors."""
        pairs: list[Pair] = []
        distractors = []
        for persona in rng.sample(personas, min(len(personas), _PERSONAS)):
            lines = [line for dialogue in persona.dialogues for line in lines_of(dialogue)]
            pairs += _pairs(rng, persona, lines, interviewer)
            distractors += [line.passage for line in rng.sample(lines, 2) if not statements(line.text)]
        passages = [passage for _, passage in pairs] + distractors
        inputs = [network.windows(cue)[0] for cue, _ in pairs]
        return inputs + [network.windows(text, network.config.line_prefix)[0] for text in passages], len(pairs)

    def scores(rng: random.Random, personas: Sequence[Persona]) -> tuple[Tensor, Tensor]:
        inputs, count = draw(rng, personas)
        with run.autocast():
            keys = network(inputs).float()
        return _SCALE * keys[:count] @ keys[count:].T, torch.arange(count, device=run.device)

    def validate() -> Figures:
        batches = [scores(random.Random(seed), valid) for seed in range(12)]
        return {"top-1 recall": torch.cat([s.argmax(1) == right for s, right in batches]).float().mean().item()}

    centre_keys(run, network, [tokens for seed in range(4) for tokens in draw(random.Random(seed), train)[0]])
    run.stage("keys", schedule, trainable(keys=network), lambda _, rng: cross_entropy(*scores(rng, train)), validate)


def _pairs(rng: random.Random, persona: Persona, lines: Sequence[Line], interviewer: Interviewer) -> list[Pair]:
    """Real turns in which the speaker talks about themself, and one made-up direct question."""
    personal = [line for line in lines if line.cue != line.text and _SELF_DISCLOSURE.search(line.text)] or lines
    pairs = []
    for line in rng.sample(personal, min(len(personal), _PAIRS_EACH - 1)):
        # A line's own wording echoes its cue. The fact behind it does not, and is what other dialogues share.
        facts = [fact for fact in persona.facts if _long_words(fact) & _long_words(line.text)]
        pairs.append((line.cue, rng.choice(facts) if facts and rng.random() < 0.6 else line.passage))
    stated = [s for text in [*persona.facts, *(line.text for line in lines)] for s in statements(text)]
    return pairs + [(interviewer.ask(rng, s), s.line) for s in rng.sample(stated, min(len(stated), 1))]


def _long_words(text: str) -> set[str]:
    return set(re.findall(r"[a-z]{4,}", text)) - {
        "have",
        "like",
        "love",
        "that",
        "with",
        "favorite",
        "very",
        "really",
    }
