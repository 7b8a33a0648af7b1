"""The tasks on which classifiers are measured. `valid` ones are for tuning, `test` ones for reporting."""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from memiml_training.datasets import opinions, reviews, short_texts
from memiml_training.datasets.labelled import BenchmarkTask, Row, Split, Task

_DRAWS = 10
_ARSC_PILE = 300
_PILE = 2000
_EPISODES = 300
_VALID_DOMAINS = ("video", "software")


def draw_support(rows: Sequence[Row], shots: int, seed: int, labels: Sequence[str] = ()) -> list[Row]:
    """Labels are drawn in the order of `labels`, or else of their names."""
    rng, texts = random.Random(seed), Task.from_rows("", rows).texts
    return [(text, x) for x in labels or texts for text in rng.sample(texts[x], min(shots, len(texts[x])))]


def arsc(data: Path, split: Split) -> list[BenchmarkTask]:
    if split == "test":
        devs = reviews.arsc_test_tasks(data / "arsc", "dev")
        piles = (
            [text for text, _ in random.Random(0).sample(t.support, min(_ARSC_PILE, len(t.support)))] for t in devs
        )
        return [replace(t, pile=pile) for t, pile in zip(reviews.arsc_test_tasks(data / "arsc"), piles, strict=True)]
    tasks = []
    for task in reviews.read_arsc(data / "arsc", _VALID_DOMAINS).valid:
        rows = [(text, label) for label, texts in task.texts.items() for text in texts]
        random.Random(0).shuffle(rows)
        pile = [text for text, _ in rows[300 : 300 + _ARSC_PILE]]
        tasks += [BenchmarkTask(task.name, draw_support(rows[300:], 5, n), rows[:300], pile) for n in range(_DRAWS)]
    return tasks


def arsc_drawn(data: Path, split: Split) -> list[BenchmarkTask]:
    """ARSC's tasks with five examples a label drawn at random from the pile's texts, three times.

    The fixed supports are no fair samples: where 4 stars count as negative, theirs have little but angry reviews.
    """
    if split != "test":
        return arsc(data, split)
    tasks = []
    for task, dev in zip(arsc(data, split), reviews.arsc_test_tasks(data / "arsc", "dev"), strict=True):
        label_of = dict(dev.support)
        for seed in range(3):
            support = draw_support([(text, label_of[text]) for text in task.pile], 5, seed)
            tasks.append(replace(task, support=support, pile=[t for t in task.pile if t not in dict(support)]))
    return tasks


def banking(shots: int, data: Path, split: Split) -> list[BenchmarkTask]:
    folder = data / "intents" / "BANKING77"
    support, queries, train = (short_texts.intent_rows(folder / part) for part in (f"train_{shots}", split, "train"))
    reserved = dict(support + queries)
    return [BenchmarkTask("", support, queries, [text for text, _ in train if text not in reserved])]


def banking_broad(data: Path, split: Split) -> list[BenchmarkTask]:
    """The 77 intents split at random into 6 queues, as a helpdesk has them."""
    (task,) = banking(10, data, split)
    tasks = []
    for seed in range(3):
        intents = sorted({label for _, label in task.support})
        random.Random(seed).shuffle(intents)
        queues = {intent: f"queue {number % 6}" for number, intent in enumerate(intents)}
        support, queries = ([(text, queues[label]) for text, label in rows] for rows in (task.support, task.queries))
        tasks.append(BenchmarkTask(f"merge {seed}", support, queries))
    return tasks


def sst(names: dict[str, str], data: Path, split: Split) -> list[BenchmarkTask]:
    """Five-shot draws of SST-5 with its levels renamed. With two labels, the queries are balanced."""
    train, queries = (
        [(text, names[level]) for text, level in short_texts.sst5_rows(data / "sst5", part) if level in names]
        for part in ("train", "test" if split == "test" else "dev")
    )
    if len(sizes := [len(texts) for texts in Task.from_rows("", queries).texts.values()]) == 2:
        queries = draw_support(queries, min(sizes), seed=0)
    return draws_of(train, queries, _DRAWS, list(dict.fromkeys(names.values())))


def draws_of(pool: Sequence[Row], queries: list[Row], draws: int, labels: Sequence[str]) -> list[BenchmarkTask]:
    """Five examples of each label, in the order of `labels`. A draw's pile is up to 2,000 other texts of the pool."""
    pile = [text for text, _ in random.Random(0).sample(pool, min(_PILE, len(pool)))]
    supports = [draw_support(pool, 5, seed, labels) for seed in range(draws)]
    return [
        BenchmarkTask(f"draw {seed}", support, queries, sorted(set(pile) - dict(support).keys()))
        for seed, support in enumerate(supports)
    ]


def umsab(language: str, data: Path, split: Split) -> list[BenchmarkTask]:
    parts = "train", "test" if split == "test" else "val"
    train, queries = (opinions.umsab_rows(data / "umsab", language, part) for part in parts)
    return draws_of(train, queries, 3, opinions.POLARITIES)


def unseen_classes(name: str, ways: int, shots: int, data: Path, split: Split) -> list[BenchmarkTask]:
    """Episodes over classes that no model was trained on, with five queries a class."""
    if name == "huffpost":
        rows = [
            (t, x)
            for x, headlines in short_texts.huffpost_task(data / "huffpost", split).texts.items()
            for t in headlines[:200]
        ]
    else:
        rows = short_texts.intent_rows(data / "intents" / "BANKING77" / split)
    texts, rng = Task.from_rows(name, rows).texts, random.Random(0)
    tasks = []
    for _ in range(_EPISODES):
        drawn = {label: rng.sample(texts[label], shots + 5) for label in rng.sample(list(texts), min(ways, len(texts)))}
        support = [(text, label) for label, sample in drawn.items() for text in sample[:shots]]
        tasks.append(
            BenchmarkTask("", support, [(text, label) for label, sample in drawn.items() for text in sample[shots:]])
        )
    return tasks


Loader = Callable[[Path, Split], list[BenchmarkTask]]

EPISODIC: dict[str, Loader] = {
    f"{name}-{ways}way-{shots}shot": partial(unseen_classes, name, ways, shots)
    for name in ("huffpost", "banking77")
    for ways in (5, 10)
    for shots in (1, 5)
}
SINGLE_LABEL: dict[str, Loader] = {
    "arsc": arsc,
    "arsc-drawn": arsc_drawn,
    "banking77-5shot": partial(banking, 5),
    "banking77-10shot": partial(banking, 10),
    "banking77-broad": banking_broad,
    "sst5": partial(sst, dict(zip("01234", opinions.LEVELS, strict=True))),
    "sst-binary": partial(sst, {"0": "negative", "1": "negative", "3": "positive", "4": "positive"}),
    **{f"umsab-{language}": partial(umsab, language) for language in opinions.UMSAB_LANGUAGES},
    **EPISODIC,
}
