"""The inner loop on the whole base model, as in the paper: SGD on every LoRA weight, one transcript a step."""

import threading
from collections.abc import Sequence
from itertools import groupby

import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import cross_entropy
from torch.nn.utils import parameters_to_vector

from memiml_core.dialogue.model.language_model import LanguageModel, Output, Pass, UserWeights
from memiml_core.dialogue.prompt.layout import Transcript
from memiml_core.method.inner_loop import descend
from memiml_core.types.config import InnerLoopConfig
from memiml_core.types.steps import Steps


class AdaptiveLora:
    def __init__(self, model: LanguageModel, config: InnerLoopConfig) -> None:
        self._model, self._config = model, config
        self._shapes = {name: w.shape for name, w in model.named_parameters() if name.endswith((".down", ".up"))}
        # `functional_call` swaps tensors on the shared module, so two threads could mix two users' weights.
        self._lock = threading.Lock()

    def adapt(self, transcripts: Sequence[Transcript], second_order: bool) -> Steps[UserWeights]:
        """θ′ as one vector, `lora`, after `config.steps` epochs."""
        batches = iter([*transcripts] * self._config.steps)

        def loss(vector: Tensor) -> Tensor:
            transcript = next(batches)
            with sdpa_kernel(SDPBackend.MATH):  # Only the plain attention kernel has second derivatives.
                (output,) = self.outputs([Pass(transcript.ids, transcript.outputs, user={"lora": vector})])
            return cross_entropy(output.logits, torch.tensor(transcript.targets, device=vector.device))

        with self._lock:
            theta = parameters_to_vector(self._model.get_parameter(name) for name in self._shapes)
        steps = len(transcripts) * self._config.steps
        return {"lora": (yield from descend(loss, theta, self._config.rate, steps, second_order))}

    def outputs(self, passes: Sequence[Pass]) -> list[Output]:
        outputs = []
        for _, group in groupby(passes, lambda inputs: id(inputs.user.get("lora"))):
            users_passes = list(group)
            named = self._named(users_passes[0].user["lora"]) if users_passes[0].user else {}
            with self._lock:
                outputs += functional_call(self._model, named, (users_passes,))
        return outputs

    def _named(self, vector: Tensor) -> dict[str, Tensor]:
        pieces = vector.split([shape.numel() for shape in self._shapes.values()])
        return {name: piece.view(shape) for (name, shape), piece in zip(self._shapes.items(), pieces, strict=True)}
