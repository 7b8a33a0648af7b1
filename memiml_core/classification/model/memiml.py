"""The default classifier: a head adapted by the inner loop, interpolated with memory imitation (Eq. 5)."""

from itertools import compress

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from memiml_core.classification.fitting.label_values import LabelPredictor
from memiml_core.classification.fitting.readout_gate import two_layers
from memiml_core.classification.fitting.ridge import Ridge, fit_ridge
from memiml_core.classification.fitting.support import Support
from memiml_core.classification.guidance.guide import GUIDANCE_FIGURES, Guidance
from memiml_core.classification.guidance.shares import log_shares
from memiml_core.classification.model.across_tasks import ABSENT
from memiml_core.classification.model.imitating import ImitatingClassifier, adapt_head
from memiml_core.classification.model.network import Adapted, GuidedTheta, ProjectedSupport, Queries, cosine_scale, link
from memiml_core.method.keys import KeyNetwork
from memiml_core.runtime.state import TaskState
from memiml_core.types.config import ClassifierConfig
from memiml_core.types.steps import Steps

_BIAS_FEATURE = 0.25
_HEAD_RATE = 5.0
_LEAST_IMITATION = 0.3
"""V̂'s least share in a well-taught task. Without it β overfits the meta-training tasks, and ignores V̂."""
_FEW_SHOTS = 12
"""With this many examples a label V̂ gets at most about half. With fewer, the neighbours are too few to lean on."""
_LABEL_FIGURES = 7
_FIGURES = GUIDANCE_FIGURES + _LABEL_FIGURES + 2


class ClassifierTheta(GuidedTheta):
    def __init__(self, keys: KeyNetwork) -> None:
        super().__init__(keys, _FIGURES)
        self.ridge_gate = two_layers(GUIDANCE_FIGURES, 32, 3)
        """The ridge regression's noise, the share of terms in it, and the weight of names."""
        self.head_gate = two_layers(_FIGURES, 64, 5)
        """The weights of the centroids, the regression and the sentiment axis, the inner loop's rate, and
        the sharpness of the adapted head."""
        self.tag_gate = two_layers(_FIGURES + _LABEL_FIGURES, 64, 3)
        """For each label of a multi-label task: changes to the first two of those, and its bias."""
        self.query_gate = two_layers(_FIGURES + 2, 64, 3)
        """For each query: the sharpness of the head and of V̂, and β."""


