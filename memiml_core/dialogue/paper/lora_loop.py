"""The inner loop on the whole base model, as in the paper: SGD on every LoRA weight, one transcript a step."""

from collections.abc import Sequence
from itertools import groupby

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import cross_entropy

from memiml_core.dialogue.model.language_model import LanguageModel, Output, Pass, UserWeights
from memiml_core.dialogue.prompt.layout import Transcript
from memiml_core.method.flat_weights import FlatWeights
from memiml_core.method.inner_loop import descend
from memiml_core.types.config import InnerLoopConfig
from memiml_core.types.steps import Steps


class AdaptiveLora:
    def __init__(self, model: LanguageModel, config: InnerLoopConfig) -> None:
        self._config = config
        names = [name for name, _ in model.named_parameters() if name.endswith((".down", ".up"))]
        self._flat = FlatWeights(model, names)

    def adapt(self, transcripts: Sequence[Transcript], second_order: bool) -> Steps[UserWeights]:
        """θ′ as one vector, `lora`, after `config.steps` epochs."""
        batches = iter([*transcripts] * self._config.steps)

        def loss(vector: Tensor) -> Tensor:
            transcript = next(batches)
            with sdpa_kernel(SDPBackend.MATH):  # Only the plain attention kernel has second derivatives.
                (output,) = self.outputs([Pass(transcript.ids, transcript.outputs, user={"lora": vector})])
            return cross_entropy(output.logits, torch.tensor(transcript.targets, device=vector.device))

        theta = self._flat.vector()
        steps = len(transcripts) * self._config.steps
        return {"lora": (yield from descend(loss, theta, self._config.rate, steps, second_order))}

    def outputs(self, passes: Sequence[Pass]) -> list[Output]:
        """Each pass's output under its user's θ′, or under θ if it has none."""
        outputs = []
        for _, group in groupby(passes, lambda inputs: id(inputs.user.get("lora"))):
            users_passes = list(group)
            outputs += self._flat.call(users_passes[0].user.get("lora"), users_passes)
        return outputs
