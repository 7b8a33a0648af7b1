"""Scores release 0.2.0 on the turns that `memiml-train evaluate` scores.

    git archive 423cd43 --prefix 0.2.0/ | tar -x -C runs
    python benchmarks/replies/release_0_2.py runs/0.2.0 data realtalk 300

Both releases have the same package names, so the old one runs in a second process.
"""

import json
import os
import subprocess
import sys
from itertools import groupby
from pathlib import Path
from statistics import fmean
from typing import Any


def answer_as_0_2(tasks: list[Any]) -> list[tuple[float, str]]:
    from memiml_core.examples import Message
    from memiml_core.predictions import Options

    from memiml_core import load_bundle, steps

    learner: Any = load_bundle("dialogue")

    def turn(state: Any, context: list[dict[str, str]], reply: str) -> Any:
        decoder, _ = yield from learner.decoder(state, [Message(**m) for m in context], Options(max_tokens=128))
        opening = yield from decoder.read_prompt(len(learner.network.theta.model.scribe.tokens(reply)))
        return (yield from decoder.loss(opening, reply)), (yield from decoder.replies(opening))[0].text

    results = []
    for examples, turns in tasks:
        state = learner.adapt(examples)
        results += steps.run(steps.gather((turn(state, *each) for each in turns), 32, 16_000))
    return results


def main(checkout: str, data: str, name: str, count: str) -> None:
    from memiml_training.evaluation.replies.measures import overlap, word_f1
    from memiml_training.evaluation.replies.meta_test import DATA_SETS, perplexity_of, turns_of

    turns = turns_of(DATA_SETS[name](Path(data, name), "test", None), int(count))
    tasks = [
        (
            [example.model_dump(exclude={"time"}) for example in speaker.past],
            [([message.model_dump() for message in turn.context], turn.reply) for turn in group],
        )
        for speaker, group in groupby(turns, lambda turn: turn.speaker)
    ]
    environment = os.environ | {"PYTHONPATH": checkout}
    output = subprocess.check_output([sys.executable, __file__], input=json.dumps(tasks), env=environment, text=True)
    (losses, replies), references = zip(*json.loads(output), strict=True), [turn.reply for turn in turns]
    figures = {"replies": len(turns), "perplexity": perplexity_of(turns, losses)}
    print(figures | {"word F1": 100 * fmean(map(word_f1, replies, references))} | overlap(replies, references))


if __name__ == "__main__":
    if sys.argv[1:]:
        main(*sys.argv[1:])
    else:
        print(json.dumps(answer_as_0_2(json.load(sys.stdin))))
