"""Tells the rows that describe a label from those that are examples of it."""

from collections.abc import Sequence
from typing import Any

from memiml_core.tables.columns import as_text
from memiml_core.tables.spellings import spelling_key


def is_list_of_labels(labels: Sequence[Any]) -> bool:
    """Whether each label has one row, as it does in a table of their descriptions."""
    keys = [spelling_key(as_text(label)) for label in labels]
    return all(keys) and len(set(keys)) == len(keys)


def declaring_rows(texts: Sequence[Any], descriptions: Sequence[Any]) -> list[bool]:
    """Those with a description and no text. If any row has both, the descriptions are about the texts."""
    pairs = [(as_text(text), description) for text, description in zip(texts, descriptions, strict=True)]
    are_of_texts = any(text and as_text(description) for text, description in pairs)
    return [not are_of_texts and not text and description is not None for text, description in pairs]
