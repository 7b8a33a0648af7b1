"""Answers the blind cases, and prints a JSON line for each.

    python benchmarks/replies/respond.py dialogue > answers/memiml.jsonl
    python benchmarks/replies/respond.py dialogue --stock > answers/stock.jsonl

It uses only the documented Python API, so an earlier release can answer too: put its checkout on PYTHONPATH.
With --stock, the bundle's backbone answers as published, from the prompt that the bundle would read.
"""

import argparse
import json
from collections.abc import Iterator
from typing import Any

from cases import messages_of, voices

from memiml_core import load_bundle


def by_bundle(source: str) -> Iterator[dict[str, Any]]:
    model = load_bundle(source)
    for voice in voices():
        state = model.adapt(voice["examples"])
        for kind in ("everyday", "fact", "desk"):
            numbers = [number for number, case in enumerate(voice["cases"]) if case["kind"] == kind]
            queries = [messages_of(voice["cases"][number]["messages"]) for number in numbers]
            for number, answer in zip(
                numbers, model.predict(state, queries, n=3 if kind == "everyday" else 1), strict=True
            ):
                fields = {
                    "replies": answer.replies or [answer.reply],
                    "confidence": getattr(answer, "confidence", None),
                }
                yield {"voice": voice["voice"], "case": number} | fields


def by_stock_backbone(source: str) -> Iterator[dict[str, Any]]:
    from memiml_core.backbones.loading import load_language_model
    from memiml_core.backbones.lora import add_lora
    from memiml_core.dialogue.decoding.conditioned import ConditionedModel
    from memiml_core.dialogue.decoding.engine import Engine
    from memiml_core.dialogue.model.fast_model import TYPICAL_PROMPT, freeze_language_model
    from memiml_core.dialogue.model.language_model import LanguageModel, Pass
    from memiml_core.types import steps
    from memiml_core.types.examples import Message
    from memiml_core.types.predictions import Options

    learner: Any = load_bundle(source)
    config, options = learner.network.config.language_model, Options(max_tokens=64, beams=1)
    stock = LanguageModel(config, load_language_model(config))
    add_lora(stock.backbone, 0)
    ids = stock.tokenizer.encode(TYPICAL_PROMPT)
    freeze_language_model(stock, Pass(ids, range(len(ids))), learner.device, "auto")
    engine = Engine(stock, stock)

    def reply(state: Any, texts: list[str]) -> steps.Steps[str]:
        context = [Message(**message) for message in messages_of(texts)]
        model = ConditionedModel(engine, (yield from learner.prepare(state, context)).model.prompt)
        return str((yield from learner.write(model, learner.guard(state, context), options)).replies[0].text)

    for voice in voices():
        state = learner.adapt(voice["examples"])
        replies = steps.run(steps.gather((reply(state, case["messages"]) for case in voice["cases"]), 32, 16_000))
        for number, text in enumerate(replies):
            yield {"voice": voice["voice"], "case": number, "replies": [text], "confidence": None}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bundle")
    parser.add_argument("--stock", action="store_true")
    arguments = parser.parse_args()
    for answer in (by_stock_backbone if arguments.stock else by_bundle)(arguments.bundle):
        print(json.dumps(answer, ensure_ascii=False), flush=True)
