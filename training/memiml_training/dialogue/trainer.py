"""Trains a generator: the key network, the values, the language model, then Algorithm 1."""

import math
import random
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from memiml_core.dialogue.model.language_model import UserWeights
from memiml_core.dialogue.model.network import GeneratorNetwork
from memiml_core.dialogue.prompt.lines import Line, lines_of
from memiml_core.types import steps
from memiml_core.types.examples import Dialogue, Message
from memiml_training.datasets.own_tasks import personas
from memiml_training.datasets.personachat import Persona, read_personas, valid_half
from memiml_training.dialogue.activations import Activations
from memiml_training.dialogue.episodes import Episode, EpisodeMaker, Help, Query
from memiml_training.dialogue.retrieval_stage import RetrievalStage
from memiml_training.engine.recipe import GeneratorRecipe
from memiml_training.engine.stages import Figures, Run, trainable

_VALUE_BATCH = 128
_MOST_MESSAGES = 20
_VALIDATION_PERSONAS = 24
_HELP: dict[Help, float] = {"none": 0.08, "values": 0.14, "quotes": 0.78}
"""Withholding the quotes at times makes the model use V̂; withholding both prepares it for an empty task."""


class GeneratorTrainer:
    def __init__(self, run: Run, network: GeneratorNetwork, recipe: GeneratorRecipe, data: Path) -> None:
        self.run, self.network, self.recipe = run, network, recipe
        path = data / recipe.path
        self.train, valid = (
            personas(path) if path.is_file() else (read_personas(path, "train"), valid_half(path, "tune"))
        )
        self.valid = valid[:_VALIDATION_PERSONAS]
        self.dialogues = [(persona, dialogue) for persona in self.train for dialogue in persona.dialogues]
        self.lines = [line for _, dialogue in self.dialogues for line in lines_of(dialogue)]
        self.activations = Activations(run, network.keys)
        self.episodes = EpisodeMaker(network, self.activations, self.train, restyle=not path.is_file())

    def fit(self) -> None:
        run, recipe, theta, omega = self.run, self.recipe, self.network.theta, self.network.omega
        config = recipe.model
        run.depends_on(config.keys, [dialogue.digest for _, dialogue in self.dialogues])
        retrieval = RetrievalStage(run, self.episodes, self.train, self.valid)
        if recipe.start is None:
            retrieval.centre()
        retrieval.fit(recipe.keys)

        run.depends_on(config.language_model, config.value_size, config.imitation.hidden)
        value_weights = trainable(values=theta.values, words=theta.model.value_words, omega=omega)
        run.stage("values", recipe.values, value_weights, self._values_step, self._validate_values)

        run.depends_on(config.memory, config.imitation, config.context_tokens, config.quote_count, config.hints)
        model_weights = {n: p for n, p in trainable(model=theta.model).items() if "value_words" not in n}
        run.stage("language-model", recipe.language_model, model_weights, self._plain_step, self._validate, _boost)

        run.depends_on(config)
        run.stage(
            "meta",
            recipe.meta,
            trainable(theta=theta, omega=omega),
            self._meta_step,
            lambda: self._validate(adapt=True),
            lambda name: 15.0 if name.startswith("theta.head") else 1.0,
        )

    def _values_step(self, _: int, rng: random.Random) -> Tensor:
        lines = rng.sample(self.lines, min(len(self.lines), _VALUE_BATCH))
        return sum(self._value_losses(lines), torch.zeros((), device=self.run.device))

    def _plain_step(self, number: int, rng: random.Random) -> Tensor:
        """A whole dialogue with its memory but no inner loop: the cheapest way to learn to converse."""
        persona, dialogue = self._dialogue(number)
        episode = self.episodes.for_training(rng, persona, [dialogue])
        messages = _excerpt(dialogue)
        queries = [episode.turns(messages, 0, len(messages), self._help(rng))]
        queries += self._interviews(rng, episode, dialogue)
        return self._reply_loss(queries, {}) + self._invented_loss(rng, dialogue, adapt=False)

    def _meta_step(self, number: int, rng: random.Random) -> Tensor:
        """One task of Algorithm 1."""
        persona, dialogue = self._dialogue(number + self.recipe.language_model.steps * self.recipe.language_model.batch)
        episode = self.episodes.for_training(rng, persona, [dialogue])  # Lines 5 to 7.
        memory_loss = sum(self._value_losses(episode.lines[:_VALUE_BATCH]))  # Line 8.
        user = self._adapt(episode, self.recipe.meta.second_order)  # Line 9.
        messages, help = _excerpt(dialogue), self._help(rng)
        replies = [turn for turn, message in enumerate(messages) if message.role == "assistant"]
        # Short runs of replies come close to serving, where each reply has its own quotes.
        size = rng.choice([3, 4]) if help == "quotes" else len(replies)
        runs = [replies[start : start + size] for start in range(0, len(replies), size)]
        queries = [episode.turns(messages, turns[0], turns[-1] + 1, help) for turns in runs]  # Lines 10 to 14.
        queries += self._interviews(rng, episode, dialogue)
        return self._reply_loss(queries, user) + 0.2 * memory_loss + self._invented_loss(rng, dialogue, adapt=True)

    def _adapt(self, episode: Episode, second_order: bool = False) -> UserWeights:
        # The head's loop needs full precision. LoRA's runs the backbone itself, so it takes the backbone's.
        with self.run.autocast() if self.network.config.adapts == "lora" else nullcontext():
            return steps.run(self.network.adapt(episode.support(), second_order), self.run.autocast)

    def _dialogue(self, number: int) -> tuple[Persona, Dialogue]:
        """Each epoch visits every dialogue once."""
        epoch, index = divmod(number, len(self.dialogues))
        return random.Random(f"{self.run.seed}/{epoch}").sample(self.dialogues, len(self.dialogues))[index]

    def _help(self, rng: random.Random) -> Help:
        help = rng.choices(list(_HELP), list(_HELP.values()))[0]
        return "values" if help == "quotes" and not self.network.config.quote_lines else help

    def _interviews(self, rng: random.Random, episode: Episode, dialogue: Dialogue) -> list[Query]:
        wanted = self.network.config.quote_lines and rng.random() < self.recipe.interviews / 4
        return episode.interview(self.episodes.real_questions(rng, episode), dialogue) if wanted else []

    def _invented_loss(self, rng: random.Random, dialogue: Dialogue, adapt: bool) -> Tensor | float:
        if not self.network.config.quote_lines or rng.random() >= self.recipe.interviews:
            return 0.0
        episode, questions = self.episodes.invented(rng)
        return 0.35 * self._reply_loss(episode.interview(questions, dialogue), self._adapt(episode) if adapt else {})

    def _value_losses(self, lines: Sequence[Line]) -> tuple[Tensor, Tensor]:
        """The LSTM's word loss, and ω's L^rec."""
        theta = self.network.theta
        values = theta.values(self.activations.lines([line.passage for line in lines])[1])
        with self.run.autocast():
            words = theta.values.word_loss(
                theta.model, values, [theta.model.prompt_builder.tokens(x.text) for x in lines]
            )
        return words, self.network.omega.reconstruction_loss(self.activations.cues([x.cue for x in lines]), values)

    def _reply_loss(self, queries: Sequence[Query], user: UserWeights) -> Tensor:
        with self.run.autocast():
            outputs = self.network([replace(query.inputs, user=user) for query in queries])
        logits = torch.cat([output.logits for output in outputs])
        return cross_entropy(
            logits, torch.tensor([t for query in queries for t in query.targets], device=logits.device)
        )

    def _validate_values(self) -> Figures:
        words, reconstruction = self._value_losses([x for p in self.valid for x in lines_of(p.dialogues[0])])
        return {"word loss": words.item(), "reconstruction loss": reconstruction.item()}

    def _validate(self, adapt: bool = False) -> Figures:
        """Per-token perplexity of whole dialogues, before and after the inner loop."""
        losses: dict[str, list[float]] = {}
        for persona in self.valid:
            episode, messages = self.episodes.for_validation(persona), _excerpt(persona.dialogues[0])
            queries = {help: episode.turns(messages, 0, len(messages), help) for help in _HELP}
            for help, query in queries.items():
                losses.setdefault(f"with {help}", []).append(self._reply_loss([query], {}).item())
            if adapt:
                user = self._adapt(episode)
                losses.setdefault("adapted", []).append(self._reply_loss([queries["quotes"]], user).item())
        return {f"perplexity {name}": math.exp(sum(values) / len(values)) for name, values in losses.items()}


def _excerpt(dialogue: Dialogue) -> Sequence[Message]:
    """The start of the voice's part, since a whole log might not fit in memory with its gradients."""
    first = next(turn for turn, message in enumerate(dialogue.messages) if message.role == "assistant")
    return dialogue.messages[max(0, first - 3) :][:_MOST_MESSAGES]


def _boost(name: str) -> float:
    """These start further from their goal than LoRA does."""
    return 5.0 if "grades" in name or "soft_token" in name else 1.0
