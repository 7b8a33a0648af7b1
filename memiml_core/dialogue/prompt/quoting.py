"""Chooses the facts and exchanges that a prompt quotes."""

from collections.abc import Iterable, Sequence

from memiml_core.dialogue.prompt.layout import PromptBuilder, Quote

_OF_EACH_SORT = 2
_SURE = 4
"""So many of the nearest come before any that is quoted only for its sort."""


def by_priority(nearest_first: Sequence[Quote]) -> list[Quote]:
    """The nearest, then enough facts and exchanges that neither sort crowds out the other, then the rest."""
    facts, exchanges = ([quote for quote in nearest_first if quote.is_fact == sort] for sort in (True, False))
    return list(dict.fromkeys([*nearest_first[:_SURE], *exchanges[:_OF_EACH_SORT], *facts[:1], *nearest_first]))


def within_budget(builder: PromptBuilder, quotes: Iterable[Quote], count: int, tokens: int) -> list[Quote]:
    """Up to `count` of the quotes, in order, passing over any that does not fit. The first always does."""
    chosen: dict[str, Quote] = {}
    for quote in quotes:
        if len(chosen) == count:
            break
        # A desk's stock answer is quoted once, whatever it answered. A short line means little without its cue.
        cue, text = quote.exchange
        identity = text if len(text) > 60 else f"{cue}\n{text}"
        if identity not in chosen and ((size := len(builder.quoted(quote))) <= tokens or not chosen):
            chosen[identity] = quote
            tokens -= size
    return list(chosen.values())
