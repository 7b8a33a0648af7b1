"""How a file would be read, and what it would change in a task. Nothing is stored."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import ValidationError

from memiml_app import limits
from memiml_app.files.chats.dialogues import Said, Voice
from memiml_app.files.chats.notices import what_was_said
from memiml_app.files.examples import read_examples
from memiml_app.files.labelling import FileToLabel
from memiml_app.files.sources import Source
from memiml_app.http.console.changes import ExampleChange, is_same, stored_examples
from memiml_app.http.console.labelling import formats_for
from memiml_app.http.console.reading import FileQuery, Found, Note, on_a_thread, sent_file
from memiml_app.http.routes.context import App, Route, Task
from memiml_app.service.assembly import Service
from memiml_app.service.browsing import scan
from memiml_app.store.base import Record, TaskRef
from memiml_core.runtime.task_files import VERSION, Header, WholeTask
from memiml_core.types.config import Frozen
from memiml_core.types.errors import InvalidInputError
from memiml_core.types.examples import Example, Judged, Kind, Unlabelled
from memiml_core.types.labels import MAX_LABEL_LENGTH
from memiml_core.types.support_sets import kind_of, support_set

router = APIRouter(route_class=Route)

_SAMPLE = 4
_BACKUP = re.compile(rb'\{"format": ?"memiml-export"')
_HOLDING: dict[Kind, str] = {
    "classification": "texts with one label each",
    "multilabel": "texts with several labels",
    "dialogue": "conversations or facts",
}


class PreviewQuery(FileQuery):
    purpose: Literal["examples", "pile", "answers"] = "examples"


class Preview(Frozen):
    found: Found
    kind: Kind
    problem: Note | None = None
    notes: Sequence[Note] = ()
    total: int = 0
    added: int = 0
    replaced: int = 0
    labels: Sequence[tuple[str, int]] = ()
    voice: str | None = None
    sample: Sequence[dict[str, Any]] = ()
    changes: Sequence[ExampleChange] = ()
    other_voice: Sequence[ExampleChange] = ()
    """Deletions of what the task learned from this same log, with another speaker as the voice."""
    formats: Sequence[str] = ()
    """The endings that a labelled copy can have, the most fitting first."""


@router.post("/preview")
async def preview(request: Request, app: App, ref: Task, how: Annotated[PreviewQuery, Query()]) -> Response:
    """A file that cannot be read is no error here: the answer has the `problem`, beside all that was found."""
    record = app.states.existing(ref, await app.states.record(ref))
    source = await sent_file(request, how.name)
    try:
        if how.purpose == "answers":
            fields = await on_a_thread(app, ref, lambda: _to_answer(source, how))
        else:
            fields = await _to_teach(app, ref, record, source, how)
    except InvalidInputError as error:
        fields = {"problem": Note.of_error(error, source)}
    answer = Preview(found=Found.of(source.findings), **{"kind": record.kind} | fields)
    return Response(await on_a_thread(app, ref, answer.model_dump_json), media_type="application/json")


def _to_answer(source: Source, how: PreviewQuery) -> dict[str, Any]:
    file = FileToLabel(source, how)
    sample = [{"text": text} for text in islice(filter(None, (text for _, text in file.texts())), _SAMPLE)]
    notes = list(map(Note.of, file.notes))
    return {"total": file.total, "sample": sample, "notes": notes, "formats": formats_for(source)}


async def _to_teach(app: Service, ref: TaskRef, record: Record, source: Source, how: PreviewQuery) -> dict[str, Any]:
    examples, notes, voice = await on_a_thread(app, ref, lambda: _read(source, how, record))
    if not record.can_become(kind := kind_of(examples, record.kind)):
        raise InvalidInputError(
            f"It holds {_HOLDING[kind]}, and this task learns from {_HOLDING[record.kind]}. Check how it is read, or "
            "make a new task for it."
        )
    changes = await _changes(app, ref, record, examples)
    other_voice = await _in_another_voice(app, ref, source.findings.said, how.me) if kind == "dialogue" else []
    added = sum(change.before is None for change in changes)
    if record.total + added > limits.EXAMPLES_PER_TASK:
        raise InvalidInputError(
            f"A task holds up to {limits.EXAMPLES_PER_TASK:,} examples. This one has {record.total:,}, and the file "
            f"would add {added:,}."
        )
    return {
        "kind": kind,
        "notes": list(map(Note.of, notes)),
        "total": len(examples),
        "added": added,
        "replaced": sum(not is_same(change.before, change.after) for change in changes) - added,
        "labels": Counter(label for example in examples for label in example.label_set).most_common(),
        "voice": voice if kind == "dialogue" else None,
        "sample": [example.model_dump(mode="json") for example in examples[:_SAMPLE]],
        "changes": changes,
        "other_voice": other_voice,
    }


def _read(source: Source, how: PreviewQuery, record: Record) -> tuple[list[Example], list[str], str | None]:
    """The examples, the notes, and whose voice they are."""
    with source.open() as file:
        if how.purpose == "examples" and _BACKUP.match(first := file.readline()):
            task = _backup(first, [line for line in file if line.strip()])
            return support_set(task.examples), [f"Read as a backup of the task {task.task!r}."], task.voice
    is_pile = how.unlabelled or how.purpose == "pile"
    found = read_examples(source, how.model_copy(update={"unlabelled": is_pile}), record.labels, record.kind)
    return found.examples, found.notes, how.me and how.me.strip()[:MAX_LABEL_LENGTH]


def _backup(header: bytes, lines: Sequence[bytes]) -> WholeTask:
    try:
        if (head := Header.model_validate_json(header)).version > VERSION:
            raise InvalidInputError("This backup is from a newer MemIML than the service's.")
        if head.tasks != 1:
            raise InvalidInputError(f"This backup holds {head.tasks:,} tasks. Upload a backup of one.")
        task = WholeTask.model_validate_json(b"".join(lines))
    except ValidationError:
        raise InvalidInputError("This backup is damaged, or cut short.") from None
    if not task.examples:
        raise InvalidInputError("It has no examples.")
    return task


async def _changes(app: Service, ref: TaskRef, record: Record, examples: Sequence[Example]) -> list[ExampleChange]:
    """An unlabelled text changes nothing where the task has it with a label."""
    plain = {example.words for example in examples if isinstance(example, Unlabelled)}
    if plain and record.labelled:
        pages = scan(app.store, ref, lambda fields: fields.get("text") in plain)
        taught = {e.text async for page in pages for e, _ in page.values() if isinstance(e, Judged)}
        examples = [e for e in examples if not (isinstance(e, Unlabelled) and e.words in taught)]
    changes = []
    for start in range(0, len(examples), limits.PAGE_SIZE):
        part = {example.identity: example for example in examples[start : start + limits.PAGE_SIZE]}
        stored = await stored_examples(app.store, ref, part)
        changes += [ExampleChange(id=id, before=stored.get(id), after=example) for id, example in part.items()]
    return changes


async def _in_another_voice(app: Service, ref: TaskRef, log: Sequence[Said], me: str | None) -> list[ExampleChange]:
    """The stored dialogues that are made of this log's lines, and give the voice one that only others say in it."""

    def lines() -> tuple[set[str], set[str]]:
        voice, mine, everyone = Voice(me), set[str](), set[str]()
        for said in log:
            everyone |= (spellings := {said.text, what_was_said(said.text)})
            mine |= spellings if voice.says(said) else set()
        return mine, everyone

    def is_in_another_voice(fields: Mapping[str, Any]) -> bool:
        messages = fields.get("messages", ())
        is_from_log = all(message["content"] in everyone for message in messages)
        return is_from_log and any(m["role"] == "assistant" and m["content"] not in mine for m in messages)

    if not log:
        return []
    mine, everyone = await on_a_thread(app, ref, lines)
    pages = scan(app.store, ref, is_in_another_voice)
    return [ExampleChange(id=id, before=e, after=None) async for page in pages for id, (e, _) in page.items()]
