"""`memiml teach`"""

from pathlib import Path
from typing import Annotated

import typer

from memiml_app import limits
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
from memiml_app.files.examples import FileExamples, ReadOptions, read_examples, with_places
from memiml_app.files.sources import Source
from memiml_app.http.schemas import SupportResponse
from memiml_core.types.errors import InvalidInputError

_BATCH = 1000


def teach(
    context: typer.Context,
    task: Task,
    file: Annotated[Path, typer.Argument(help="CSV, TSV, xlsx, JSON or JSON Lines.", metavar="FILE")],
    me: Annotated[str | None, typer.Option(help="In a chat log, the speaker whose voice to learn.")] = None,
    text_column: TextColumn = None,
    label_column: Annotated[str | None, typer.Option(help="The labels' column, if its name is unusual.")] = None,
    label_separator: Annotated[str | None, typer.Option(help="Splits a cell into several labels.")] = None,
    skip_unlabelled: Annotated[bool, typer.Option("--skip-unlabelled", help="Leave out rows with no label.")] = False,
    id_column: Annotated[str | None, typer.Option(help="A column of ids, by which examples are replaced.")] = None,
    speaker_column: Annotated[str | None, typer.Option(help="A chat log's column of speakers.")] = None,
    conversation_column: Annotated[str | None, typer.Option(help="The column that groups a log's messages.")] = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    model: Annotated[str | None, typer.Option(help="The task's model, such as multilingual.")] = None,
    url: Url = DEFAULT_URL,
    api_key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Add a file's examples to a task. The whole file is checked before any of it is sent."""
    with connected(url, api_key) as client:
        how = ReadOptions(**{name: context.params[name] for name in ReadOptions.model_fields if context.params[name]})
        before = client.find(task)
        found = read_examples(Source.at(file), how, before.labels if before else ())
        if len(found.examples) > limits.EXAMPLES_PER_TASK:
            raise InvalidInputError(
                f"{file} has {len(found.examples):,} examples, and a task holds {limits.EXAMPLES_PER_TASK:,}."
            )
        for message in found.notes:
            note(message)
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
