"""`memiml teach`"""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from memiml_app import limits
from memiml_app.cli.tasks import shown_labels, shown_text
from memiml_app.cli.terminal import (
    BATCH_BYTES,
    AsJson,
    AspectColumn,
    Encoding,
    Header,
    Key,
    LabelColumn,
    LabelNames,
    LabelSeparator,
    Sheet,
    SkipUnlabelled,
    Task,
    TextColumn,
    Url,
    connected,
    note,
    progress,
    read_options,
    resumable,
    say,
    show_json,
    show_table,
)
from memiml_app.client import DEFAULT_URL, Client, ServiceError
from memiml_app.files.examples import FileExamples, read_examples, with_places
from memiml_app.files.options import DateOrder
from memiml_app.files.sources import Source
from memiml_app.http.schemas import SupportResponse, TaskInfo
from memiml_core.types.errors import InvalidInputError
from memiml_core.types.examples import Example, Judged, Kind
from memiml_core.types.labels import MAX_LABEL_LENGTH
from memiml_core.types.steps import in_batches
from memiml_core.types.support_sets import kind_of

_BATCH = 1000
_SHOWN_EXAMPLES, _SHOWN_MESSAGES, _SHOWN_LENGTH = 5, 6, 200


def teach(
    context: typer.Context,
    task: Task,
    file: Annotated[Path, typer.Argument(help="A table, a chat's or a tool's export, or a folder.", metavar="FILE")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show how it is read, and send nothing.")] = False,
    unlabelled: Annotated[bool, typer.Option("--unlabelled", help="Add its texts with no labels, as a pile.")] = False,
    me: Annotated[str | None, typer.Option(help="In a chat log, the speaker whose voice to learn.")] = None,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    description_column: Annotated[str | None, typer.Option(help="The column that describes each label.")] = None,
    aspect_column: AspectColumn = None,
    label_separator: LabelSeparator = None,
    multi_label: Annotated[
        bool | None, typer.Option("--multi-label/--single-label", help="Whether a text may have several labels.")
    ] = None,
    label_names: LabelNames = None,
    skip_unlabelled: SkipUnlabelled = False,
    id_column: Annotated[str | None, typer.Option(help="A column of ids, by which examples are replaced.")] = None,
    speaker_column: Annotated[str | None, typer.Option(help="A chat log's column of speakers.")] = None,
    conversation_column: Annotated[str | None, typer.Option(help="The column that groups a log's messages.")] = None,
    time_column: Annotated[str | None, typer.Option(help="The column that says when each was sent.")] = None,
    date_order: Annotated[DateOrder | None, typer.Option(help="How to read a date such as 01/02/2024.")] = None,
    newest_first: Annotated[
        bool | None, typer.Option("--newest-first/--oldest-first", help="The order of a chat log with no dates.")
    ] = None,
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
        before = _find_if_serving(url, api_key, task) if dry_run else client.find(task)
        labels, kind = (before.labels, before.kind) if before else ({}, None)
        found = read_examples(Source.at(file), read_options(context), labels, kind)
        kind = kind_of(found.examples, "multilabel" if multi_label or label_separator else kind)
        if len(found.examples) > limits.EXAMPLES_PER_TASK:
            raise InvalidInputError(
                f"{file} has {len(found.examples):,} examples, and a task holds {limits.EXAMPLES_PER_TASK:,}."
            )
        for message in found.notes:
            note(message)
        if dry_run:
            return _preview(found, kind, as_json)
        if model:
            client.configure(task, kind=kind, model=model)
        elif kind == "multilabel" and not (before and (before.kind == kind or before.labelled)):
            client.configure(task, kind=kind)  # Declarations or a pile, if they came first, would settle on one label.
        answers = _send(client, task, found)
        after = client.configure(task, voice=me[:MAX_LABEL_LENGTH]) if me and me.strip() else client.task(task)
    counts = {name: sum(getattr(answer, name) for answer in answers) for name in ("added", "replaced")}
    unreadable = [id for answer in answers for id in answer.unreadable]
    if as_json:
        return show_json(dict(after) | counts | {"unreadable": unreadable, "notes": found.notes})
    if unreadable:
        note(f"The model {after.model!r} cannot read {len(unreadable):,} of the texts. Try --model multilingual.")
    if after.model == "multilingual" and not after.chosen_model and not (before and before.model == after.model):
        note("Many of the texts are not in English, so the task uses the model 'multilingual'.")
    pile = f", of which {after.unlabelled:,} unlabelled" * bool(after.unlabelled)
    say(f"{task}: {counts['added']:,} added, {counts['replaced']:,} replaced, {after.total:,} examples in all{pile}.")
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


def _preview(found: FileExamples, kind: Kind, as_json: bool) -> None:
    examples, counts = found.examples, Counter[str]()
    for example in examples:
        counts.update(dict.fromkeys(example.label_set, int(isinstance(example, Judged))))
    labels = dict(counts.most_common())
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
    text = "\n".join(line[:_SHOWN_LENGTH] for line in shown_text(example).splitlines()[:_SHOWN_MESSAGES])
    return text, getattr(example, "time", None) or shown_labels(example)


def _send(client: Client, task: str, found: FileExamples) -> list[SupportResponse]:
    answers, sent, total = [], 0, len(found.examples)
    with progress() as bars, resumable(lambda: f"{sent:,} of {total:,} examples"):
        bar = bars.add_task("Teaching", total=total)
        for batch in in_batches(found.examples, lambda example: len(example.model_dump_json()), BATCH_BYTES, _BATCH):
            try:
                answers.append(client.teach(task, batch, adapt=sent + len(batch) == total))
            except ServiceError as error:
                raise ServiceError(with_places(str(error), found.places[sent:]), error.status) from None
            sent += len(batch)
            bars.advance(bar, len(batch))
    return answers
