"""Prints a bundle's replies to some written voices, for a judge to label. The `confidence` stage trains on the labels.

python -m memiml_training.dialogue.to_judge BUNDLE > replies.jsonl
"""

import json
import sys
from collections import Counter

from memiml_core import load_bundle
from memiml_training.datasets.dialogues.written import VOICES, read_written

_PART = 0.1, 0.15
"""Voices that the `dialogue` recipe trains no other stage on."""
_CONVERSATIONS = 4


def main(bundle: str) -> None:
    model, speakers = load_bundle(bundle), read_written(VOICES / "second")
    names = Counter(speaker.name for speaker in speakers)
    for speaker in (s for s in speakers if _PART[0] <= s.position < _PART[1] and names[s.name] == 1):
        numbers = sorted({number * len(speaker.new) // _CONVERSATIONS for number in range(_CONVERSATIONS)})
        contexts = [speaker.new[number].messages[:-1] for number in numbers]
        for number, answer in zip(numbers, model.predict(model.adapt(speaker.past), contexts, n=3), strict=True):
            replies = dict.fromkeys(answer.replies)
            print(json.dumps({"voice": speaker.name, "conversation": number, "replies": replies}), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
