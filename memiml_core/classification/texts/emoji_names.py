"""Spells emoji out. An English encoder has one token for all of them."""

import re
from typing import Any

from emoji import replace_emoji

_SKIN_TONE = re.compile(r"_?(?:medium-)?(?:light|medium|dark)_skin_tone")
_REPEATED = re.compile(r"( \([^()]+\) )\1+")


def with_emoji_named(text: str) -> str:
    """ "Late again 😡😡" becomes "Late again (enraged face)"."""
    return text if text.isascii() else _REPEATED.sub(r"\1", replace_emoji(text, _name))


def _name(_: str, entry: dict[str, Any]) -> str:
    return f" ({_SKIN_TONE.sub('', entry['en']).strip(':').replace('_', ' ')}) "
