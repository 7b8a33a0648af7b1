"""Trains the paper's generator: the key network, the values, the language model, then Algorithm 1."""

import math
import random
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from memiml_core.dialogue.model.language_model import Pass, UserWeights
from memiml_core.dialogue.paper.learner import PaperLearner
from memiml_core.dialogue.paper.network import GeneratorNetwork
from memiml_core.dialogue.paper.transcript import LINE_LENGTH
from memiml_core.dialogue.prompt.exchanges import Exchange, exchanges_of
from memiml_core.dialogue.prompt.layout import Transcript
from memiml_core.runtime.state import TaskState
from memiml_core.types import steps
from memiml_core.types.examples import Dialogue, Fact
from memiml_training.datasets.dialogues.personachat import held_out_speakers, training_speakers
from memiml_training.datasets.dialogues.speakers import Speaker
from memiml_training.datasets.own_tasks import own_speakers
from memiml_training.dialogue.episodes import episodes_of
from memiml_training.engine.encoding import centre_keys
from memiml_training.engine.recipe import GeneratorRecipe
from memiml_training.engine.stages import Figures, Run, trainable

_LINES_A_STEP, _KEY_SCALE = 32, 15.0
_MOST_SUPPORT, _MOST_REPLIES, _EPISODE_WORDS = 8, 8, 200
_VALIDATION_SPEAKERS = 24


class PaperTrainer:
    def __init__(self, run: Run, network: GeneratorNetwork, recipe: GeneratorRecipe, data: Path) -> None:
        self._run, self._network, self._recipe = run, network, recipe
        self._learner = PaperLearner(network, "training")
        path = data / recipe.path
        train, valid = (
            own_speakers(path) if path.is_file() else (training_speakers(path), held_out_speakers(path, "valid", 1))
        )
        self._train = [speaker for speaker in train if episodes_of(speaker, _EPISODE_WORDS)]
        self._valid = [speaker for speaker in valid if episodes_of(speaker, _EPISODE_WORDS)][:_VALIDATION_SPEAKERS]
        self._lines, self._valid_lines = _lines_of(self._train), _lines_of(self._valid)[: 4 * _LINES_A_STEP]

    def fit(self) -> None:
        run, recipe, network = self._run, self._recipe, self._network
        theta, config = network.theta, recipe.model
        run.depends_on(config.keys, self._lines)
        if recipe.start is None:
            centre_keys(run, network.keys, [self._learner.passage(line) for line in self._lines[:256]])
        run.stage(
            "keys",
            recipe.keys,
            trainable(keys=network.keys),
            lambda _, rng: self._key_loss(self._draw(rng)),
            lambda: {"loss": self._key_loss(self._valid_lines).item()},
        )
        run.depends_on(config.language_model, config.value_size, config.imitation.hidden)
        run.stage(
            "values",
            recipe.values,
            trainable(values=theta.values, words=theta.model.value_words, omega=network.omega),
            lambda _, rng: self._value_loss(self._draw(rng)),
            lambda: {"loss": self._value_loss(self._valid_lines).item()},
        )
        run.depends_on(config)
        run.stage(
            "language-model",
            recipe.language_model,
            {name: weight for name, weight in trainable(model=theta.model).items() if "value_words" not in name},
            lambda _, rng: self._reply_loss(rng, rng.choice(self._train), adapt=False),
            lambda: self._validate(adapt=False),
            lambda name: 5.0 if "soft_token" in name else 1.0,  # It starts further from its goal than LoRA does.
        )
        run.stage(
            "meta",
            recipe.meta,
            trainable(theta=theta, omega=network.omega),
            lambda _, rng: (
                self._reply_loss(rng, rng.choice(self._train), True) + 0.2 * self._value_loss(self._draw(rng))
            ),
            lambda: self._validate(adapt=True),
            lambda name: 15.0 if name.startswith("theta.head") else 1.0,
        )

    def _draw(self, rng: random.Random) -> list[Exchange]:
        return rng.sample(self._lines, min(len(self._lines), _LINES_A_STEP))

    def _key_loss(self, lines: Sequence[Exchange]) -> Tensor:
        """A message should find the line that answered it, among the others."""
        network = self._network.keys
        with self._run.autocast():
            keys = network(
                [network.windows(cue or text)[-1] for cue, text in lines] + [*map(self._learner.passage, lines)]
            )
        cues, passages = keys.float().split(len(lines))
        return cross_entropy(_KEY_SCALE * cues @ passages.T, torch.arange(len(lines), device=keys.device))

    def _value_loss(self, lines: Sequence[Exchange]) -> Tensor:
        """The LSTM's word loss, and ω's L^rec (line 8)."""
        theta, slots = self._network.theta, steps.run(self._learner.slots_of(lines))
        with self._run.autocast():
            replies = [theta.model.tokenizer.tokens(line.text) for line in lines]
            words = theta.values.word_loss(theta.model, slots["values"], replies)
        return words + self._network.omega.reconstruction_loss(slots["cues"], slots["values"])

    def _reply_loss(self, rng: random.Random, speaker: Speaker, adapt: bool) -> Tensor:
        """One task of Algorithm 1, in which each reply has the prompt and V̂ that serving would give it."""
        learner, tokenizer, support = self._learner, self._learner.model.tokenizer, speaker.past[-_MOST_SUPPORT:]
        excerpts = rng.choice(episodes_of(speaker, _EPISODE_WORDS)).excerpts
        replies = [(e.messages[:turn], e.messages[turn].content) for e in excerpts for turn in e.turns][:_MOST_REPLIES]
        with torch.no_grad():  # Lines 5 to 7, and 10 to 12.
            memory = steps.run(learner.write_memory(support, steps.run(learner.encode_all(support))))
            models = [
                steps.run(learner.prepare(TaskState("dialogue", memory), context)).model for context, _ in replies
            ]
        user = self._adapt(support) if adapt else {}
        passes, targets = [], []
        for model, (_, text) in zip(models, replies, strict=True):
            transcript = Transcript.starting_with(model.prompt)
            transcript.add_reply(tokenizer.tokens(text), tokenizer.end_of_turn, 0)
            passes.append(Pass(transcript.ids, transcript.outputs, model.value, user=user))
            targets += transcript.targets
        with self._run.autocast():
            logits = torch.cat([output.logits for output in self._network(passes)])
        return cross_entropy(logits, torch.tensor(targets, device=logits.device))

    def _adapt(self, support: Sequence[Dialogue | Fact]) -> UserWeights:
        """Line 9. The head's loop needs full precision. LoRA's runs the backbone itself, so it takes the backbone's."""
        with self._run.autocast() if self._network.config.adapts == "lora" else nullcontext():
            return steps.run(self._network.adapt(support, self._recipe.meta.second_order), self._run.autocast)

    def _validate(self, adapt: bool) -> Figures:
        losses = [self._reply_loss(random.Random(0), speaker, adapt).item() for speaker in self._valid]
        return {"perplexity": math.exp(sum(losses) / len(losses))}


def _lines_of(speakers: Sequence[Speaker]) -> list[Exchange]:
    return [line for speaker in speakers for dialogue in speaker.new for line in exchanges_of(dialogue, LINE_LENGTH)]
