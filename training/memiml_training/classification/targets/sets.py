"""Seven sets of different kinds, whose labels keep their real names. No shipped model trained on any of them."""

import random
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from memiml_training.classification.benchmarks import draw_support
from memiml_training.datasets import opinions, short_texts
from memiml_training.datasets.labelled import BenchmarkTask, Row, Split

_POOL, _QUERIES = 2000, 1000


class NamedSet(NamedTuple):
    pool: list[Row]
    """Examples are drawn from these. The rest, without their labels, are the pile."""
    queries: list[Row]

    @classmethod
    def of(cls, pool: Sequence[Row], queries: Sequence[Row]) -> "NamedSet":
        asked = _sample(queries, _QUERIES)
        reserved = dict(asked)
        return cls(_sample([row for row in pool if row[0] not in reserved], _POOL), asked)

    def draw(self, shots: int, seed: int) -> BenchmarkTask:
        support = draw_support(self.pool, shots, seed)
        taught = dict(support)
        return BenchmarkTask(f"draw {seed}", support, self.queries, [t for t, _ in self.pool if t not in taught])


def _sample(rows: Sequence[Row], count: int) -> list[Row]:
    distinct = list(dict(rows).items())
    return random.Random(0).sample(distinct, min(count, len(distinct)))


def _halves(rows: Sequence[Row]) -> NamedSet:
    return NamedSet.of(rows[::2], rows[1::2])


def _banking(data: Path, split: Split) -> NamedSet:
    return NamedSet.of(*(short_texts.intent_rows(data / "intents/BANKING77" / part) for part in ("train", split)))


def _sst(data: Path, split: Split, binary: bool = False) -> NamedSet:
    parts = (short_texts.sst5_rows(data / "sst5", part) for part in ("train", "test" if split == "test" else "dev"))
    levels = NamedSet.of(*([(text, opinions.LEVELS[int(level)]) for text, level in rows] for rows in parts))
    if not binary:
        return levels
    return NamedSet(*([(t, x.removeprefix("very ")) for t, x in rows if x != "neutral"] for rows in levels))


def _trec(data: Path, split: Split) -> NamedSet:
    train = short_texts.trec_rows(data / "trec", "train")
    return NamedSet.of(train[1000:], short_texts.trec_rows(data / "trec", "test") if split == "test" else train[:1000])


def _meld(data: Path, split: Split) -> NamedSet:
    return NamedSet.of(*(opinions.meld_rows(data / "meld", x) for x in ("train", "test" if split == "test" else "dev")))


def _huffpost(data: Path, split: Split) -> NamedSet:
    texts = short_texts.huffpost_task(data / "huffpost", split).texts
    return _halves([(text, label) for label, headlines in texts.items() for text in headlines])


_SETS: dict[str, Callable[[Path, Split], NamedSet]] = {
    "banking77": _banking,
    "huffpost": _huffpost,
    "ag_news": lambda data, _: _halves(short_texts.ag_news_rows(data / "ag_news")),
    "trec": _trec,
    "sst5": _sst,
    "sst-binary": lambda data, split: _sst(data, split, binary=True),
    "meld": _meld,
}


@cache
def named_set(name: str, data: Path, split: Split) -> NamedSet:
    return _SETS[name](data, split)


def named_sets(data: Path, split: Split) -> dict[str, NamedSet]:
    """AG News has only a test file, so nothing is tuned on it."""
    return {name: named_set(name, data, split) for name in _SETS if split == "test" or name != "ag_news"}
