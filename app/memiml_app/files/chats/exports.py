"""The JSON that Telegram, Messenger, Instagram, Slack and DiscordChatExporter write."""

import html
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from memiml_app.files.chats.dialogues import Said, oldest_first
from memiml_app.files.chats.notices import is_meta_notice
from memiml_app.files.chats.times import time_of
from memiml_core.tables.columns import as_text
from memiml_core.types.errors import InvalidInputError

Message = tuple[str, Said]
"""The conversation that it belongs to, and what was said."""

_SLACK_MARKUP = re.compile(r"<([@#!]?)([^<>|]*)(?:\|([^<>]*))?>")
_SLACK_SPEECH = (None, "thread_broadcast", "file_share", "me_message", "bot_message")


def app_of(record: Any) -> str | None:
    """The app that wrote a file, by its first record."""
    if not isinstance(record, dict):
        return None
    if record.get("type") == "message" and "ts" in record:
        return "Slack"
    if isinstance(chats := record.get("chats"), dict) and "list" in chats:
        return "Telegram"
    messages = record.get("messages")
    fields = set(messages[0]) if isinstance(messages, list) and messages and isinstance(messages[0], dict) else set()
    if "participants" in record and fields & {"sender_name", "senderName"}:
        return "Meta"
    if {"author", "timestamp", "content"} <= fields and isinstance(record["messages"][0]["author"], dict):
        return "Discord"
    return "Telegram" if {"id", "type", "date"} <= fields and "role" not in fields else None


class Exports:
    """Gathers conversations, one of which may be spread over several files."""

    def __init__(self, slack_users: Iterable[Any] = ()) -> None:
        self.apps: dict[str, None] = {}
        self._conversations: dict[str, list[Said]] = defaultdict(list)
        self._slack_names = {as_text(u.get("id")): _slack_names(u) for u in slack_users if isinstance(u, dict)}

    def add(self, app: str, name: str, records: Iterable[tuple[str, Any]]) -> None:
        """`name` is the file's path within the export, or empty if it is the whole export."""
        self.apps[app] = None
        readers: dict[str, Callable[[Any], Iterator[Message]]] = {
            "Telegram": _telegram,
            "Meta": _meta,
            "Discord": _discord,
            "Slack": self._slack,
        }
        folder = PurePosixPath(name).parent
        for place, record in records:
            try:
                for key, said in readers[app](record):
                    where = ", ".join(filter(None, (name, said.place or place)))
                    self._conversations[f"{folder}/{key}"].append(said._replace(place=where))
            except (AttributeError, KeyError, TypeError):
                raise InvalidInputError(f"{place}: it is not as {app} exports it. Export the chat again.") from None

    def conversations(self) -> list[list[Said]]:
        return oldest_first(list(self._conversations.values()), [])

    def _slack(self, message: Any) -> Iterator[Message]:
        """A thread is a conversation of its own."""

        def unmarked(match: re.Match[str]) -> str:
            sign, target, label = match.groups()
            if sign == "@":
                return f"@{label or (*self._slack_names.get(target, ()), target)[0]}"
            if sign:
                return f"{sign.replace('!', '@')}{(label or target).lstrip('@')}"
            return f"{label} ({target})" if label and label not in target else label or target

        if message.get("subtype") in _SLACK_SPEECH:
            user = as_text(message.get("user") or message.get("username") or message.get("bot_id"))
            names = (*self._slack_names.get(user, ()), *_slack_names(message.get("user_profile") or {}), user)
            text = html.unescape(_SLACK_MARKUP.sub(unmarked, message.get("text") or ""))
            yield as_text(message.get("thread_ts")), Said("", names[0], text, time_of(message["ts"]), aliases=names)


def _slack_names(user: Mapping[str, Any]) -> tuple[str, ...]:
    profile = user["profile"] if isinstance(user.get("profile"), dict) else {}
    names = (fields.get(name) for name in ("real_name", "display_name", "name") for fields in (user, profile))
    return tuple(filter(None, map(as_text, names)))


def _telegram(export: Any) -> Iterator[Message]:
    for chat in export["chats"]["list"] if "chats" in export else [export]:
        for message in chat.get("messages", ()):
            if message.get("type") != "message":
                continue
            pieces = text if isinstance(text := message.get("text") or "", list) else [text]
            text = "".join(piece if isinstance(piece, str) else piece["text"] for piece in pieces)
            sender = as_text(message.get("from_id"))
            said = Said(
                f"message {as_text(message.get('id'))}",
                as_text(message.get("from")) or sender,
                "" if "forwarded_from" in message else text,  # Those are somebody else's words.
                time_of(message.get("date_unixtime") or message.get("date")),
                as_text(message.get("id")),
                as_text(message.get("reply_to_message_id")),
                (sender,),
            )
            yield f"{chat.get('id')} {chat.get('name')}", said


def _meta(export: Any) -> Iterator[Message]:
    key = as_text(export.get("thread_path") or export.get("threadName") or export.get("title"))
    for number, message in enumerate(export["messages"], start=1):
        is_notice = any(map(message.get, ("is_unsent", "isUnsent", "users"))) or "call_duration" in message
        if "sender_name" in message:
            speaker, text = _unescaped(message["sender_name"]), _unescaped(message.get("content") or "")
        else:
            speaker, text = as_text(message["senderName"]), as_text(message.get("text"))
        is_notice = is_notice or is_meta_notice(text, speaker)
        time = time_of(message.get("timestamp_ms") or message.get("timestamp"))
        yield key, Said(f"message {number}", speaker, "" if is_notice else text, time)


def _unescaped(text: str) -> str:
    """Meta writes each byte of UTF-8 as if it were a character."""
    with suppress(UnicodeError):
        return text.encode("latin-1").decode()
    return text


def _discord(export: Any) -> Iterator[Message]:
    for number, message in enumerate(export["messages"], start=1):
        if message.get("type", "Default") in ("Default", "Reply"):
            names = tuple(filter(None, (as_text(message["author"].get(n)) for n in ("nickname", "name", "id"))))
            said = Said(
                f"message {number}",
                (*names, "")[0],
                as_text(message.get("content")),
                time_of(message.get("timestamp")),
                as_text(message.get("id")),
                as_text((message.get("reference") or {}).get("messageId")),
                names,
            )
            yield as_text((export.get("channel") or {}).get("id")), said
