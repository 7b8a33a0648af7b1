"""Finds each label's centroid, and the task's metric, from examples, names and the pile together."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from memiml_core.classification.fitting.metric import TaskMetric, shrinking_axes
from memiml_core.classification.fitting.readout_gate import two_layers
from memiml_core.classification.fitting.support import Support, class_means
from memiml_core.classification.guidance.pile import PILE_FIGURES, Pile, PileReader, PseudoLabels
from memiml_core.classification.guidance.sentiment import SentimentAxis, strength_of
from memiml_core.classification.guidance.statistics import (
    LABEL_FIGURES,
    TASK_FIGURES,
    statistics_of,
    weighted_mean,
)
from memiml_core.method.keys import KeyNetwork
from memiml_core.types.steps import Steps

GUIDANCE_FIGURES = TASK_FIGURES + PILE_FIGURES + 5
_READOUT_WEIGHT = 0.3
"""It is not learned: on the labels that stage one saw, the readout looks far better than it is on a user's."""
_MOST_TRUST = 20.0
"""A name never counts for more than this many examples."""
_LEAST_TRUST = 6.0
_ROUNDS = 4
_PILE_AXES = 128
"""The most directions that a pile adds to the metric, so that it makes no prediction slower."""
_MULTILABEL_PRIOR = 16


class Guidance(NamedTuple):
    metric: TaskMetric
    centroids: Tensor
    """Among the scaled keys, [labels, d]"""
    hints: Tensor
    """Where the names and the pile alone put each label, [labels, d]"""
    hint_weights: Tensor
    """How many examples each of those is worth, [labels]"""
    trust: Tensor
    """How many examples each name is worth, [labels]"""
    pile: Pile | None
    sentiments: Tensor
    """Each label's coordinate on the sentiment axis, [labels, 1]"""
    sentiment_strength: Tensor
    figures: Tensor
    """For the gates of whatever scores queries, [GUIDANCE_FIGURES]"""


class _Evidence(NamedTuple):
    """What is known of the labels before the pile is read."""

    means: Tensor
    counts: Tensor
    names: Tensor
    trust: Tensor
    task: Tensor


