"""The weights that the inner loop adapts to a user: the output layer's rows for the words that they use."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad, softplus

from memiml_core.dialogue.model.language_model import Output, Pass, UserWeights, run_passes
from memiml_core.dialogue.prompt.transcript import Transcript
from memiml_core.method.inner_loop import descend
from memiml_core.types.config import GeneratorConfig
from memiml_core.types.steps import Steps


class SupportPass(NamedTuple):
    """What the inner loop keeps of one support example's forward pass."""

    hidden: Tensor
    """[T, width]"""
    log_probabilities: Tensor
    """Of the user's vocabulary, [T, U]"""
    targets: Tensor
    """Indices into that vocabulary, [T]"""

    @classmethod
    def of(cls, output: Output, targets: Sequence[int], vocabulary: Tensor) -> "SupportPass":
        log_probabilities = output.logits[:, vocabulary] - output.logits.logsumexp(1, keepdim=True)
        return cls(output.hidden, log_probabilities, torch.searchsorted(vocabulary, vocabulary.new_tensor(targets)))


class AdaptiveHead(nn.Module):
    """Meta-learns the projection that the rows act on, and each row's step size.

    The backbone is the same for every user, so a task costs one forward pass over its support, and
    users share batches.
    """

    def __init__(self, width: int, config: GeneratorConfig) -> None:
        super().__init__()
        self.config = config.inner_loop
        self.projection = nn.Linear(width, config.head_rank)
        self.step_sizes = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 2))

    def features(self, hidden: Tensor) -> Tensor:
        return pad(normalize(self.projection(hidden)), (1, 0), value=1.0)

    def forward(self, output: Output, user: UserWeights) -> Tensor:
        """f_θ′'s logits."""
        with torch.autocast(output.hidden.device.type, enabled=False):
            return output.logits.index_add(1, user["vocabulary"], self.features(output.hidden) @ user["rows"].T)

    def adapt(
        self, transcripts: Sequence[Transcript], infer: Callable[[Sequence[Pass]], list[Output]], second_order: bool
    ) -> Steps[UserWeights]:
        """Eq. 2 on the support's replies. θ′ − θ is `rows`, [U, 1 + rank], for the token ids `vocabulary`, [U].

        Words outside the vocabulary keep their logits, so they count as one.
        """
        words = sorted({token for transcript in transcripts for token in transcript.targets})
        vocabulary = torch.tensor(words, device=self.projection.bias.device)
        support = []
        for transcript in transcripts:
            (output,) = yield from run_passes(infer, [Pass(transcript.ids, transcript.outputs)])
            support.append(SupportPass.of(output, transcript.targets, vocabulary))
        hidden, known, targets = (torch.cat(column) for column in zip(*support, strict=True))
        features = self.features(hidden)
        others = (1 - known.exp().sum(1, keepdim=True)).clamp(min=1e-6).log()

        def loss(rows: Tensor) -> Tensor:
            logits = torch.cat([known + features @ rows.T, others], dim=1)
            return nn.functional.cross_entropy(logits, targets, reduction="sum")

        counts = torch.stack([part.targets.bincount(minlength=len(vocabulary)) for part in support]).float()
        used, expected = counts.sum(0), known.exp().sum(0) + 1e-4
        spread = counts.clamp(max=1).sum(0)
        evidence = torch.stack([used, expected, spread, expected / len(targets)], dim=1).log() / 3
        # A row's curvature grows with its word's frequency; dividing by that keeps any support size stable.
        bias_rate, context_rate = (softplus(self.step_sizes(evidence)) / (used + expected)[:, None]).split(1, 1)
        rate = self.config.rate * torch.cat([bias_rate, context_rate.expand(-1, features.shape[1] - 1)], dim=1)
        rows = yield from descend(loss, torch.zeros_like(rate), rate, self.config.steps, second_order)
        return {"vocabulary": vocabulary, "rows": rows}
