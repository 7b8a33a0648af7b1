"""Prints a bundle's replies to written voices, for a judge to grade. Two stages train on the grades.

python -m memiml_training.dialogue.to_judge BUNDLE FROM TO > replies.jsonl

FROM and TO are the `part` of the voices in `second` to take.
"""

import json
import sys
from collections import Counter

from memiml_core import load_bundle
from memiml_core.dialogue.decoding.conditioned import ConditionedModel
from memiml_core.dialogue.decoding.decoder import Decoder
from memiml_core.dialogue.voice import VoiceLearner
from memiml_core.types import steps
from memiml_core.types.predictions import Options
from memiml_training.datasets.dialogues.written import VOICES, read_written
from memiml_training.dialogue.episodes import Episode, Excerpt, Memories, episode_of

_CONVERSATIONS = 6
_OPTIONS = Options(max_tokens=40)
_REPLIES = 4


def replies_to(memories: Memories, episode: Episode) -> list[list[str]]:
    """θ's replies in each excerpt. They share their quotes, as they will in training."""
    learner, (preamble, _) = memories.learner, memories.preamble(episode)

    def write(excerpt: Excerpt) -> steps.Steps[list[str]]:
        model = ConditionedModel(learner.engine, preamble + learner.builder.conversation(excerpt.context))
        decoder = Decoder(model, learner.guard(memories.state(episode.speaker), excerpt.context), _OPTIONS)
        return [reply.text for reply in (yield from decoder.write((yield from decoder.prefill()), _REPLIES))]

    return steps.run(steps.gather(map(write, episode.excerpts), _CONVERSATIONS, cost=2**20))


def main(name: str, start: float, end: float) -> None:
    learner = load_bundle(name)
    assert isinstance(learner, VoiceLearner)
    memories, speakers = Memories(learner), read_written(VOICES / "second")
    names = Counter(speaker.name for speaker in speakers)
    for speaker in sorted(speakers, key=lambda speaker: speaker.position):
        if start <= speaker.position < end and names[speaker.name] == 1:
            numbers = sorted({number * len(speaker.new) // _CONVERSATIONS for number in range(_CONVERSATIONS)})
            for number, replies in zip(numbers, replies_to(memories, episode_of(speaker, numbers)), strict=True):
                case = {"voice": speaker.name, "conversation": number, "replies": dict.fromkeys(replies)}
                print(json.dumps(case, ensure_ascii=False), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], *map(float, sys.argv[2:4]))
