"""Says in words what a report's figures come to."""

from collections.abc import Sequence
from typing import Any

from memiml_core.classification.reporting.figures import Counts, Headline

_WIDEST, _FEWEST = 0.25, 20
"""A wider interval, or fewer tested examples, tell too little to act on."""


def verdict(counts: Counts, headline: Headline, multilabel: bool, caveats: Sequence[str]) -> dict[str, Any]:
    """A `Report`'s `verdict` and `conclusive`."""
    name, share = ("F1", headline.f1) if multilabel else ("accuracy", headline.accuracy)
    tested, span = len(counts.outcomes), f"{share.low:.0%} to {share.high:.0%}"
    if conclusive := share.high - share.low <= _WIDEST and tested >= _FEWEST:
        sentences = [f"The {name} is about {share.value:.0%}: {span}, from {tested:,} examples."]
    else:
        sentences = [f"Too few examples to tell: from {tested:,}, the {name} may be anywhere from {span}."]
    if conclusive and not multilabel and share.low <= counts.chance < 1:
        sentences.append(f"Always giving the commonest label would score {counts.chance:.0%}.")
    return {"verdict": " ".join([*sentences, *caveats]), "conclusive": conclusive}
