"""Counts the partners' details that stay in a task's memory, and the voice's own names and links that leave it.

    python benchmarks/replies/details.py dialogue

Each of the blind exchanges in `details.jsonl` is taught by itself. In most, only the voice types the detail.
"""

import json
import re
import sys
from collections import Counter

from cases import FOLDER, messages_of

from memiml_core import load_bundle

if __name__ == "__main__":
    model, listed, kept = load_bundle(sys.argv[1]), Counter[str](), Counter[str]()
    for case in map(json.loads, (FOLDER / "details.jsonl").read_text(encoding="utf-8").splitlines()):
        state = model.adapt([{"messages": messages_of([case["user"], case["assistant"]])}])
        remembered = " ".join(found.text for found in model.search(state, case["user"]))
        for kind in ("private", "own"):
            listed[kind] += len(case[kind])
            kept[kind] += sum(bool(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", remembered)) for word in case[kind])
    print(f"{kept['private']} of {listed['private']} partners' details stay.")
    print(f"{listed['own'] - kept['own']} of the voices' own {listed['own']} names and links are taken out.")
