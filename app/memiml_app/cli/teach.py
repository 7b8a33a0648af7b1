"""`memiml teach`"""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from memiml_app import limits
from memiml_app.cli.predict import Header
from memiml_app.cli.sending import batches, resumable
from memiml_app.cli.terminal import (
    AsJson,
    Encoding,
    Key,
    Sheet,
    Task,
    TextColumn,
    Url,
    connected,
    note,
    progress,
    say,
    show_json,
    show_table,
)
from memiml_app.client import DEFAULT_URL, Client, ServiceError
from memiml_app.files.examples import FileExamples, read_examples, with_places
from memiml_app.files.options import DateOrder, ReadOptions
from memiml_app.files.sources import Source
from memiml_app.http.schemas import SupportResponse, TaskInfo
from memiml_core.types.errors import InvalidInputError
from memiml_core.types.examples import Dialogue, Example

_BATCH = 1000
_SHOWN_EXAMPLES, _SHOWN_MESSAGES, _SHOWN_LENGTH = 5, 6, 200


def teach(
    context: typer.Context,
    task: Task,
    file: Annotated[Path, typer.Argument(help="A table, a chat's or a tool's export, or a folder.", metavar="FILE")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show how it is read, and send nothing.")] = False,
    me: Annotated[str | None, typer.Option(help="In a chat log, the speaker whose voice to learn.")] = None,
    text_column: TextColumn = None,
    label_column: Annotated[str | None, typer.Option(help="The labels' column, if its name is unusual.")] = None,
    label_separator: Annotated[str | None, typer.Option(help="Splits a cell into several labels.")] = None,
    multi_label: Annotated[
        bool | None, typer.Option("--multi-label/--single-label", help="Whether a text may have several labels.")
    ] = None,
    label_names: Annotated[str | None, typer.Option(help="Names for the labels 0, 1, 2..., joined by commas.")] = None,
    skip_unlabelled: Annotated[bool, typer.Option("--skip-unlabelled", help="Leave out rows with no label.")] = False,
    id_column: Annotated[str | None, typer.Option(help="A column of ids, by which examples are replaced.")] = None,
    speaker_column: Annotated[str | None, typer.Option(help="A chat log's column of speakers.")] = None,
    conversation_column: Annotated[str | None, typer.Option(help="The column that groups a log's messages.")] = None,
    time_column: Annotated[str | None, typer.Option(help="The column that says when each was sent.")] = None,
    date_order: Annotated[DateOrder | None, typer.Option(help="How to read a date such as 01/02/2024.")] = None,
    reply_column: Annotated[str | None, typer.Option(help="In a sheet of questions, the answers' column.")] = None,
    header: Header = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    model: Annotated[str | None, typer.Option(help="The task's model, such as multilingual.")] = None,
    url: Url = DEFAULT_URL,
    api_key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Add a file's examples to a task. The whole file is checked before any of it is sent."""
    with connected(url, api_key) as client:
        how = ReadOptions(
            **{name: context.params[name] for name in ReadOptions.model_fields if context.params.get(name, "") != ""}
        )
        before = _find_if_serving(url, api_key, task) if dry_run else client.find(task)
        found = read_examples(Source.at(file), how, before.labels if before else {}, before.kind if before else None)
        if len(found.examples) > limits.EXAMPLES_PER_TASK:
            raise InvalidInputError(
                f"{file} has {len(found.examples):,} examples, and a task holds {limits.EXAMPLES_PER_TASK:,}."
            )
        for message in found.notes:
            note(message)
        if dry_run:
            return _preview(found, as_json)
        if model:
            client.configure(task, kind=found.examples[0].kind, model=model)
        answers = _send(client, task, found)
        after = client.task(task)
    counts = {name: sum(getattr(answer, name) for answer in answers) for name in ("added", "replaced")}
    unreadable = [id for answer in answers for id in answer.unreadable]
    if as_json:
        return show_json(dict(after) | counts | {"unreadable": unreadable, "notes": found.notes})
    if unreadable:
        note(f"The model {after.model!r} cannot read {len(unreadable):,} of the texts. Try --model multilingual.")
    say(f"{task}: {counts['added']:,} added, {counts['replaced']:,} replaced, {after.total:,} examples in all.")
    return show_table(["label", "examples"], after.labels.items()) if after.labels else None


def _find_if_serving(url: str, key: str | None, task: str) -> TaskInfo | None:
    try:
        with Client(url, key, retries=0) as client:
            return client.find(task)
    except ServiceError as error:
        if error.status:
            raise
    note("No service answers, so the file is read as for a new task.")
    return None


def _preview(found: FileExamples, as_json: bool) -> None:
    examples, kind = found.examples, found.examples[0].kind
    labels = dict(Counter(label for example in examples for label in example.label_set).most_common())
    if as_json:
        fields = [example.model_dump(exclude_none=True) for example in examples]
        return show_json(
            {"kind": kind, "total": len(examples), "labels": labels, "notes": found.notes, "examples": fields}
        )
    say(f"{len(examples):,} {kind} examples. Nothing was sent. The first:")
    rows = zip(found.places, examples[:_SHOWN_EXAMPLES], strict=False)
    show_table(["place", "text", "time" if kind == "dialogue" else "label"], ((at, *_shown(e)) for at, e in rows))
    return show_table(["label", "examples"], labels.items()) if labels else None


def _shown(example: Example) -> tuple[str, object]:
    if isinstance(example, Dialogue):
        lines = [f"{'me' if m.role == 'assistant' else 'them'}: {m.content}" for m in example.messages]
    else:
        lines = [getattr(example, "text", None) or getattr(example, "fact", "")]
    text = "\n".join(line[:_SHOWN_LENGTH] for line in lines[:_SHOWN_MESSAGES])
    return text, getattr(example, "time", None) or "; ".join(example.label_set)


def _send(client: Client, task: str, found: FileExamples) -> list[SupportResponse]:
    answers, sent, total = [], 0, len(found.examples)
    with progress() as bars, resumable(lambda: f"{sent:,} of {total:,} examples"):
        bar = bars.add_task("Teaching", total=total)
        for batch in batches(found.examples, _BATCH, lambda example: len(example.model_dump_json())):
            try:
                answers.append(client.teach(task, batch))
            except ServiceError as error:
                raise ServiceError(with_places(str(error), found.places[sent:]), error.status) from None
            sent += len(batch)
            bars.advance(bar, len(batch))
    return answers
