"""Whether a task's report tells the truth: its estimate and interval against held-out texts, and its list of suspects.

Usage: python benchmarks/reports.py DATA_FOLDER [valid|test] [BUNDLE]
"""

import random
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from memiml_core import load_bundle
from memiml_core.classification.learner import ClassificationLearner
from memiml_core.classification.reporting.cross_validation import Task, cross_validate
from memiml_core.classification.reporting.figures import Counts
from memiml_core.classification.reporting.outcomes import Outcome
from memiml_core.runtime.learner import Features
from memiml_core.types.examples import Example, Judged, Labelled, MultiLabelled, Unlabelled
from memiml_core.types.steps import run
from memiml_core.types.support_sets import kind_of, support_set
from memiml_training.classification.targets.sets import named_sets
from memiml_training.datasets.labelled import Split
from memiml_training.datasets.opinions import umsab_rows
from memiml_training.datasets.requests import nlupp_rows
from memiml_training.engine.tables import markdown_table

SHOTS, DRAWS = (2, 3, 5, 10, 20), 3
POOL, PILE, QUERIES, MOST_LABELS = 800, 300, 500, 12
REVIEWED, FLIPPED = 30, 0.1


class Domain(NamedTuple):
    name: str
    pool: list[Judged]
    queries: list[Judged]


def domains(data: Path, split: Split) -> Iterator[Domain]:
    sets = {name: (rows.pool, rows.queries) for name, rows in named_sets(data, split).items()}
    sets["tweets"] = tuple(umsab_rows(data / "umsab", "english", x) for x in ("train", split.replace("valid", "val")))
    for name, parts in sets.items():
        labels = sorted({label for _, label in parts[1]})
        kept = random.Random(0).sample(labels, min(MOST_LABELS, len(labels)))
        pool, queries = ([Labelled(text=t, label=x) for t, x in dict(rows).items() if x in kept] for rows in parts)
        yield Domain(name, _sample(pool, POOL), _sample(queries, QUERIES))
    parts = (nlupp_rows(data / "nlupp", "banking" if split == "test" else "hotels", range(n, n + 10)) for n in (0, 10))
    pool, queries = ([MultiLabelled(text=text, labels=tags) for text, tags in rows] for rows in parts)
    yield Domain("nlupp", _sample(pool, POOL), _sample(queries, QUERIES))


def _sample(rows: Sequence[Judged], count: int, seed: int = 0) -> list[Judged]:
    return random.Random(seed).sample(list(rows), min(count, len(rows)))


def draw(domain: Domain, shots: int, seed: int) -> tuple[list[Judged], list[Judged]]:
    """Some examples of each label, and other texts for a pile."""
    rows = _sample(domain.pool, POOL, seed)
    labels = sorted({label for row in rows for label in row.label_set})
    taught = dict.fromkeys(row for label in labels for row in [row for row in rows if label in row.label_set][:shots])
    return list(taught), [row for row in rows if row not in taught][:PILE]


class Bench:
    def __init__(self, learner: ClassificationLearner) -> None:
        self.learner, self.encoded = learner, dict[str, Features]()

    def features(self, examples: Sequence[Example]) -> list[Features]:
        missing = {example.digest: example for example in examples if example.digest not in self.encoded}
        self.encoded |= zip(missing, run(self.learner.encode_all(list(missing.values()))), strict=True)
        return [self.encoded[example.digest] for example in examples]

    def task(self, taught: Sequence[Judged], pile: Sequence[Judged] = ()) -> Task:
        examples = support_set([*taught, *(Unlabelled(unlabelled=row.text) for row in pile)])
        features = self.features(examples)
        return Task(self.learner, run(self.learner.learn(kind_of(examples), examples, features)), examples, features)

    def truth(self, task: Task, queries: Sequence[Judged], balanced: bool) -> float:
        """F1 for tags. Otherwise accuracy, with the labels as common as they are in the queries, or all alike."""
        predictions = run(self.learner.label_encoded(task.state, queries, self.features(queries)))
        headline = run(Counts.of(list(map(Outcome.of, queries, predictions)))).plain_headline()
        if task.state.kind == "multilabel":
            return headline.f1.value
        return (headline.balanced if balanced else headline.accuracy).value

    def reviewed(self, taught: Sequence[Judged], rest: Sequence[Judged]) -> list[Judged]:
        """The examples after a round of `--review`."""
        texts = [Unlabelled(unlabelled=row.text) for row in rest]
        chosen = run(self.learner.worth_labelling(self.task(taught).state, texts, self.features(texts), REVIEWED))
        return [*taught, *(rest[row].model_copy(update={"picked_for_review": True}) for row, _ in chosen)]

    def cases(self, domain: Domain) -> Iterator[tuple[str, Task, float]]:
        """Without a pile a report is about texts like the examples, of which each label has as many."""
        for seed in range(DRAWS if isinstance(domain.pool[0], Labelled) else 1):
            for shots in SHOTS:
                taught, rest = draw(domain, shots, 100 * seed + shots)
                variants = {f"{shots} a label": (taught, []), f"{shots} a label, and a pile": (taught, rest)}
                if shots == 5:
                    variants["5 a label, then a review"] = self.reviewed(taught, rest), []
                for name, (examples, pile) in variants.items():
                    task = self.task(examples, pile)
                    yield name, task, self.truth(task, domain.queries, balanced=not pile)


def with_flips(domain: Domain, share: float, seed: int) -> tuple[list[Judged], set[str]]:
    """200 examples, of which a share have another's labels, and those ones' ids."""
    rows, rng = _sample(domain.pool, 200, seed), random.Random(seed)
    for at in range(count := round(share * len(rows))):
        other = rng.choice([row for row in domain.pool if row.label_set != rows[at].label_set])
        rows[at] = other.model_copy(update={"text": rows[at].text})
    return rows, {row.identity for row in rows[:count]}


def main(data: str, split: Split = "test", bundle: str = "classifier") -> None:
    bench, found, suspects = Bench(load_bundle(bundle)), defaultdict(list), {}
    for domain in domains(Path(data), split):
        for name, task, truth in bench.cases(domain):
            report = run(cross_validate(task))
            low, high = report.f1_interval or report.accuracy_interval
            error = (report.accuracy if report.f1 is None else report.f1) - truth
            for group in (name, f"~{domain.name}", "~~all"):
                found[group].append((low <= truth <= high, error, abs(error), high - low, report.conclusive))
        (rows, flipped), (clean, _) = with_flips(domain, FLIPPED, 1), with_flips(domain, 0, 2)
        listed, needless = ({c.id for c in run(cross_validate(bench.task(x))).mislabelled} for x in (rows, clean))
        suspects[domain.name] = {
            "flipped": len(flipped),
            "listed": len(listed),
            "listed and flipped": len(listed & flipped),
            "listed with none flipped": len(needless),
        }
    columns = "interval holds", "mean error", "mean absolute error", "width", "conclusive"
    table = {
        name.lstrip("~"): {"draws": len(rows)}
        | {column: f"{100 * fmean(row[at] for row in rows):.1f}" for at, column in enumerate(columns)}
        for name, rows in sorted(found.items(), key=lambda item: item[0].count("~"))
    }
    print(markdown_table("in percent", table), markdown_table("200 examples", suspects), sep="\n\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
