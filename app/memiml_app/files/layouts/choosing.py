"""Tells from a file's ending and its first lines which program wrote it, and hands it to that program's reader."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from memiml_app.files.chats.dialogues import Said, from_conversations, oldest_first
from memiml_app.files.chats.exports import Exports, app_of
from memiml_app.files.chats.notices import what_was_said
from memiml_app.files.chats.whatsapp import is_whatsapp, read_whatsapp
from memiml_app.files.grids.formats import JSON_ENDINGS, TABLE_ENDINGS, TEXT_ENDINGS, grids_of
from memiml_app.files.grids.records import JsonFile, records_grid
from memiml_app.files.layouts import tools
from memiml_app.files.layouts.tabular import from_grids
from memiml_app.files.options import Found, Reading
from memiml_app.files.sources import Source, TextFile, naming
from memiml_core.tables.remarks import UnclearError
from memiml_core.types.errors import InvalidInputError

_YAML_ENDINGS = ("yml", "yaml")


def read_any(source: Source, reading: Reading) -> list[Found]:
    how = reading.how
    if how.unlabelled and (how.me or how.label_column or how.aspect_column or how.description_column):
        raise UnclearError(
            "A pile of texts has no labels and no voice.", "unlabelled", "Leave out {flag}, or the rest."
        )
    if source.has_members:
        with source.members((*TABLE_ENDINGS, *_YAML_ENDINGS, "md", "")) as members:
            return _from_members(source, members, reading)
    text = TextFile(source, reading.how.encoding)
    if source.ending in (*TEXT_ENDINGS, *JSON_ENDINGS, *_YAML_ENDINGS):
        reading.notes.extend(text.notes)
    if source.ending in JSON_ENDINGS:
        return _from_json(source, JsonFile(text), reading)
    if source.ending in _YAML_ENDINGS:
        return _from_records(source, tools.rasa_records(text), "Rasa's training data", reading)
    if source.ending == "txt" and is_whatsapp(text):
        messages = read_whatsapp(text, reading.how.date_order, reading.notes)
        return _from_chats(source, oldest_first([messages], reading.notes, sort=False), ["WhatsApp"], reading)
    if source.ending in TEXT_ENDINGS and tools.is_fasttext(text):
        return _from_records(source, tools.fasttext_records(text), "fastText's format", reading)
    return from_grids(source, grids_of(text), reading)


def _from_json(source: Source, file: JsonFile, reading: Reading) -> list[Found]:
    _, first = next(file.records(), ("", None))
    if app := app_of(first):
        exports = Exports()
        exports.add(app, "", file.records())
        return _from_chats(source, exports.conversations(), exports.apps, reading)
    if tools.is_label_studio(first):
        records = (tools.label_studio_record(*entry) for entry in file.records())
        return _from_records(source, records, "Label Studio's export", reading)
    if file.is_request and isinstance(first, dict) and "labels" in first:
        reading = reading._replace(kind=reading.kind or "multilabel")
    return from_grids(source, [records_grid(file.records)], reading)


def _from_records(source: Source, records: Iterable[tools.Record], layout: str, reading: Reading) -> list[Found]:
    kept = []
    for record in records:
        kept.append(record)
        source.check_size(rows=len(kept))
    reading.notes.append(f"Read as {layout}.")
    found = from_grids(source, [records_grid(lambda: iter(kept))], reading) if kept else []
    reading.notes[:] = [
        note for note in reading.notes if note != "Texts are from the column 'text', and labels from 'label'."
    ]
    return found


def _from_chats(
    source: Source, conversations: Sequence[Sequence[Said]], apps: Iterable[str], reading: Reading
) -> list[Found]:
    reading.notes.append(f"Read as an export from {' and '.join(apps)}.")
    source.findings.said = [said for conversation in conversations for said in conversation]
    if reading.how.unlabelled:
        texts = ((said.place, what_was_said(said.text)) for said in source.findings.said)
        return [(place, {"unlabelled": text}) for place, text in texts if text]
    return list(from_conversations(conversations, reading.how.me, reading.notes))


def _from_members(source: Source, members: Sequence[Source], reading: Reading) -> list[Found]:
    """A chat app's export, a folder for each label, or one file that was zipped."""
    if len(members) == 1:
        with naming(members[0]):
            return read_any(members[0], reading)
    conversations, apps = _chats_in(members, reading)
    if apps:
        return _from_chats(source, conversations, apps, reading)
    texts = [member for member in members if PurePosixPath(member.name).suffix.lower() in (".txt", ".md", "")]
    if reading.how.unlabelled and len(texts) > len(members) / 2:
        return _from_records(source, tools.folder_records(texts, reading.how.encoding), "a text in each file", reading)
    depths = Counter(member.name.count("/") for member in texts)
    depth = max(depths, key=depths.__getitem__, default=0)
    texts = [member for member in texts if member.name.count("/") == depth]  # A README lies beside the folders.
    if depth and len(texts) > len(members) / 2 and len({PurePosixPath(text.name).parent for text in texts}) > 1:
        if len(sets := sorted({str(PurePosixPath(text.name).parents[1]) for text in texts})) > 1:
            raise InvalidInputError(f"It holds several sets of labels' folders, {sets[:10]}. Give one of them.")
        if others := len(members) - len(texts):
            reading.notes.append(f"Left out {others:,} files that are no text in a label's folder.")
        records = tools.folder_records(texts, reading.how.encoding)
        return _from_records(source, records, "a folder for each label", reading)
    names = f" Give one of its files: {[member.name for member in members[:10]]}." * bool(members)
    raise InvalidInputError(f"It holds neither a chat's export nor a folder of text files for each label.{names}")


def _chats_in(members: Sequence[Source], reading: Reading) -> tuple[list[list[Said]], list[str]]:
    how = reading.how
    users = [member for member in members if PurePosixPath(member.name).name == "users.json"]
    exports = Exports(user for member in users for _, user in JsonFile(TextFile(member, how.encoding)).records())
    whatsapp = []
    for member in members:
        text = TextFile(member, how.encoding)
        with naming(member):
            if member.ending == "json":
                file = JsonFile(text)
                if app := app_of(next(file.records(), ("", None))[1]):
                    exports.add(app, member.name, file.records())
            elif member.ending == "txt" and member.name.count("/") < 2 and is_whatsapp(text):
                whatsapp.append(read_whatsapp(text, how.date_order, reading.notes))
    return [*exports.conversations(), *whatsapp], [*exports.apps, *["WhatsApp"] * bool(whatsapp)]
