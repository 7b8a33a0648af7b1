"""The blind cases. A model that had seen neither the code nor the training text wrote them."""

import json
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent


def messages_of(texts: list[str]) -> list[dict[str, str]]:
    return [{"role": ("user", "assistant")[turn % 2], "content": text} for turn, text in enumerate(texts)]


def voices(files: tuple[str, ...] = ("people", "desks")) -> list[dict[str, Any]]:
    """Each has `voice`, `past` and `cases`, and `examples` to teach. A desk in `leaks` also has `private` details."""
    lines = [line for name in files for line in (FOLDER / f"{name}.jsonl").read_text().splitlines()]
    found = [json.loads(line) for line in lines]
    for voice in found:
        voice["examples"] = [{"fact": x} if isinstance(x, str) else {"messages": messages_of(x)} for x in voice["past"]]
    return found
