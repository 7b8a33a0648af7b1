"""Whether a task needs the multilingual model. It depends on the task's examples alone, and on no model."""

from collections.abc import Sequence

from memiml_core.classification.language_check import english_probability
from memiml_core.types.examples import Declaration, Example

MULTILINGUAL = "multilingual"

_ENGLISH_AT_MOST = 0.01
"""Under this lie fewer than 1 in 100 English tweets, chat lines and queries, and 8 in 10 or more of German, French,
Italian, Portuguese, Spanish and Arabic tweets."""
_FOREIGN_SHARE = 0.1


def is_foreign(example: Example) -> bool:
    """Whether an example for labels is clearly not in English."""
    if example.kind == "dialogue":
        return False
    text = f"{example.label} {example.description}" if isinstance(example, Declaration) else example.words
    return english_probability(text) < _ENGLISH_AT_MOST


def needs_multilingual(foreign: int, texts: int) -> bool:
    """A single stray text moves no task, unless it is half of all that there is."""
    return foreign >= _FOREIGN_SHARE * texts and (foreign > 1 or 0 < texts <= 2 * foreign)


def shipped_model_for(examples: Sequence[Example]) -> str:
    texts = sum(not isinstance(example, Declaration) for example in examples) or len(examples)
    return MULTILINGUAL if needs_multilingual(sum(map(is_foreign, examples)), texts) else "classifier"
