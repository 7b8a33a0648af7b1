"""`memiml tasks`, and its commands for one task."""

import sys
from typing import Annotated

import typer

from memiml_app import limits
from memiml_app.cli.report import report
from memiml_app.cli.terminal import AsJson, Key, Task, Url, connected, fail, note, say, show_json, show_table
from memiml_app.client import DEFAULT_URL
from memiml_core.types.examples import Declaration, Dialogue, Example, Unlabelled

Containing = Annotated[str, typer.Option("--containing", "-q", help="Only those with this text, in any case.")]

app = typer.Typer(help="List the tasks, or inspect or erase one.")


@app.callback(invoke_without_command=True)
def list_tasks(
    context: typer.Context,
    containing: Containing = "",
    url: Url = DEFAULT_URL,
    api_key: Key = None,
    as_json: AsJson = False,
) -> None:
    if command := context.invoked_subcommand:
        # Ignoring `--url X` before `erase` would erase on another service.
        if any(getattr(context.get_parameter_source(name), "name", "") == "COMMANDLINE" for name in context.params):
            fail(f"Put the options after `{command}`.")
        return
    with connected(url, api_key) as client:
        tasks = list(client.tasks(containing))
    if as_json:
        show_json({"tasks": tasks})
    else:
        rows = ((t.task, t.kind, t.total, len(t.labels) or None, t.model, t.expires_at) for t in tasks)
        show_table(["task", "kind", "examples", "labels", "model", "expires"], rows)


@app.command()
def show(
    task: Task,
    containing: Containing = "",
    label: Annotated[str | None, typer.Option(help="Only the examples with this label.")] = None,
    url: Url = DEFAULT_URL,
    api_key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Everything that a task has been taught."""
    with connected(url, api_key) as client:
        info, examples = client.task(task), list(client.examples(task, containing, label))
    if as_json:
        return show_json(dict(info) | {"examples": examples})
    say(f"{task}: a {info.kind} task on the model {info.model!r}, with {info.total:,} examples.")
    rows = ((example.id, shown_text(example), shown_labels(example)) for example in examples)
    return show_table(["example", "text", "label" * (info.kind != "dialogue")], rows)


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


@app.command("next")
def next_to_label(
    task: Task,
    limit: Annotated[int, typer.Option(min=1, max=limits.SUGGESTIONS)] = 10,
    url: Url = DEFAULT_URL,
    api_key: Key = None,
    as_json: AsJson = False,
) -> None:
    """The unlabelled texts that are most worth labelling, with the present guess."""
    with connected(url, api_key) as client:
        found = client.next(task, limit)
    if as_json:
        return show_json({"examples": found})
    if not found:
        return note(f"{task} has no unlabelled texts. Add some with: memiml teach {task} FILE --unlabelled")
    rows = ((s.text, s.label if s.labels is None else "; ".join(s.labels), f"{s.confidence:.0%}") for s in found)
    return show_table(["text", "guess", "confidence"], rows)


app.command()(report)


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


def shown_text(example: Example) -> str:
    if isinstance(example, Dialogue):
        return "\n".join(f"{'me' if m.role == 'assistant' else 'them'}: {m.content}" for m in example.messages)
    return example.words


def shown_labels(example: Example) -> str:
    if isinstance(example, Unlabelled):
        return "(unlabelled)"
    remark = "declared" if isinstance(example, Declaration) else getattr(example, "aspect", None)
    return "; ".join(example.label_set) + (f" ({remark})" if remark else "")
