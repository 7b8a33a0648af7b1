"""The paper's classifier (Section 4.3): an encoder and a linear layer, all adapted in the inner loop.

A task's state is a whole encoder, so this is for comparison with the paper rather than for many tasks.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import cross_entropy, normalize

from memiml_core.backbones.loading import load_encoder
from memiml_core.backbones.lora import LoraLinear
from memiml_core.classification.fitting.label_values import LabelPredictor
from memiml_core.classification.fitting.support import class_means
from memiml_core.classification.model.network import Adapted, LabellerNetwork, ProjectedSupport, Queries
from memiml_core.method.flat_weights import FlatWeights
from memiml_core.method.inner_loop import AdamDirection, descend
from memiml_core.method.keys import KeyNetwork
from memiml_core.runtime.state import TaskState
from memiml_core.types.config import FineTunedConfig
from memiml_core.types.steps import Steps

_SCALE = 10.0


class EncoderWeights(nn.Module):
    """θ: every weight of the encoder, as one vector."""

    def __init__(self, config: FineTunedConfig) -> None:
        super().__init__()
        self.encoder = load_encoder(config.keys.backbone).requires_grad_(False)
        names = [name for name, _ in self.encoder.named_parameters()]
        # Only the plain attention kernel has second derivatives.
        self._flat = FlatWeights(self.encoder, names, around_calls=lambda: sdpa_kernel(SDPBackend.MATH))
        self.vector = nn.Parameter(self._flat.vector())

    def start_from(self, keys: KeyNetwork) -> None:
        """Takes the key network's tuned weights: Appendix B.2 starts both from the same BERT."""
        tuned = self._flat.split(self.vector.data)
        for name, layer in keys.encoder.named_modules():
            if isinstance(layer, LoraLinear):
                tuned[f"{name}.weight"].copy_(layer.merged_weight().detach())

    def forward(self, vector: Tensor, **inputs: object) -> object:
        return self._flat.call(vector, **inputs)


class FineTunedClassifier(LabellerNetwork):
    config: FineTunedConfig

    def __init__(self, config: FineTunedConfig, keys: KeyNetwork) -> None:
        super().__init__(config, keys)
        self.theta = EncoderWeights(config)
        self.omega = LabelPredictor(keys.size, config.imitation)

    def _adapt(self, task: ProjectedSupport, second_order: bool) -> Steps[Adapted]:
        support, _, points, rows, _ = task
        texts, targets = [support.slots[row].text for row in rows], support.targets[rows]
        head = normalize(class_means(self._features(self.theta.vector, texts), targets))
        weights = yield from descend(
            lambda weights: cross_entropy(self._logits(weights, texts), targets),
            torch.cat([self.theta.vector, head.flatten()]),
            self.config.inner_loop.rate,
            self.config.inner_loop.steps,
            second_order,
            AdamDirection(),
        )
        return Adapted({"theta": weights} | self.omega.task_rows(points[rows], targets, support.kind))

    def score(self, state: TaskState, queries: Queries) -> Tensor:
        base = self._logits(state.weights["theta"], queries.texts).softmax(1)
        return torch.lerp(self.omega.locally(state, queries), base, self.config.beta)

    def _logits(self, weights: Tensor, texts: Sequence[str]) -> Tensor:
        size = len(self.theta.vector)
        return _SCALE * self._features(weights[:size], texts) @ weights[size:].view(-1, self.keys.width).T

    def _features(self, vector: Tensor, texts: Sequence[str]) -> Tensor:
        inputs = [self.keys.windows(text)[0] for text in texts]
        return self.keys.embed(self.keys.states(inputs, lambda **packed: self.theta(vector, **packed)))
