"""Finds a text file's encoding, with one call of chardet."""

import re
from typing import NamedTuple

import chardet

from memiml_core.tables.remarks import UnclearError

SAMPLE_BYTES = 16 * 2**20
_ALWAYS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "mac-roman", "cp1250", "cp1254", "cp932", "cp949", "gb18030", "big5hkscs"),
)
"""Those in which spreadsheets commonly save text. With rarer ones allowed, a lone "ï" passes for a Baltic letter."""
_OTHER_ALPHABETS = ("cp874", "cp1251", "cp1253", "cp1255", "cp1256")
"""Their words are runs of bytes outside ASCII. Without such a run, a lone "à" would pass for a Russian word."""
_WESTERN = {"cp1252": 1.4, "mac-roman": 1.35}
"""How much more often these are met. In a few words chardet finds several encodings about as likely."""
_CLEAR_LEAD, _LEAST_CONFIDENCE = 1.5, 0.003
_ODD_WORD = re.compile(r"\w{0,12}[^\x00-\x7f]\S{0,12}")


class Encoding(NamedTuple):
    name: str
    word: str = ""
    """The first that is not ASCII, by which a person can tell whether the encoding is right."""


def encoding_of(sample: bytes) -> Encoding:
    """`sample` is a file's first `SAMPLE_BYTES`, and one more byte if there is one, to show that it is cut."""
    candidates = (*_ALWAYS, *(_OTHER_ALPHABETS if re.search(rb"[\x80-\xff]{2}", sample) else ()))
    found = chardet.detect_all(sample, True, max_bytes=SAMPLE_BYTES, include_encodings=candidates, compat_names=False)
    scores = {name: each["confidence"] * _WESTERN.get(name, 1) for each in found if (name := each["encoding"])}
    best = max(scores, key=scores.__getitem__, default="ascii")
    if best == "ascii" or best.startswith("utf"):
        return Encoding(best.replace("ascii", "utf-8"))
    close = [
        name for name in sorted(scores, key=scores.__getitem__)[::-1] if _CLEAR_LEAD * scores[name] >= scores[best]
    ]
    words = {name: _first_odd_word(sample, name) for name in close}
    if scores[best] < _LEAST_CONFIDENCE or (best not in _WESTERN and len(set(words.values())) > 1):
        readings = ", or ".join(f"{word!r} in {name}" for name, word in list(words.items())[:3])
        cause = f"It is not Unicode, and has too few letters to show its encoding: it may say {readings}."
        raise UnclearError(cause, "encoding", "Save it as UTF-8, or give {flag}.", words)
    return Encoding(best, words.get(best, ""))


def _first_odd_word(sample: bytes, encoding: str) -> str:
    start = max(0, odd.start() - 12) if (odd := re.search(rb"[\x80-\xff]", sample)) else 0
    word = _ODD_WORD.search(sample[start : start + 100].decode(encoding, "ignore"))
    return re.split(r'[,;|"]', word[0])[0] if word else ""
