"""The generator's parts, and the steps of Algorithm 1 that training and serving share."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from memiml_core.dialogue.model.head import AdaptiveHead, TokenCounts
from memiml_core.dialogue.model.language_model import Output, Pass, UserWeights
from memiml_core.dialogue.paper.causal import CausalModel
from memiml_core.dialogue.paper.encoder_decoder import EncoderDecoder
from memiml_core.dialogue.paper.lora_loop import AdaptiveLora
from memiml_core.dialogue.paper.values import ValueEncoder
from memiml_core.dialogue.prompt.layout import Transcript
from memiml_core.method.imitation import OutputLayer, ValuePredictor
from memiml_core.method.keys import KeyNetwork
from memiml_core.method.memory import Memory, Neighbours
from memiml_core.types.config import GeneratorConfig
from memiml_core.types.examples import Dialogue, Fact, Kind, Message
from memiml_core.types.steps import Steps

_SUPPORT_TURNS = 16


class GeneratorTheta(nn.Module):
    def __init__(self, key_size: int, config: GeneratorConfig) -> None:
        super().__init__()
        self.model = CausalModel(config) if config.architecture == "causal" else EncoderDecoder(config)
        self.values = ValueEncoder(key_size, config.value_size, self.model.width)
        self.head = AdaptiveHead(self.model.width, config.head_rank, config.inner_loop)


class GeneratorOmega(ValuePredictor):
    """ω with an output layer that all users share."""

    def __init__(self, key_size: int, config: GeneratorConfig) -> None:
        super().__init__(key_size, config.imitation)
        self.output_weight = nn.Parameter(torch.randn(config.value_size, config.imitation.hidden) * self.gain)
        self.output_bias = nn.Parameter(torch.zeros(config.value_size))

    @property
    def output(self) -> OutputLayer:
        return OutputLayer(self.output_weight, self.output_bias)

    def reconstruction_loss(self, cues: Tensor, values: Tensor) -> Tensor:
        """L^rec for the global optimisation. It trains ω alone: values that chased it would collapse."""
        loss: Tensor = (self(cues, self.output) - values.detach()).square().sum(1).mean() / 2
        return loss


class GeneratorNetwork(nn.Module):
    kinds: tuple[Kind, ...] = ("dialogue",)

    def __init__(self, config: GeneratorConfig, keys: KeyNetwork) -> None:
        super().__init__()
        self.config, self.keys = config, keys
        self.theta = GeneratorTheta(keys.size, config)
        self.omega = GeneratorOmega(keys.size, config)
        self._lora = AdaptiveLora(self.theta.model, config.inner_loop)

    @torch.no_grad()
    def recall(self, memory: Memory, queries: Tensor) -> tuple[Neighbours, Tensor]:
        """The slots that each query's key reads, and its V̂."""
        reading = memory.read(queries, self.config.memory.neighbours)
        cues, values = (memory.columns[name][reading.rows] for name in ("cues", "values"))
        weights = self.omega.neighbour_weights(reading)
        return reading, self.omega.adapt_locally(queries, cues, values, weights, self.omega.output, lambda v: v)

    def adapt(self, examples: Iterable[Dialogue | Fact], second_order: bool = False) -> Steps[UserWeights]:
        """θ′ from as many of the examples, in order, as fit the inner loop's budget.

        They are read without memory, so no reply can be copied from its own dialogue.
        """
        transcripts = self._within_budget(examples)
        if not transcripts or not self.config.inner_loop.steps:
            return {}
        if self.config.adapts == "lora":
            return (yield from self._lora.adapt(transcripts, second_order))
        return (yield from self._adapt_head(transcripts, second_order))

    def forward(self, passes: Sequence[Pass]) -> list[Output]:
        """Each pass's output under its own user's θ′."""
        if self.config.adapts == "lora":
            return self._lora.outputs(passes)
        outputs = zip(self.theta.model(passes), passes, strict=True)
        return [self._with_head(output, p.user) if p.user else output for output, p in outputs]

    @torch.no_grad()
    def infer(self, passes: Sequence[Pass]) -> list[Output]:
        """The outputs as constants: the function that the scheduler batches."""
        return self.forward(passes)

    def _with_head(self, output: Output, user: UserWeights) -> Output:
        with torch.autocast(output.hidden.device.type, enabled=False):
            change = self.theta.head.features(output.hidden) @ user["rows"].T
        return Output(output.hidden, output.logits.index_add(1, user["vocabulary"], change))

    def _adapt_head(self, transcripts: Sequence[Transcript], second_order: bool) -> Steps[UserWeights]:
        """Adapts the rows of the tokens that the voice uses. Others keep their logits, so they count as one."""
        model = self.theta.model
        targets = torch.tensor(
            [token for transcript in transcripts for token in transcript.targets], device=model.device
        )
        vocabulary, targets = targets.unique(return_inverse=True)
        states, log_probabilities = [], []
        for transcript in transcripts:
            (output,) = yield from model.run(self.infer, [Pass(transcript.ids, transcript.outputs)])
            states.append(output.hidden)
            log_probabilities.append(output.logits.log_softmax(1)[:, vocabulary])
        features, known = self.theta.head.features(torch.cat(states)), torch.cat(log_probabilities)
        others = (1 - known.exp().sum(1, keepdim=True)).clamp(min=1e-6).log()

        def loss(rows: Tensor) -> Tensor:
            return cross_entropy(torch.cat([known + features @ rows.T, others], dim=1), targets, reduction="sum")

        parts = targets.split([len(transcript.targets) for transcript in transcripts])
        used = torch.stack([part.bincount(minlength=len(vocabulary)) for part in parts]).float()
        counts = TokenCounts(used.sum(0), known.exp().sum(0) + 1e-4, used.clamp(max=1).sum(0))
        return {"vocabulary": vocabulary, "rows": (yield from self.theta.head.adapt(loss, counts, second_order))}

    def _within_budget(self, examples: Iterable[Dialogue | Fact]) -> list[Transcript]:
        transcripts, room = [], self.config.inner_loop.budget
        for example in examples:
            messages = (
                (Message(role="assistant", content=example.fact),) if isinstance(example, Fact) else example.messages
            )
            for start in range(0, len(messages), _SUPPORT_TURNS):
                transcript = self.theta.model.prompt_builder.transcript(messages[start : start + _SUPPORT_TURNS], room)
                if transcript.targets:
                    transcripts.append(transcript)
                    room -= len(transcript.ids)
                if room <= 0:
                    return transcripts
        return transcripts
