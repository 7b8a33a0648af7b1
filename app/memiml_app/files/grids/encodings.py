"""Finds a text file's encoding, with one call of chardet."""

import re
from itertools import chain, filterfalse
from typing import IO, NamedTuple

import chardet

from memiml_core.tables.remarks import UnclearError

_SAMPLE_BYTES = 200_000
_ALWAYS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "mac-roman", "cp1250", "cp1254", "cp932", "cp949", "gb18030", "big5hkscs"),
)
"""Those in which spreadsheets commonly save text. With rarer ones allowed, a lone "ï" passes for a Baltic letter."""
_OTHER_ALPHABETS = ("cp874", "cp1251", "cp1253", "cp1255", "cp1256")
"""Their words are runs of bytes outside ASCII. Without such a run, a lone "à" would pass for a Russian word."""
_WESTERN = {"cp1252": 2.0, "mac-roman": 1.7}
"""How much more often these are met. In a few words chardet finds several encodings about as likely."""
_CLEAR_LEAD, _LEAST_CONFIDENCE = 1.5, 0.003
_NOT_ASCII = re.compile(rb"[\0-\x7f]{0,6}[\x80-\xff]+[\0-\x7f]{0,6}")
_ODD_WORD = re.compile(r"\w*[^\0-\x7f][^\s,;|\"]{0,20}|$")


class Encoding(NamedTuple):
    name: str
    word: str = ""
    """The first that is not ASCII, by which a person can tell whether the encoding is right."""


def encoding_of(file: IO[bytes]) -> Encoding:
    sample = _sample(file)
    candidates = (*_ALWAYS, *(_OTHER_ALPHABETS if re.search(rb"[\x80-\xff]{2}", sample) else ()))
    found = chardet.detect_all(sample, True, max_bytes=_SAMPLE_BYTES, include_encodings=candidates, compat_names=False)
    scores = {name: each["confidence"] * _WESTERN.get(name, 1) for each in found if (name := each["encoding"])}
    # Where nothing speaks for any, as with a lone "£", the commonest wins.
    ranked = sorted(
        scores, key=lambda name: (max(scores[name], _LEAST_CONFIDENCE), _WESTERN.get(name, 1)), reverse=True
    )
    if (best := next(iter(ranked), "ascii")) == "ascii" or best.startswith("utf"):
        return Encoding(best.replace("ascii", "utf-8"))
    close = (name for name in ranked if _CLEAR_LEAD * scores[name] >= scores[best])
    words = {name: _ODD_WORD.findall(sample[:200].decode(name, "ignore"))[0] for name in close}
    is_unlike_any = scores[best] < _LEAST_CONFIDENCE and re.search(rb"[\x80-\xff]{4}", sample)
    if is_unlike_any or (best not in _WESTERN and len(set(words.values())) > 1):
        readings = ", or ".join(f"{word!r} in {name}" for name, word in list(words.items())[:3])
        cause = f"It is not Unicode, and has too few letters to show its encoding: it may say {readings}."
        raise UnclearError(cause, "encoding", "Save it as UTF-8, or give {flag}.", words)
    return Encoding(best, words[best])


def _sample(file: IO[bytes]) -> bytes:
    """The bytes outside ASCII, which pages of English would drown out, and a few around each. UTF-16 stays whole."""
    if b"\0" in (start := file.read(_SAMPLE_BYTES + 1)):  # The spare byte tells chardet that the sample is cut.
        return start
    sample = bytearray()
    for line in filterfalse(bytes.isascii, chain([start + file.readline()], file)):
        for piece in _NOT_ASCII.finditer(line):
            sample += piece[0]
            if len(sample) > _SAMPLE_BYTES:
                return bytes(sample)
    return bytes(sample)
