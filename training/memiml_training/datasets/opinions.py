"""Opinions: graded sentences (VADER), tweets in eight languages (UMSAB), aspects (MAMS) and emotions (MELD)."""

import csv
import random
from bisect import bisect
from pathlib import Path
from typing import NamedTuple

from defusedxml.ElementTree import fromstring

from memiml_training.datasets.labelled import Row, Splits, Task, read_lines

POLARITIES = ("negative", "neutral", "positive")
LEVELS = ("very negative", *POLARITIES, "very positive")
UMSAB_LANGUAGES = ("arabic", "english", "french", "german", "hindi", "italian", "portuguese", "spanish")
_PHRASES = Path(__file__).with_name("aspect_phrases.txt")
_LEVEL_BOUNDS = (-1.75, -0.5, 0.5, 1.85)


class Opinion(NamedTuple):
    text: str
    aspect: str
    label: str


def read_vader(folder: Path) -> Splits:
    """For each kind of text, a task of five levels and one of three. Every tenth text validates."""
    splits = Splits([], [])
    for path in sorted(folder.glob("*_GroundTruth.txt")):
        fields = (line.split("\t", 2) for line in read_lines(path))
        rows = [(text.strip(), LEVELS[bisect(_LEVEL_BOUNDS, float(rating))]) for _, rating, text in fields]
        for tasks, part in ((splits.train, [r for n, r in enumerate(rows) if n % 10]), (splits.valid, rows[::10])):
            tasks.append(Task.from_rows(path.stem, part))
            tasks.append(Task.from_rows(f"{path.stem}.3", [(t, level.removeprefix("very ")) for t, level in part]))
    return splits


def umsab_rows(folder: Path, language: str, split: str) -> list[Row]:
    texts, labels = (read_lines(folder / language / f"{split}_{part}.txt") for part in ("text", "labels"))
    return [(text.strip(), POLARITIES[int(label)]) for text, label in zip(texts, labels, strict=True)]


def read_umsab(folder: Path) -> Splits:
    """`folder` holds all the languages, or is one of them."""
    folder, languages = (
        (folder.parent, [folder.name]) if folder.name in UMSAB_LANGUAGES else (folder, [*UMSAB_LANGUAGES])
    )
    train, valid = ([Task.from_rows(x, umsab_rows(folder, x, split)) for x in languages] for split in ("train", "val"))
    return Splits(train, valid)


def mams_opinions(folder: Path, split: str, terms: bool = False) -> list[list[Opinion]]:
    """Each sentence's opinions: on categories such as `price`, or with `terms` on words of the sentence."""
    path = folder / ("MAMS-ATSA" if terms else "MAMS-ACSA") / "raw" / f"{split}.xml"
    tag, field = ("aspectTerm", "term") if terms else ("aspectCategory", "category")
    return [
        [Opinion(sentence.findtext("text"), found.get(field), found.get("polarity")) for found in sentence.iter(tag)]
        for sentence in fromstring("\n".join(read_lines(path)))
    ]


def disagreeing(sentences: list[list[Opinion]]) -> list[list[Opinion]]:
    """The positive and negative opinions of the sentences that have both."""
    polar = ([opinion for opinion in opinions if opinion.label != "neutral"] for opinions in sentences)
    return [opinions for opinions in polar if len({opinion.label for opinion in opinions}) > 1]


def written_opinions(split: str, sentences: int) -> list[Opinion]:
    """Opinions in sentences that join two of the phrases of `aspect_phrases.txt`. Every sixth phrase validates."""
    lines = [line for line in read_lines(_PHRASES) if line.strip() and not line.startswith("#")]
    aspects = []
    for names, *sides in zip(lines[::3], lines[1::3], lines[2::3], strict=True):
        labelled = [
            (text, "positive" if side[0] == "+" else "negative") for side in sides for text in side[2:].split(" | ")
        ]
        aspects.append((names.split(" | "), [x for n, x in enumerate(labelled) if (n % 6 == 5) == (split == "val")]))
    rng, opinions = random.Random(0), []

    def drawn(names: list[str], phrases: list[Row]) -> Opinion:
        text, label = rng.choice(phrases)
        return Opinion(text, rng.choice(names), label)

    for _ in range(sentences):
        first, second = (drawn(*aspect) for aspect in rng.sample(aspects, 2))
        sentence = f"{first.text.capitalize()}, {'and' if first.label == second.label else 'but'} {second.text}."
        opinions += [first._replace(text=sentence), second._replace(text=sentence)]
    return opinions


def meld_rows(folder: Path, split: str) -> list[Row]:
    records = csv.DictReader(read_lines(folder / f"{split}_sent_emo.csv"))
    return [(record["Utterance"], record["Emotion"]) for record in records]