class MemimlClassifier(ImitatingClassifier):
    theta: ClassifierTheta
    scoring_weights = ("head", "sentiments", "prior", "figures", "limits", "value_rows", "value_bias")

    def __init__(self, config: ClassifierConfig, keys: KeyNetwork) -> None:
        super().__init__(config, keys)
        self.theta = ClassifierTheta(keys)
        self.omega = LabelPredictor(keys.size, config.imitation)
        self.exported = {}

    def _adapt(self, task: ProjectedSupport, second_order: bool) -> Steps[Adapted]:
        """The head starts from the centroids and a ridge regression, so no label's position has a meaning."""
        support, metric, points, rows, guidance = task
        assert guidance
        multilabel, targets = support.kind == "multilabel", support.targets[rows]
        centroids = metric.place(guidance.centroids)
        sample = support.only(rows)
        ridge = yield from sample.reuse("ridge", self._regress(sample, points[rows], guidance))
        by_label, overall = _regression_figures(ridge.left_out[: len(rows)].detach(), targets, guidance.trust.detach())
        figures = torch.cat([guidance.figures, by_label.mean(0), overall])
        gate = self.theta.head_gate(figures)
        sizes, bias = gate[:2].expand(len(centroids), -1), torch.zeros_like(centroids[:, :1])
        if multilabel:
            tag_gate = self.theta.tag_gate(torch.cat([figures.expand(len(centroids), -1), by_label], dim=1))
            sizes, bias = sizes + tag_gate[:, :2], 3 * tag_gate[:, 2:] - 4.5
        of_centroids, of_ridge = (sizes.exp() * sizes.new_tensor([6, 6] if multilabel else [4, 1.5])).split(1, 1)
        shots, rate = targets.sum(0).mean(), _HEAD_RATE * self.config.inner_loop.rate * 3 * gate[3].sigmoid()
        sharpness = gate[4].exp()
        if not multilabel:
            # Where the sentiment axis decides, the head would mostly say the same again, with more noise.
            sharpness = sharpness * (cosine_scale(len(centroids)) / 4) ** 0.5 * (1 - 0.8 * guidance.sentiment_strength)
            # The inner loop sees only the examples, so it takes smaller steps the more else is known.
            rate = rate * (1 - 0.8 * guidance.sentiment_strength) * shots
            rate = rate / (shots + guidance.hint_weights.mean().detach() / 10 + 1e-3)
        head = torch.cat([of_centroids * centroids + of_ridge * ridge.rows, bias / _BIAS_FEATURE], dim=1)
        features = pad(points, (0, 1), value=_BIAS_FEATURE)
        offsets = of_ridge.T * ridge.from_terms[: len(rows)]
        steps = self.config.inner_loop.steps if rows else 0
        adapting = adapt_head(head, features[rows], targets, multilabel, rate, steps, second_order, offsets)
        head = sharpness * (yield from sample.reuse("head", adapting))
        errors = (link(features @ head.T, support.kind) - support.targets).abs().amax(1).detach()
        of_sentiment = 2.5 * gate[2].exp() * guidance.sentiment_strength
        highest_beta = 1 - _LEAST_IMITATION * shots**2 / (shots**2 + 100)
        lowest_beta = highest_beta * _FEW_SHOTS / (_FEW_SHOTS + shots)
        weights = {
            "head": head,
            "terms": ridge.terms,
            "term_weights": sharpness * of_ridge.T * ridge.term_weights,
            "sentiments": guidance.sentiments,
            "figures": figures,
            "limits": torch.stack([of_sentiment, lowest_beta, highest_beta, self.theta.calibration(figures)]),
            "prior": torch.zeros_like(bias[:, 0]),
        }
        if not multilabel:
            with torch.no_grad():
                logits = self._head_logits(weights, support.pile, metric(support.pile), False)
            weights["prior"] = self.config.share_weight * log_shares(support, logits, guidance.pile)
        identity = torch.eye(len(centroids)).to(centroids)
        return Adapted(weights | self.omega.task_rows(centroids, identity, support.kind), errors)

    def _regress(self, support: Support, points: Tensor, guidance: Guidance) -> Steps[Ridge]:
        """What the name and the pile say of a label joins the examples as one more, with the name's words."""
        noise, term_share, name_weight = self.theta.ridge_gate(guidance.figures).tanh().mul(1.5).exp()
        named, counts = guidance.hint_weights > 0, support.targets.sum(0)
        # One text may be taught under several aspects, so its words say nothing of its label.
        texts = ["" if slot.cue else slot.text for slot in support.slots]
        meanings = (support.meanings.get(label) for label in compress(support.labels, named.tolist()))
        texts += [meaning.words if meaning else "" for meaning in meanings]
        targets = torch.cat([support.targets, torch.eye(len(named)).to(points)[named]])
        weights = torch.ones_like(points[:, 0])
        if support.kind == "classification":
            weights = support.targets @ (counts.mean() / counts.clamp(min=1))
            targets = targets - 1 / len(named)
        weights = torch.cat([weights, (name_weight * guidance.hint_weights / 4)[named].clamp(min=1e-4)])
        inputs = torch.cat([points, guidance.metric.place(guidance.hints[named])])
        return (yield from fit_ridge(inputs, texts, targets, 0.02 + 0.5 * noise / weights, term_share))

    def score(self, state: TaskState, queries: Queries) -> Tensor:
        weights = state.weights
        figures = weights["figures"].expand(queries.points.shape[0], -1)
        gate = self.theta.query_gate(torch.cat([figures, self._closeness(queries)], dim=1))
        logits = self._head_logits(weights, queries.keys, queries.points, state.kind == "multilabel")
        logits = (0.5 * gate[:, :1].tanh()).exp() * (logits + queries.term_logits)
        beta = torch.lerp(weights["limits"][..., 1:2], weights["limits"][..., 2:3], gate[:, 2:].sigmoid())
        offsets = weights["prior"] + weights.get(ABSENT, 0.0)
        return self._interpolate(state, queries, logits, offsets, gate[:, 1:2].exp(), beta, weights["limits"][..., 3:])

    def _head_logits(self, weights: dict[str, Tensor], keys: Tensor, points: Tensor, multilabel: bool) -> Tensor:
        logits = (pad(points, (0, 1), value=_BIAS_FEATURE)[:, None] @ weights["head"].transpose(-2, -1))[:, 0]
        if multilabel:
            return logits
        gaps = self.theta.guide.sentiment.squared_gaps(normalize(keys * self.theta.guide.scales), weights["sentiments"])
        return logits - weights["limits"][..., :1] * gaps


def _regression_figures(left_out: Tensor, targets: Tensor, trust: Tensor) -> tuple[Tensor, Tensor]:
    """How well the regression predicts examples that it has not seen: for each label, and overall."""
    counts, others = targets.sum(0), 1 - targets
    on_members = (left_out * targets).sum(0) / counts.clamp(min=1)
    on_others = (left_out * others).sum(0) / others.sum(0).clamp(min=1)
    spread = (((left_out - on_others).square() * others).sum(0) / others.sum(0).clamp(min=1)).sqrt()
    share = counts / max(1, len(targets))
    columns = [3 * on_members, 5 * on_others, 8 * spread, 3 * share, counts.clamp(max=100).log1p() / 2]
    by_label = torch.stack([*columns, trust.log1p() / 2, (counts > 1).to(trust)], dim=1)
    right = targets.gather(1, left_out.argmax(1, keepdim=True)).sum() / max(1, len(targets))
    return by_label, torch.stack([2 * right, targets.sum() / max(1, len(targets))]).clamp(max=3)
