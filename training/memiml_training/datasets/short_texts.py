"""Intents (CLINC150, BANKING77), news (HuffPost, AG), emotions (GoEmotions), questions (TREC) and SST-5."""

import csv
import json
import random
from pathlib import Path

from memiml_training.datasets.labelled import Row, Splits, Task, read_lines

HUFFPOST_CLASSES = {"train": range(20), "valid": range(20, 25), "test": range(25, 41)}
_HUFFPOST_NAMES = (
    "politics,wellness,entertainment,travel,style & beauty,parenting,healthy living,queer voices,food & drink,"
    "business,comedy,sports,black voices,home & living,parents,the worldpost,weddings,women,impact,divorce,crime,"
    "media,weird news,green,worldpost,religion,style,science,world news,taste,tech,money,arts,fifty,good news,"
    "arts & culture,environment,college,latino voices,culture & arts,education"
)
"""The file numbers Misra's categories from the largest down."""
_TREC_NAMES = {
    "ABBR": "abbreviation",
    "DESC": "description",
    "ENTY": "entity",
    "HUM": "human",
    "LOC": "location",
    "NUM": "number",
}


def intent_rows(folder: Path) -> list[Row]:
    """One split of an intent set: parallel `seq.in` and `label` files."""
    return list(zip(read_lines(folder / "seq.in"), read_lines(folder / "label"), strict=True))


def read_intents(folder: Path) -> Splits:
    """All intents as one task, and each domain's as a harder one when `domains.json` lists them."""
    listing = folder / "domains.json"
    domains: dict[str, list[str]] = json.loads(listing.read_bytes()) if listing.exists() else {}

    def tasks(split: str) -> list[Task]:
        rows = intent_rows(folder / split)
        within = [Task.from_rows(name, [r for r in rows if r[1] in intents]) for name, intents in domains.items()]
        return [Task.from_rows(folder.name, rows), *within]

    return Splits(tasks("train"), tasks("valid"))


def read_intent_pairs(folder: Path) -> Splits:
    """Multi-label tasks: requests of one domain, a third of them joined to a second one."""
    rng = random.Random(0)

    def paired(task: Task) -> Task:
        singles = [(text, label) for label, texts in task.texts.items() for text in texts]
        rows = []
        for text, label in singles:
            other, other_label = rng.choice(singles)
            joined = text + rng.choice([" and ", ". also, ", ". "]) + other
            rows += [(joined, label), (joined, other_label)] if rng.random() < 1 / 3 else [(text, label)]
        return Task.from_rows(task.name, rows)

    splits = read_intents(folder)
    return Splits([paired(task) for task in splits.train], [paired(task) for task in splits.valid])


def huffpost_task(folder: Path, split: str) -> Task:
    records = map(json.loads, read_lines(folder / "huffpost.json"))
    names = _HUFFPOST_NAMES.split(",")
    rows = [(r["raw"], names[r["label"]]) for r in records if r["label"] in HUFFPOST_CLASSES[split]]
    return Task.from_rows("huffpost", [row for row in rows if row[0].strip()])


def read_huffpost(folder: Path) -> Splits:
    return Splits([huffpost_task(folder, "train")], [huffpost_task(folder, "valid")])


def goemotions_rows(folder: Path, split: str) -> list[tuple[str, list[str]]]:
    """Comments with all of their emotions."""
    names = [name.strip() for name in read_lines(folder / "labels.txt")]
    fields = (line.split("\t") for line in read_lines(folder / f"{split}.tsv"))
    return [(text, [names[int(i)] for i in ids.split(",")]) for text, ids, _ in fields]


def read_goemotions(folder: Path, multilabel: bool) -> Splits:
    """Every comment, or only those that have exactly one emotion."""

    def task(split: str) -> Task:
        rows = goemotions_rows(folder, split)
        return Task.from_rows(
            "goemotions", [(t, x) for t, emotions in rows for x in emotions if multilabel or len(emotions) == 1]
        )

    return Splits([task("train")], [task("dev")])


def sst5_rows(folder: Path, split: str) -> list[Row]:
    fields = (line.partition(" ") for line in read_lines(folder / f"stsa.fine.{split}"))
    return [(text, label) for label, _, text in fields]


def trec_rows(folder: Path, split: str) -> list[Row]:
    """Questions, labelled by the coarse kind of answer that they want."""
    lines = read_lines(folder / ("TREC_10.en.label" if split == "test" else "train_5500.label"), "latin-1")
    return [(text.strip(), _TREC_NAMES[kind.partition(":")[0]]) for kind, _, text in (x.partition(" ") for x in lines)]


def ag_news_rows(folder: Path) -> list[Row]:
    names = [name.strip() for name in read_lines(folder / "classes.txt")]
    records = csv.reader(read_lines(folder / "test.csv"))
    return [(f"{title}. {lead}".replace("\\", " "), names[int(number) - 1]) for number, title, lead in records]
