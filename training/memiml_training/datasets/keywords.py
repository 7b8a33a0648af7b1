"""Tasks made from any texts, whose labels are words that the texts contain.

Stage one trains on every real label, so its readout looks better on them than it will on a user's labels.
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
    """Labels each text that holds exactly one keyword. Keywords are the commonest words below a frequency cap."""
    texts = sorted({text for task in tasks for label_texts in task.texts.values() for text in label_texts})
    words = {text: sorted(set(re.findall(r"[a-z]{5,}", text.lower()))) for text in texts}
    counts = Counter(word for text_words in words.values() for word in text_words)
    most = max(_COMMONEST_SHARE * len(texts), 2 * _FEWEST_TEXTS)
    keywords = set([word for word, count in counts.most_common() if _FEWEST_TEXTS <= count <= most][:_KEYWORDS])
    found = {text: keywords.intersection(text_words) for text, text_words in words.items()}
    return Task.from_rows("keywords", [(text, min(matches)) for text, matches in found.items() if len(matches) == 1])
