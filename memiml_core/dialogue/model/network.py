"""The generator's parts, and the steps above the backbone that training and serving share."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, embedding, normalize, pad

from memiml_core.backbones.loading import load_language_model_as_stored
from memiml_core.backbones.lora import add_lora
from memiml_core.backbones.ragged import Ragged, stacked
from memiml_core.dialogue.model.confidence import Confidence
from memiml_core.dialogue.model.critic import Critic
from memiml_core.dialogue.model.head import AdaptiveHead, TokenCounts
from memiml_core.dialogue.model.language_model import LanguageModel, Output, Pass, UserWeights, Voice
from memiml_core.dialogue.model.tagger import DetailTagger
from memiml_core.dialogue.model.token_memory import Positions, TokenPredictor, TokenReader, TokenSlots, history_of
from memiml_core.dialogue.prompt.layout import Transcript
from memiml_core.method.keys import KeyNetwork
from memiml_core.runtime.learner import joined
from memiml_core.types.config import VoiceConfig
from memiml_core.types.examples import Kind
from memiml_core.types.steps import Steps

Columns = Mapping[str, Tensor]
"""Tensors with a row for each position in the voice's lines."""

_RIVALS = 8
"""How many of θ's likeliest tokens the inner loop weighs at each position. All others count as one."""


class VoiceTheta(nn.Module):
    def __init__(self, key_width: int, config: VoiceConfig) -> None:
        super().__init__()
        self.tagger = DetailTagger(key_width)
        backbone = load_language_model_as_stored(config.language_model)
        self.model = LanguageModel(config.language_model, backbone)
        layers = backbone.base_model.layers
        add_lora(backbone, config.language_model.lora_rank, within=layers[-(config.tuned_layers or len(layers)) :])
        self.head = AdaptiveHead(self.model.width, config.head_rank, config.inner_loop)
        self.reader = TokenReader(self.model.width, config)
        self.confidence, self.critic = Confidence(), Critic(self.model.width)


