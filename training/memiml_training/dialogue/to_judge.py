"""Prints a bundle's replies to written voices, for a judge to grade. Two stages train on the grades.

python -m memiml_training.dialogue.to_judge BUNDLE FROM TO > replies.jsonl

FROM and TO are the `part` of the voices in `second` to take.
"""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

import torch

from memiml_core.dialogue.decoding.conditioned import ConditionedModel, Next, Prefill
from memiml_core.dialogue.model.language_model import Pass
from memiml_core.dialogue.model.network import VoiceNetwork
from memiml_core.dialogue.voice import VoiceLearner
from memiml_core.models import build_network, choose_device, parts_of
from memiml_core.runtime.bundle import Bundle
from memiml_core.types import steps
from memiml_core.types.predictions import Options
from memiml_training.datasets.dialogues.written import VOICES, read_written
from memiml_training.dialogue.episodes import Episode, Excerpt, Memories, episode_of
from memiml_training.dialogue.trainer import as_served
from memiml_training.engine.stages import Run

_CONVERSATIONS = 6
_OPTIONS = Options(max_tokens=40)
_REPLIES = 4


@torch.no_grad()
def replies_to(run: Run, memories: Memories, episode: Episode) -> list[list[str]]:
    """θ's replies in each excerpt. They share one reading of the quotes, as they will in training."""
    learner, (preamble, _) = memories.learner, memories.preamble(episode)
    model, infer, state = learner.model, learner.network.infer, memories.state(episode.speaker)
    longest = max(len(learner.builder.conversation(excerpt.context)) for excerpt in episode.excerpts)
    shared = model.new_cache(len(preamble) + longest + _OPTIONS.max_tokens)
    shared = shared.bfloat16() if run.bfloat16 else shared

    def write(excerpt: Excerpt) -> steps.Steps[list[str]]:
        ids, cache = learner.builder.conversation(excerpt.context), shared.clone()
        (output,) = yield from model.run(infer, [Pass(ids, [len(ids) - 1], start=len(preamble), cache=cache)])
        scores, guard = output.logits[0].log_softmax(0), learner.guard(state, excerpt.context)
        prefill = Prefill(scores, Next(scores, output.hidden[0]), cache)
        decoder = learner.decoder(ConditionedModel(model, infer, preamble + ids), guard, _OPTIONS)
        return [reply.text for reply in (yield from decoder.write(prefill, _REPLIES))]

    steps.run(model.run(infer, [Pass(preamble, [], cache=shared)]), run.autocast)
    return steps.run(steps.gather(map(write, episode.excerpts), _CONVERSATIONS, cost=2**20), run.autocast)


def main(name: str, start: float, end: float) -> None:
    bundle, run = Bundle.open(name), Run(Path(tempfile.gettempdir()), 0, choose_device("auto"))
    network = build_network(bundle.manifest.model)
    assert isinstance(network, VoiceNetwork)
    for part, module in parts_of(network).items():
        bundle.load_into(module, part)
    run.place(network)
    learner = VoiceLearner(network.eval(), "training")
    learner.keys = as_served(network.keys, run.device)
    memories, speakers = Memories(learner), read_written(VOICES / "second")
    names = Counter(speaker.name for speaker in speakers)
    for speaker in sorted(speakers, key=lambda speaker: speaker.position):
        if start <= speaker.position < end and names[speaker.name] == 1:
            numbers = sorted({number * len(speaker.new) // _CONVERSATIONS for number in range(_CONVERSATIONS)})
            for number, replies in zip(numbers, replies_to(run, memories, episode_of(speaker, numbers)), strict=True):
                case = {"voice": speaker.name, "conversation": number, "replies": dict.fromkeys(replies)}
                print(json.dumps(case, ensure_ascii=False), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], *map(float, sys.argv[2:4]))
