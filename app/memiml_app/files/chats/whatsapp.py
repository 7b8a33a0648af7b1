"""WhatsApp's exports. Android writes `01/03/2024, 09:00 - Sam: Hi`, and an iPhone `[01/03/2024, 09:00:00] Sam: Hi`.

Older iPhones wrote `01/03/24 09:00:00: Sam: Hi`.
"""

import re
from itertools import islice
from typing import get_args

from memiml_app.files.chats.dialogues import Said
from memiml_app.files.chats.times import CLOCK, DATE, read_times
from memiml_app.files.options import DateOrder
from memiml_app.files.sources import TextFile
from memiml_core.tables.remarks import UnclearError

_WORDS = r"[^\d\[\]\t\"]{0,12}?"
_STAMP = rf"(?:{DATE}{_WORDS}{CLOCK}|{CLOCK}{_WORDS}{DATE}){_WORDS}"
_OLD_IPHONE = r"(?<=[:.]\d\d[:.]\d\d):|(?<=[AaPp][Mm]):"
_START = re.compile(
    rf"[\u200e\u200f\ufeff]*(?:\[(?P<iphone>{_STAMP})\]|(?P<android>{_STAMP})(?:\s[-–]|{_OLD_IPHONE}))\s"
)
_SPEAKER = re.compile(r"""([^:"“\n]{1,100}):(?:\s|$)""")
_MARKS = dict.fromkeys(map(ord, "\u200e\u200f\u202a\u202c\u2068\u2069"))
_ANDROID_NOTICE = re.compile(r"<[^\W\d][^<>]{2,60}>|null|POLL:\n.*", re.DOTALL)
_IPHONE_ENDING = re.compile(r"(^[^\n]+\.\w{2,5}( • [^\n]*)? | )\u200e(<[^<>\n]*>|[^\n\u200e]{1,30})$")
"""What follows a caption, such as "image omitted", or stands for a document."""


def is_whatsapp(text: TextFile) -> bool:
    return any(_START.match(line) for line in islice((line for line in text.lines() if line.strip()), 3))


def read_whatsapp(text: TextFile, order: DateOrder | None, notes: list[str]) -> list[Said]:
    entries: list[tuple[str, str, list[str]]] = []
    for number, line in enumerate(text.lines(), start=1):
        if start := _START.match(line):
            entries.append((f"line {number}", start["iphone"] or start["android"], [line[start.end() :]]))
        elif entries:
            entries[-1][2].append(line)
    messages = []
    times = read_times([stamp for _, stamp, _ in entries], order, notes)
    for (place, stamp, lines), time in zip(entries, times, strict=True):
        if not time:
            cause = f"{place}: {stamp!r} is no date in the order of the others."
            raise UnclearError(cause, "date_order", "Check {flag}.", get_args(DateOrder))
        body = "\n".join(line.rstrip("\r\n") for line in lines)
        if speaker := _SPEAKER.match(body):  # Lines with no speaker say who joined, and the like.
            name, said = speaker[1].translate(_MARKS).strip(), _without_notices(body[speaker.end() :].strip())
            messages.append(Said(place, name, said, time))
    return messages


def _without_notices(message: str) -> str:
    """In every language, an iPhone puts a left-to-right mark before its own words, and Android brackets them."""
    if _ANDROID_NOTICE.fullmatch(message) or message.startswith("\u200e"):
        return ""
    return _IPHONE_ENDING.sub("", message).replace("\u2068", "").replace("\u2069", "")
