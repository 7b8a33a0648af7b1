"""Reads a log's times. They are read together, since only the whole log can show whether 01/02 is in January."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from typing import Any, get_args

from dateutil import parser

from memiml_app.files.options import DateOrder
from memiml_core.tables.columns import as_text
from memiml_core.tables.remarks import Remark

DATE = r"(?<![\d:.])(\d{1,4})[./-] ?(\d{1,2})[./-] ?(\d{1,4})(?![\d:])"
CLOCK = r"(?<!\d)(\d{1,2})[:.](\d\d)(?:[:.](\d\d))?(?!\d)"

_DATE, _CLOCK = re.compile(DATE), re.compile(CLOCK)
_MORNING = re.compile(r"(?<![a-z])a\.?\s?m\b|vorm|上午|凌晨|早上|清晨|午前|오전|ص", re.IGNORECASE)
_AFTERNOON = re.compile(r"(?<![a-z])p\.?\s?m\b|nachm|下午|中午|晚上|傍晚|午後|오후|م", re.IGNORECASE)
_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_EXCEL_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)


def read_times(cells: Sequence[Any], order: DateOrder | None, notes: list[str]) -> list[datetime | None]:
    """None stands for a cell that holds no date. A time with no zone is taken as UTC."""
    times = [time_of(cell) for cell in cells]
    texts = {n: as_text(cell) for n, cell in enumerate(cells) if times[n] is None and _DATE.search(as_text(cell))}
    if not texts:
        return times
    parts = [_parts(text) for text in texts.values()]
    orders: list[DateOrder] = [order] if order else list(get_args(DateOrder))
    if not order and any("/" in text and _AFTERNOON.search(text) for text in texts.values()):
        orders.sort(key=lambda name: name != "mdy")
    readings = {name: [_in_order(numbers, clock, name) for numbers, clock in parts] for name in orders}
    faults = {name: _faults(reading) for name, reading in readings.items()}
    best = min(orders, key=faults.__getitem__)
    if any(faults[name][:2] == faults[best][:2] and readings[name] != readings[best] for name in orders):
        sample = next(iter(texts.values()))[:30]
        cause = f"Dates such as {sample!r} can be read in two ways, and were read {_ORDERS[best]}."
        notes.append(Remark(cause, "date_order", "If that is wrong, give {flag}.", _ORDERS))
    for number, time in zip(texts, readings[best], strict=True):
        times[number] = time
    return times


def time_of(cell: Any) -> datetime | None:
    """A time that can be read in one way only."""
    with suppress(ValueError, OverflowError, OSError):
        if isinstance(cell, date):
            cell = cell.isoformat()
        if not 5 <= len(text := as_text(cell)) <= 60:
            return None
        if re.fullmatch(r"\d{9,19}(\.\d+)?", text):  # Seconds since 1970, or thousandths and so on.
            return datetime.fromtimestamp(float(text) / 1000 ** ((len(text.partition(".")[0]) - 9) // 3), UTC)
        if re.fullmatch(r"[3-6]\d{4}([.,]\d+)?", text):  # A spreadsheet's count of days.
            return _EXCEL_EPOCH + timedelta(seconds=round(86_400 * float(text.replace(",", "."))))
        if re.match(r"\d{4}-\d\d-\d\d|(19|20)\d{6}(T|$)", text):
            return _zoned(datetime.fromisoformat(text))
        if re.search(r"[A-Za-z]{3}", text) and not _DATE.search(text):
            time = parser.parse(text, default=datetime.min, tzinfos=lambda _, offset: offset or 0)
            return _zoned(time) if time.year > 1 else None
    return None


def place_in_day_or_count(cell: Any) -> float | None:
    """A number by which to order a cell that holds a whole number or a time of day."""
    if re.fullmatch(r"[0-9]{1,19}", text := as_text(cell)):
        return int(text)
    return None if (clock := _time_of_day(text)) is None else clock.total_seconds()


def _zoned(time: datetime) -> datetime:
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def _parts(text: str) -> tuple[Sequence[str], timedelta]:
    day = _DATE.search(text)
    assert day
    return day.groups(), _time_of_day(f"{text[: day.start()]} {text[day.end() :]}") or timedelta()


def _time_of_day(text: str) -> timedelta | None:
    if not (clock := _CLOCK.search(text)):
        return None
    hours, minutes, seconds = (int(part or 0) for part in clock.groups())
    if (is_afternoon := bool(_AFTERNOON.search(text))) or _MORNING.search(text):
        hours = hours % 12 + 12 * is_afternoon
    return timedelta(hours=hours, minutes=minutes, seconds=seconds)


def _in_order(numbers: Sequence[str], clock: timedelta, order: DateOrder) -> datetime | None:
    year, month, day = (numbers[order.index(part)] for part in "ymd")
    if len(year) not in (2, 4):
        return None
    try:
        return datetime(int(year) + 2000 * (len(year) == 2), int(month), int(day), tzinfo=UTC) + clock
    except (ValueError, OverflowError):
        return None


def _faults(reading: Sequence[datetime | None]) -> tuple[int, int, timedelta]:
    """The right order gives real dates that run one way, and a day's step is likelier than a month's."""
    times = [time for time in reading if time]
    steps = [later - earlier for earlier, later in pairwise(times) if later != earlier]
    backward = sum(step < timedelta() for step in steps)
    span = max(times) - min(times) if times else timedelta()
    return len(reading) - len(times), min(backward, len(steps) - backward), span
