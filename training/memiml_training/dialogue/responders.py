"""What the probes are put to: a bundle under some condition, or its backbone as published."""

from collections.abc import Sequence

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from memiml_core.backbones.loading import fetch
from memiml_core.dialogue.learner import DialogueLearner
from memiml_core.types.config import BackboneConfig
from memiml_core.types.examples import Dialogue
from memiml_training.dialogue.conditions import Condition
from memiml_training.dialogue.probes import Responder


def trained(learner: DialogueLearner, condition: Condition) -> Responder:
    def respond(support: Sequence[Dialogue], questions: Sequence[str]) -> list[str]:
        own = learner.adapt(support)
        with condition.applied(learner.network):
            return [prediction.reply for prediction in learner.predict(condition.state(own, own), questions)]

    return respond


def stock(backbone: BackboneConfig, device: torch.device) -> Responder:
    """An instruction-tuned model with the voice's past messages pasted into its system prompt."""
    tokenizer = fetch(AutoTokenizer, backbone, padding_side="left")
    model = fetch(AutoModelForCausalLM, backbone, dtype=torch.float32).to(device)

    def respond(support: Sequence[Dialogue], questions: Sequence[str]) -> list[str]:
        said = "\n".join(m.content for dialogue in support for m in dialogue.messages if m.role == "assistant")
        system = f"You are a person chatting with a friend. Reply briefly, as that person. You said before:\n{said}"
        chats = [[{"role": "system", "content": system}, {"role": "user", "content": text}] for text in questions]
        inputs = tokenizer.apply_chat_template(chats, add_generation_prompt=True, padding=True, return_tensors="pt")
        written = model.generate(**inputs.to(device), max_new_tokens=32, do_sample=False)
        replies: list[str] = tokenizer.batch_decode(written[:, inputs.input_ids.shape[1] :], skip_special_tokens=True)
        return replies

    return respond
