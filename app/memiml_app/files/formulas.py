"""Keeps a spreadsheet from running a text in a CSV file, whichever separator it splits the file at."""

import re

_FORMULA = re.compile(r"\s*[=+\-@]")
_NUMBER = re.compile(r"\s*[+-]?\d[\d.,]*(e[+-]?\d+)?%?\s*", re.IGNORECASE)
_BREAKS = r",;\t\r\n"
_PART = rf"""(?=
    [" ]*+=
    | "*+(?![+-]\d[\d.]*+%?(?:[{_BREAKS}]|$))[+\-@]\S  # Not a number, nor a dash or bullet before a space,
    | [" ]*+[+\-@][^{_BREAKS}]*?(?:\w\(|\|)            # unless a function or a command follows.
)"""
"""What could run if a cell were cut just before it."""
_INSIDE = re.compile(rf"(?<=([{_BREAKS}])){_PART}", re.VERBOSE)
_ESCAPED = re.compile(rf"^'(?=\s*[=+\-@])|(?<=[{_BREAKS}])'{_PART}", re.VERBOSE)
_SIGN = re.compile(r"[=+\-@]")


def inert(text: str, separator: str) -> str:
    """Puts an apostrophe before whatever could start a formula.

    Quoting is not enough: a program that splits `1,"a;=1+1"` at semicolons takes the quotation mark for a letter.
    """
    if not _SIGN.search(text) or _NUMBER.fullmatch(text):
        return text
    return "'" * bool(_FORMULA.match(text)) + _INSIDE.sub(
        lambda match: "'" * (match[1] != separator or separator == "\t"), text
    )


def restored(cell: str) -> str:
    """Undoes `inert`."""
    return _ESCAPED.sub("", cell) if "'" in cell else cell
