"""The generator's parts, and the steps of Algorithm 1 that training and serving share."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from memiml_core.dialogue.model.causal import CausalModel
from memiml_core.dialogue.model.encoder_decoder import EncoderDecoder
from memiml_core.dialogue.model.head import AdaptiveHead
from memiml_core.dialogue.model.language_model import Output, Pass, UserWeights
from memiml_core.dialogue.model.lora_loop import AdaptiveLora
from memiml_core.dialogue.model.values import ValueEncoder
from memiml_core.dialogue.prompt.transcript import Transcript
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
        self.head = AdaptiveHead(self.model.width, config)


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

    def recall(self, memory: Memory, queries: Tensor) -> tuple[Neighbours, Tensor]:
        """The slots that each query's key reads, and its V̂."""
        reading = memory.read(queries, self.config.memory.neighbours)
        cues, values = (memory.columns[name][reading.rows] for name in ("cues", "values"))
        weights = self.omega.neighbour_weights(reading)
        return reading, self.omega.imitate(queries, cues, values, weights, self.omega.output, lambda v: v)

    def adapt(self, examples: Iterable[Dialogue | Fact], second_order: bool = False) -> Steps[UserWeights]:
        """θ′ from as many of the examples, in order, as fit the inner loop's budget.

        They are read without memory, so no reply can be copied from its own dialogue.
        """
        transcripts = self._within_budget(examples)
        if not transcripts or not self.config.inner_loop.steps:
            return {}
        if self.config.adapts == "lora":
            return (yield from self._lora.adapt(transcripts, second_order))
        return (yield from self.theta.head.adapt(transcripts, self.infer, second_order))

    def forward(self, passes: Sequence[Pass]) -> list[Output]:
        """Each pass's output under its own user's θ′."""
        if self.config.adapts == "lora":
            return self._lora.outputs(passes)
        outputs = zip(self.theta.model(passes), passes, strict=True)
        return [Output(own.hidden, self.theta.head(own, p.user)) if p.user else own for own, p in outputs]

    @torch.no_grad()
    def infer(self, passes: Sequence[Pass]) -> list[Output]:
        """The outputs as constants: the function that the scheduler batches."""
        return self.forward(passes)

    def _within_budget(self, examples: Iterable[Dialogue | Fact]) -> list[Transcript]:
        transcripts, room = [], self.config.inner_loop.budget
        for example in examples:
            messages = (
                (Message(role="assistant", content=example.fact),) if isinstance(example, Fact) else example.messages
            )
            for start in range(0, len(messages), _SUPPORT_TURNS):
                transcript = self.theta.model.prompt_builder.transcript(
                    (), (), messages[start : start + _SUPPORT_TURNS]
                )
                if transcript.targets:
                    transcripts.append(transcript.cut(room))
                    room -= len(transcript.ids)
                if room <= 0:
                    return [transcript for transcript in transcripts if transcript.targets]
        return transcripts
