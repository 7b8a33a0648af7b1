"""Trains a classifier: the key network, then Algorithm 1 on its cached keys."""

import random
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from memiml_core.classification.guidance.guide import Guide
from memiml_core.classification.model.dmin import Dmin, cosine_logits
from memiml_core.classification.model.fine_tuned import FineTunedClassifier
from memiml_core.classification.model.network import LabellerNetwork
from memiml_core.classification.model.unguided import UnguidedDmin
from memiml_core.method.keys import KeyNetwork
from memiml_core.models import parts_of
from memiml_core.runtime.bundle import Bundle
from memiml_core.types.errors import InvalidInputError
from memiml_training.classification.corpus import Corpus, texts_of
from memiml_training.classification.episode_loss import KeyTable, run_episode
from memiml_training.classification.hints import possible_names
from memiml_training.classification.stages.aspects import learn_aspects
from memiml_training.classification.stages.calibration import calibrate
from memiml_training.classification.stages.keys import tune_keys
from memiml_training.engine.recipe import ClassifierRecipe, Schedule
from memiml_training.engine.stages import Figures, Run, take_keys, trainable

_POLES = "negative", "positive"
_SET_ELSEWHERE = ".aspects.", ".sentiment.", ".calibration."


class ClassifierTrainer:
    def __init__(self, run: Run, keys: KeyNetwork, recipe: ClassifierRecipe, data: Path) -> None:
        """Runs stage one, then encodes every text that stage two reads."""
        self.recipe, self._data, guided = recipe, data, recipe.model.guided
        self.corpus = Corpus(recipe.meta.sources, data, recipe.held_out_domains, recipe.meta.hints if guided else None)
        if isinstance(recipe.keys, str):
            take_keys(keys, recipe.keys)
        else:
            corpus = Corpus(recipe.keys.sources, data, recipe.held_out_domains)
            run.depends_on(recipe.model.keys, texts_of(corpus.train))
            tune_keys(run, keys, corpus, recipe.keys, centre=recipe.start is None)
        run.settle(keys, torch.float16 if recipe.half_weights else torch.float32)
        self.keys = KeyTable(run.fork(), keys, guided)
        task_sets = (*self.corpus.train, *self.corpus.valid)
        names = [name for tasks in task_sets for task in tasks.tasks for name in possible_names(task)] if guided else []
        self.keys.add([*texts_of(task_sets), *names])

    def meta_train(self, run: Run, network: LabellerNetwork) -> None:
        """Every stage after the key network's."""
        if "multilabel" not in network.kinds and any(source.multilabel for source in self.recipe.meta.sources):
            raise InvalidInputError(f"The method {self.recipe.model.method!r} cannot train on multi-label sources.")
        self.meta_stage(run, network, lambda: self.validate(network))
        if network.guided and self.recipe.aspects:
            learn_aspects(run, network, self.keys, self.recipe.aspects, self._data)
        if network.guided and self.recipe.calibration:
            calibrate(run, network, self.keys, self.corpus, self.recipe.calibration)

    def meta_stage(self, run: Run, network: LabellerNetwork, validate: Callable[[], Figures]) -> None:
        schedule = self.recipe.meta
        run.depends_on(type(network).__name__, network.config, [tasks.tasks for tasks in self.corpus.train])
        if self.recipe.start:
            run.depends_on(Bundle.open(self.recipe.start).manifest.sha256)
        if isinstance(network, FineTunedClassifier) and not self.recipe.start:
            network.theta.start_from(network.keys)
        if network.guided and not self.recipe.start:
            self._place_sentiment_axis(network.guided.guide)
        if isinstance(network, Dmin | UnguidedDmin) and self.recipe.supervised:
            self._learn_base_classes(run, network, self.recipe.supervised)
        weights = trainable(**{name: part for name, part in parts_of(network).items() if name != "keys"})
        weights = {name: w for name, w in weights.items() if not any(part in name for part in _SET_ELSEWHERE)}

        def rate_multiplier(name: str) -> float:
            if name.startswith("omega"):
                return schedule.omega_rate / schedule.rate
            is_scalar = (weights[name].numel() <= 2 and "rate" not in name) or ("gate." in name and "axes" not in name)
            return schedule.scalar_rate / schedule.rate if is_scalar else 1.0

        def loss(_: int, rng: random.Random) -> Tensor:
            episode = self.corpus.episode(rng, schedule.queries)
            while episode.kind not in network.kinds:  # A study's baselines learn no multi-label tasks.
                episode = self.corpus.episode(rng, schedule.queries)
            outcome = run_episode(network, self.keys, episode, schedule.second_order)
            return outcome.loss + outcome.reconstruction

        run.stage("meta", schedule, weights, loss, validate, rate_multiplier)

    def validate(self, network: LabellerNetwork) -> Figures:
        episodes = self.corpus.validation_episodes(self.recipe.meta.validation_episodes)
        outcomes = {
            name: [run_episode(network, self.keys, episode) for episode in source_episodes]
            for name, source_episodes in episodes.items()
        }
        figures = {
            name: fmean(outcome.accuracy for outcome in source_outcomes) for name, source_outcomes in outcomes.items()
        }
        losses = [outcome.loss.item() for source_outcomes in outcomes.values() for outcome in source_outcomes]
        return figures | ({"validation loss": fmean(losses)} if losses else {})

    def _place_sentiment_axis(self, guide: Guide) -> None:
        """From the sources that have the labels `negative` and `positive`. With none, the model has no such axis."""
        polar = [task for tasks in self.corpus.train for task in tasks.tasks if task.texts.keys() >= set(_POLES)]
        if polar:
            negative, positive = (self.keys[(text for task in polar for text in task.texts[pole])] for pole in _POLES)
            guide.sentiment.place_between(negative, positive, guide.scales)

    def _learn_base_classes(self, run: Run, network: Dmin | UnguidedDmin, schedule: Schedule) -> None:
        """DMIN's supervised stage: a cosine classifier over every training label."""
        by_class: dict[tuple[str, str], list[str]] = {}
        for tasks in (tasks for tasks in self.corpus.train if not tasks.source.keywords):
            for task in tasks.tasks:
                for label, texts in task.texts.items():
                    by_class.setdefault((tasks.source.format, label), []).extend(texts)
        classes, theta = list(by_class.values()), network.theta
        if len(classes) != len(theta.base):
            raise InvalidInputError(f"The sources have {len(classes)} labels: set `base_classes` to that.")

        def logits(rng: random.Random) -> Tensor:
            return cosine_logits(self.keys[(rng.choice(texts) for texts in classes)], theta.base, theta.log_scale)

        right = torch.arange(len(classes), device=run.device)
        run.stage(
            "supervised",
            schedule,
            {"base": theta.base, "log_scale": theta.log_scale},
            lambda _, rng: cross_entropy(logits(rng), right),
            lambda: {"training accuracy": (logits(random.Random(0)).argmax(1) == right).float().mean().item()},
        )