class Guide(nn.Module):
    def __init__(self, keys: KeyNetwork) -> None:
        super().__init__()
        self._width, size = keys.width, keys.size
        self.scales: Tensor
        scales = torch.cat([torch.ones(keys.width), torch.full((size - keys.width,), _READOUT_WEIGHT)])
        self.register_buffer("scales", scales, persistent=False)
        self.sentiment = SentimentAxis(size)
        self.task_gate = two_layers(TASK_FIGURES, 64, 2)
        """The scale of names, and the strength of whitening."""
        self.neutral_gate = two_layers(8, 16, 1)
        self.trust_gate = two_layers(TASK_FIGURES + LABEL_FIGURES, 32, 1)
        self.centre_gate = two_layers(TASK_FIGURES + PILE_FIGURES + 1, 32, 2)
        self.pile_reader = PileReader()

    def forward(self, support: Support, whitening_prior: float | None) -> Steps[Guidance]:
        multilabel, targets = support.kind == "multilabel", support.targets
        scales = self.scales
        keys, names = normalize(support.keys * scales), normalize(support.names.keys * scales)
        task, by_label = statistics_of(support, self._width, self.sentiment(keys), self.sentiment(names))
        name_scale, whitening = self.task_gate(task)
        # A name is one short text, so it lies further out than the mean of its label's texts does.
        middle = weighted_mean(names, support.names.present)
        names = 0.5 * middle + (0.15 + 0.3 * name_scale.sigmoid()) * normalize(names - middle, eps=0.3)
        agreement = self.trust_gate(torch.cat([task.expand(len(names), -1), by_label], dim=1))[:, 0] + task[0] - 1.5
        # One odd example says little against a name, unless the names look swapped.
        least = _LEAST_TRUST / (1 + targets.sum(0)).square() * (4 * task[0] + 2).sigmoid() + 1e-3
        trust = support.names.present * torch.lerp(least, least.new_tensor(_MOST_TRUST), agreement.sigmoid())
        evidence = _Evidence(class_means(keys, targets), targets.sum(0), names, trust, task)
        yield None
        pile = yield from self._pile(support, scales)
        pile_mean = pile.mean if pile else torch.zeros_like(scales)

        def centre_of(centroids: Tensor) -> Tensor:
            # A multi-label task's texts may have none of its labels, so its centre is not among them.
            if multilabel:
                return (keys.sum(0) + _MULTILABEL_PRIOR * pile_mean) / (len(keys) + _MULTILABEL_PRIOR)
            return centroids.mean(0)

        def whitened(pseudo: PseudoLabels | None) -> Tensor:
            if multilabel or whitening_prior is None:
                return keys[:0]
            residuals, count = keys - targets @ evidence.means, len(keys)
            if pile and pseudo:
                weights = pseudo.memberships.sum(1, keepdim=True).clamp(min=1e-6)
                of_pile = weights.sqrt() * (pile.keys - pseudo.memberships / weights @ pseudo.means)
                residuals, count = torch.cat([residuals, of_pile]), count + len(of_pile) // 4
            strength = (0.7 * whitening.tanh()).exp() * count / (count + whitening_prior)
            return shrinking_axes(residuals, strength, 0.1 * len(keys) + 0.01, max(_PILE_AXES, len(keys)))

        # Before any pseudo-labels, the pile's mean shows where the task's texts lie beside its names.
        guess = PseudoLabels(
            keys[:0], pile_mean.expand_as(names), torch.full_like(trust, 0.1 * bool(pile)), task.new_zeros(PILE_FIGURES)
        )
        centroids, placed = before, _ = self._blend(evidence, guess, first=True)
        pseudo, axes = None, keys[:0] if pile else whitened(None)
        for number in range(_ROUNDS) if pile else ():
            assert pile
            if number == _ROUNDS // 2:
                axes = whitened(pseudo)
                yield None
            metric = TaskMetric(scales, centre_of(centroids), axes)
            scores = metric.place(pile.keys) @ metric.place(centroids).T
            if not multilabel:
                places = self.sentiment(centroids)
                scores = scores - 0.08 * strength_of(places) * self.sentiment.squared_gaps(pile.keys, places)
            yield None
            pseudo = self.pile_reader(pile, scores, before, task, trust.log1p(), number / _ROUNDS, multilabel)
            centroids, placed = self._blend(evidence, pseudo, first=False)
            yield None
        last, centre = pseudo or guess, centre_of(centroids)
        apart = 4 * (centroids - centre).norm(dim=1).mean().detach()
        amounts = trust.mean().log1p() / 2, last.weights.mean().log1p() / 2
        places = self._towards_neutral(self.sentiment(centroids), evidence.counts.mean(), amounts)
        strength = strength_of(places)
        summary = torch.stack([*amounts, apart, 2 * strength, places.mean().abs()])
        figures = torch.cat([task, last.figures, summary.detach()])
        metric, hint_weights = TaskMetric(scales, centre, axes), trust + (pseudo.weights if pseudo else 0)
        return Guidance(metric, centroids, placed, hint_weights, trust, pile, places, strength, figures)

    def _towards_neutral(self, places: Tensor, shots: Tensor, amounts: tuple[Tensor, Tensor]) -> Tensor:
        """Few examples place the boundary between sentiments poorly, and most such boundaries lie near neutral.

        The gate reads both sides of the axis alike, so it favours neither. It can leave "angry" and "annoyed" alone.
        """
        middle, known = places.mean(), places.detach()
        reach = (known * -middle.detach().sign()).max()  # Above 0 if some label lies across neutral from the rest.
        sizes = known.new_tensor([1 / len(places)])[0], shots.clamp(max=100).log1p() / 2
        shape = known.mean().abs(), known.std(correction=0), reach, (3 * reach).tanh()
        gate = self.neutral_gate(torch.stack([*shape, *sizes, *amounts]).detach())
        pull: Tensor = (gate + 1.5 * reach + 0.5).sigmoid() * strength_of(places) * 20 / (20 + shots)
        return places - pull * middle

    def _pile(self, support: Support, scales: Tensor) -> Steps[Pile | None]:
        if not len(support.pile):
            return None
        parts = support.pile, support.keys, support.names.keys[support.names.present > 0]
        embeddings = (normalize(keys[:, : self._width]) for keys in parts)
        return (yield from Pile.of(normalize(support.pile * scales), *embeddings))

    def _blend(self, evidence: _Evidence, pseudo: PseudoLabels, first: bool) -> tuple[Tensor, Tensor]:
        """The centroids, with the examples and without them.

        Names share an offset from texts, which is taken out. All centroids then move back by a part of it, and
        towards the examples: a skewed pile would otherwise drag the boundary between labels along with it.
        """
        means, counts, names, trust, task = evidence
        seen = counts + pseudo.weights
        observed = (counts[:, None] * means + pseudo.weights[:, None] * pseudo.means) / seen.clamp(min=1e-6)[:, None]
        offset = weighted_mean(names - observed, (trust > 0) * seen / (seen + 1))
        centroids = torch.lerp(observed, names - offset, (trust / (seen + trust))[:, None])
        gates = self.centre_gate(torch.cat([task, pseudo.figures, task.new_tensor([float(first)])])) - 2
        to_names, to_examples = gates.sigmoid()
        shift = to_names * trust.mean() / (trust.mean() + 1) * offset
        shift = shift + to_examples * weighted_mean(means - observed, counts / (counts + 1))
        hints = torch.lerp(pseudo.means, names - offset, (trust / (trust + pseudo.weights + 1e-6))[:, None])
        return centroids + shift, hints + shift
