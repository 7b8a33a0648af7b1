"""`memiml chat`"""

import sys
from collections.abc import Iterator
from typing import Annotated

import typer

from memiml_app.cli.predict import Candidates, show_details
from memiml_app.cli.terminal import AsJson, Key, Task, Url, connected, note, say, show_json
from memiml_app.client import DEFAULT_URL, Delta, ReplyOptions
from memiml_core.types.errors import TaskConflictError

_REMEMBERED_MESSAGES = 200


def chat(
    task: Task,
    suggestions: Annotated[int, typer.Option("--suggestions", "-n", min=1, help="Distinct replies to show.")] = 1,
    temperature: Annotated[float, typer.Option(help="Above 0, replies are sampled.")] = 0,
    candidates: Candidates = None,
    evidence: Annotated[bool, typer.Option("--evidence", help="Show the memories behind each reply.")] = False,
    url: Url = DEFAULT_URL,
    api_key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Talk to a dialogue task, a message a line. Nothing that you type is stored."""
    options = ReplyOptions(n=suggestions, temperature=temperature, evidence=evidence)
    if candidates:
        options["candidates"] = candidates
    messages: list[dict[str, str]] = []
    with connected(url, api_key) as client:
        if (kind := client.task(task).kind) != "dialogue":
            raise TaskConflictError(f"{task!r} is a {kind} task. Use `memiml predict`.")
        for line in _typed():
            messages = [*messages[-_REMEMBERED_MESSAGES:], {"role": "user", "content": line}]
            say(f"{task}> " * (not as_json), end="")
            for event in client.stream(task, messages, **options):
                if isinstance(event, Delta):
                    say(event.text * (event.number == 0 and not as_json), end="")
                    continue
                messages.append({"role": "assistant", "content": event.reply})
                if as_json:
                    show_json(event)
                else:
                    say("".join(f"\n{'or':>{len(task)}}> {other}" for other in (event.replies or [])[1:]))
                    show_details(event)


def _typed() -> Iterator[str]:
    if is_terminal := sys.stdin.isatty():
        note("Type a message. Ctrl-D ends the chat.")
    while True:
        try:
            line = input("you> " * is_terminal)
        except EOFError:
            return
        if line.strip():
            yield line
