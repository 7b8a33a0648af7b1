"""Stage one for the key network: a partner's message should find the lines that a reply would draw on."""

import random
import re
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, pad, softplus

from memiml_core.dialogue.prompt.lines import Line, lines_of
from memiml_core.dialogue.prompt.transcript import ANSWER_COSINE
from memiml_core.method.keys import Tokens
from memiml_training.datasets.personachat import Persona
from memiml_training.dialogue.episodes import EpisodeMaker
from memiml_training.dialogue.interviews import Question, statements
from memiml_training.engine.encoding import centre_keys
from memiml_training.engine.recipe import Schedule
from memiml_training.engine.stages import Figures, Run, trainable

_PERSONAS, _PAIRS_EACH, _SCALE = 6, 3, 15.0
_SELF_DISCLOSURE = re.compile(r"\b(i|my)\b")

Pair = tuple[str, str]
"""A cue, and the passage that it should find."""


class RetrievalStage:
    def __init__(self, run: Run, maker: EpisodeMaker, train: Sequence[Persona], valid: Sequence[Persona]) -> None:
        self._run, self._maker, self._train, self._valid = run, maker, train, valid
        self._network = maker.network.keys

    def centre(self) -> None:
        drawn = [self._draw(random.Random(seed), self._train) for seed in range(8)]
        centre_keys(self._run, self._network, [tokens for texts in drawn for tokens in self._inputs(*texts)])

    def fit(self, schedule: Schedule) -> None:
        self._run.stage("keys", schedule, trainable(keys=self._network), self._loss, self._validate)

    def _loss(self, number: int, rng: random.Random) -> Tensor:
        conversation = cross_entropy(*self._conversation_scores(rng, self._train))
        if number % 4:
            support, questions = self._maker.biographer.invent(rng, facts=18, unknown=8, chatter=5)
            lines = [line for example in support for line in lines_of(example)]
        else:
            persona = rng.choice(self._train)
            lines = [line for dialogue in persona.dialogues[:5] for line in lines_of(dialogue)][:64]
            questions = self._maker.interviewer.questions(rng, [line.text for line in lines], 8)
        return conversation + (self._question_loss(questions, lines) if questions else 0)

    def _question_loss(self, questions: Sequence[Question], lines: Sequence[Line]) -> Tensor:
        """An answer should come first, above `ANSWER_COSINE`, and every other line below that."""
        scores = self._scores([q.text for q in questions], [line.passage for line in lines]) - _SCALE * ANSWER_COSINE
        right = torch.tensor([[x.text in q.answers for x in lines] for q in questions], device=scores.device)
        unsure = torch.tensor([[x.text in q.doubtful for x in lines] for q in questions], device=scores.device)
        too_near = pad(scores.masked_fill(right | unsure, -torch.inf), (0, 1)).logsumexp(1)
        too_far = (softplus(-scores) * right).sum(1) / right.sum(1).clamp(min=1)
        return (too_near + too_far).mean()

    def _conversation_scores(self, rng: random.Random, personas: Sequence[Persona]) -> tuple[Tensor, Tensor]:
        scores = self._scores(*self._draw(rng, personas))
        return scores, torch.arange(len(scores), device=scores.device)

    def _validate(self) -> Figures:
        batches = [self._conversation_scores(random.Random(seed), self._valid) for seed in range(20)]
        return {"top-1 recall": torch.cat([s.argmax(1) == right for s, right in batches]).float().mean().item()}

    def _draw(self, rng: random.Random, personas: Sequence[Persona]) -> tuple[list[str], list[str]]:
        """Cues; and their passages in the same order, then the same speakers' small talk as distractors."""
        pairs: list[Pair] = []
        distractors = []
        for persona in rng.sample(personas, min(len(personas), _PERSONAS)):
            lines = [line for dialogue in persona.dialogues for line in lines_of(dialogue)]
            pairs += _pairs(rng, persona, lines)
            distractors += [line.passage for line in rng.sample(lines, min(len(lines), 2)) if not statements(line.text)]
        return [cue for cue, _ in pairs], [passage for _, passage in pairs] + distractors

    def _inputs(self, cues: Sequence[str], passages: Sequence[str]) -> list[Tokens]:
        windows, prefix = self._network.windows, self._network.config.line_prefix
        return [windows(cue)[0] for cue in cues] + [windows(passage, prefix)[0] for passage in passages]

    def _scores(self, cues: Sequence[str], passages: Sequence[str]) -> Tensor:
        with self._run.autocast():
            keys: Tensor = self._network(self._inputs(cues, passages)).float()
        return _SCALE * keys[: len(cues)] @ keys[len(cues) :].T


def _pairs(rng: random.Random, persona: Persona, lines: Sequence[Line]) -> list[Pair]:
    """Real turns in which the speaker talks about themself."""
    personal = [line for line in lines if line.cue != line.text and _SELF_DISCLOSURE.search(line.text)] or lines
    pairs = []
    for line in rng.sample(personal, min(len(personal), _PAIRS_EACH)):
        # A line's own wording echoes its cue. The fact behind it does not, and is what other dialogues share.
        facts = [fact for fact in persona.facts if _long_words(fact) & _long_words(line.text)]
        pairs.append((line.cue, rng.choice(facts) if facts and rng.random() < 0.6 else line.passage))
    return pairs


def _long_words(text: str) -> set[str]:
    return set(re.findall(r"\b(?!have|like|love|that|with|favorite|very|really)[a-z]{4,}", text))