class VoiceNetwork(nn.Module):
    kinds: tuple[Kind, ...] = ("dialogue",)

    def __init__(self, config: VoiceConfig, keys: KeyNetwork) -> None:
        super().__init__()
        self.config, self.keys = config, keys
        self.theta = VoiceTheta(keys.width, config)
        self.omega = TokenPredictor(config)

    @torch.no_grad()
    def infer(self, passes: Sequence[Pass]) -> list[Output]:
        """The backbone's outputs, which are the same for every user: the function that the scheduler batches."""
        outputs: list[Output] = self.theta.model(passes)
        return outputs

    def observe(self, transcript: Transcript) -> Steps[dict[str, Tensor]]:
        """What the backbone makes of each position in a support transcript's replies."""
        model = self.theta.model
        inputs = Pass(transcript.ids, transcript.outputs, cache=model.new_cache(len(transcript.ids)))
        hidden, logits = yield from model.read(self.infer, inputs)
        targets = torch.tensor(transcript.targets, device=logits.device)[:, None]
        tokens = torch.cat([targets, logits.scatter(1, targets, -torch.inf).topk(_RIVALS).indices], dim=1)
        return {
            "hidden": hidden,
            "tokens": tokens.int(),
            "log_probabilities": logits.gather(1, tokens) - logits.logsumexp(1, keepdim=True),
            "histories": histories_of(transcript).to(tokens.device).int(),
            "lines": tokens.new_tensor(transcript.replies).int(),
        }

    def project(self, observed: Columns) -> dict[str, Tensor]:
        """The same with each state replaced by its two small projections, which is all that a task keeps."""
        columns = dict(observed)
        hidden = columns.pop("hidden").float()
        return columns | {"token_keys": self.theta.reader.keys(hidden), "features": self.theta.head.features(hidden)}

    def adapt(self, dialogues: Sequence[Columns], second_order: bool = False) -> Steps[dict[str, Tensor]]:
        """Writes the token memory and runs the inner loop (Algorithm 1, lines 5 to 9).

        Each dialogue's `lines` must number the columns of the `cosines` that `personalise` will be given, oldest first.
        """
        columns = joined(dialogues)
        vocabulary, tokens = columns["tokens"].long().unique(return_inverse=True)
        known, features = columns["log_probabilities"].float(), columns["features"].float()
        slots = TokenSlots(
            normalize(columns["token_keys"].float()),
            tokens[:, 0],
            columns["histories"],
            known[:, 0],
            columns["lines"].long(),
        )
        others = (1 - known.exp().sum(1, keepdim=True)).clamp(min=1e-6).log()

        def loss(rows: Tensor) -> Tensor:
            logits = known + (embedding(tokens, rows) * features[:, None]).sum(2)
            return cross_entropy(torch.cat([logits, others], dim=1), torch.zeros_like(slots.values), reduction="sum")

        def count(indices: Tensor, weights: Tensor | None = None) -> Tensor:
            return indices.flatten().bincount(weights, minlength=len(vocabulary)).float()

        ends = accumulate(len(dialogue["tokens"]) for dialogue in dialogues)
        once_each = torch.cat([part.unique() for part in slots.values.tensor_split(list(ends))])
        counts = TokenCounts(count(slots.values), count(tokens, known.exp().flatten()) + 1e-4, count(once_each))
        rows = yield from self.theta.head.adapt(loss, counts, second_order)
        return {"vocabulary": vocabulary, "rows": rows} | {f"slots.{name}": c for name, c in slots._asdict().items()}

    def personalise(self, users: Sequence[UserWeights], at: Positions, known: Tensor) -> tuple[Tensor, Tensor]:
        """From θ's log-probabilities of each task's `vocabulary`, [T, U], to its voice's (lines 10 to 14).

        Also returns what to add to the log-probability of every other token, [T, 1].
        """
        rows, _ = stacked([user["rows"] for user in users])
        logits = known + at.voices.packed(at.voices.padded(self.theta.head.features(at.hidden)) @ rows.mT)
        others = (1 - known.exp().sum(1, keepdim=True)).clamp(min=1e-6).log()
        total = torch.logaddexp(logits.logsumexp(1, keepdim=True), others)
        if self.config.token_memory.reader == "none":
            return logits - total, -total
        columns, sizes = zip(*(stacked([u[f"slots.{n}"] for u in users]) for n in TokenSlots._fields), strict=True)
        mixed, log_beta = self.theta.reader(self.omega, TokenSlots(*columns), sizes[0], at, logits - total)
        return mixed, log_beta - total

    def next_tokens(
        self, voices: Sequence[Voice], replies: Sequence[Sequence[Sequence[int]]], hidden: Tensor, base: Tensor
    ) -> Tensor:
        """`personalise` for the whole vocabulary. `replies` has, for each voice, its reply so far at each position."""
        users, sizes = [voice.user for voice in voices], Ragged(list(map(len, replies)), base.device)
        histories = torch.tensor([history_of(reply) for rows in replies for reply in rows], device=base.device)
        cosines = stacked([voice.cosines for voice in voices], -1)[0][sizes.groups]
        at = Positions(hidden, histories, entropies_of(base), cosines, sizes)
        # Padding stands for one more token, which has no chance.
        tokens = stacked([user["vocabulary"] for user in users], base.shape[1])[0][sizes.groups]
        base = pad(base, (0, 1), value=-1e4)
        known, shift = self.personalise(users, at, base.gather(1, tokens))
        return (base + shift).scatter_(1, tokens, known)[:, :-1]


def histories_of(transcript: Transcript) -> Tensor:
    histories, start = [], 0
    for row, reply in enumerate(transcript.replies):
        start = start if reply == transcript.replies[start] else row
        histories.append(history_of(transcript.targets[start:row]))
    return torch.tensor(histories)


def entropies_of(log_probabilities: Tensor) -> Tensor:
    return -(log_probabilities.exp() * log_probabilities).sum(1)
