"""`memiml tasks`, and its commands for one task."""

import sys
from typing import Annotated

import typer

from memiml_app.cli.terminal import AsJson, Key, Task, Url, connected, fail, say, show_json, show_table
from memiml_app.client import DEFAULT_URL
from memiml_core.types.examples import Dialogue, Example

app = typer.Typer(help="List the tasks, or inspect or erase one.")


@app.callback(invoke_without_command=True)
def list_tasks(context: typer.Context, url: Url = DEFAULT_URL, api_key: Key = None, as_json: AsJson = False) -> None:
    if command := context.invoked_subcommand:
        # Ignoring `--url X` before `erase` would erase on another service.
        if any(getattr(context.get_parameter_source(name), "name", "") == "COMMANDLINE" for name in context.params):
            fail(f"Put the options after `{command}`.")
        return
    with connected(url, api_key) as client:
        tasks = list(client.tasks())
    if as_json:
        show_json({"tasks": tasks})
    else:
        rows = ((t.task, t.kind, t.total, len(t.labels) or None, t.model, t.expires_at) for t in tasks)
        show_table(["task", "kind", "examples", "labels", "model", "expires"], rows)


@app.command()
def show(task: Task, url: Url = DEFAULT_URL, api_key: Key = None, as_json: AsJson = False) -> None:
    """Everything that a task has been taught."""
    with connected(url, api_key) as client:
        info, examples = client.task(task), list(client.examples(task))
    if as_json:
        return show_json(dict(info) | {"examples": examples})
    say(f"{task}: a {info.kind} task on the model {info.model!r}, with {info.total:,} examples.")
    rows = ((example.id, _text(example), "; ".join(example.label_set)) for example in examples)
    return show_table(["example", "text", "label" * bool(info.labels)], rows)


@app.command()
def search(
    task: Task,
    text: Annotated[str, typer.Argument(help="A message, or anything that the voice may have spoken of.")],
    limit: Annotated[int, typer.Option(min=1, max=100)] = 10,
    url: Url = DEFAULT_URL,
    api_key: Key = None,
    as_json: AsJson = False,
) -> None:
    """What a dialogue task remembers that is nearest to a text."""
    with connected(url, api_key) as client:
        found = client.search(task, text, limit)
    if as_json:
        return show_json({"evidence": found})
    return show_table(
        ["distance", "example", "cue", "line"], ((f"{e.distance:.2f}", e.id, e.cue, e.text) for e in found)
    )


@app.command()
def report(task: Task, url: Url = DEFAULT_URL, api_key: Key = None, as_json: AsJson = False) -> None:
    """Cross-validated accuracy, confusions, and examples that look mislabelled."""
    with connected(url, api_key) as client:
        found = client.report(task)
    if as_json:
        show_json(found)
        return
    say(f"{found.accuracy:.1%} of {found.evaluated:,} examples got their own label when left out.")
    figures = ((label, f.examples, _share(f.accuracy), _share(f.precision)) for label, f in found.labels.items())
    show_table(["label", "examples", "recall", "precision"], figures)
    if found.confusions:
        show_table(["label", "taken for", "times"], ((c.label, c.predicted, c.count) for c in found.confusions))
    if found.mislabelled:
        rows = ((s.text, "; ".join(s.labels), "; ".join(s.predicted)) for s in found.mislabelled)
        show_table(["perhaps mislabelled", "label", "predicted"], rows)


@app.command()
def forget(
    task: Task,
    example: Annotated[str, typer.Argument(help="The example's id.", metavar="EXAMPLE")],
    url: Url = DEFAULT_URL,
    api_key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Erase one example, and all that was learned from it."""
    with connected(url, api_key) as client:
        client.forget(task, example)
    show_json({"task": task, "erased": example}) if as_json else say(f"Erased {example} from {task}.")


@app.command()
def erase(
    task: Task,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    url: Url = DEFAULT_URL,
    api_key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Erase a task for good."""
    with connected(url, api_key) as client:
        total = client.task(task).total
        if not yes and not sys.stdin.isatty():
            fail(f"Erasing {task} and its {total:,} examples cannot be undone. Add --yes.")
        if not yes:
            typer.confirm(f"Erase {task} and its {total:,} examples?", abort=True, err=True)
        client.erase(task)
    show_json({"erased": task}) if as_json else say(f"Erased {task}.")


def _text(example: Example) -> str:
    if isinstance(example, Dialogue):
        return "\n".join(f"{'me' if m.role == 'assistant' else 'them'}: {m.content}" for m in example.messages)
    return example.words


def _share(value: float | None) -> str:
    return "" if value is None else f"{value:.0%}"
