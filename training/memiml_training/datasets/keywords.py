"""Tasks made from any texts, whose labels are words that the texts contain.

Stage one has met every real label, so its readout looks better on them than it will on a user's labels.
These labels are new to it. They teach θ when to trust the readout.
"""

import re
from collections import Counter
from collections.abc import Sequence

from memiml_training.datasets.labelled import Splits, Task

_KEYWORDS = 100
_FEWEST_TEXTS = 12
_COMMONEST_SHARE = 0.01


def keyword_splits(splits: Splits) -> Splits:
    return Splits([_keyword_task(splits.train)], [])


def _keyword_task(tasks: Sequence[Task]) -> Task:
    """Each text goes to one of the commonest words that are rare enough to say what it is about."""
    texts = sorted({text for task in tasks for own in task.texts.values() for text in own})
    words = {text: sorted(set(re.findall(r"[a-z]{5,}", text.lower()))) for text in texts}
    counts = Counter(word for own in words.values() for word in own)
    most = max(_COMMONEST_SHARE * len(texts), 2 * _FEWEST_TEXTS)
    keywords = set([word for word, count in counts.most_common() if _FEWEST_TEXTS <= count <= most][:_KEYWORDS])
    found = {text: keywords.intersection(own) for text, own in words.items()}
    return Task.from_rows("keywords", [(text, min(own)) for text, own in found.items() if len(own) == 1])
