"""Counts outcomes into a report: each label's figures, the mistakes, and precision against coverage."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

from memiml_core.classification.reporting.estimates import Share, wilson
from memiml_core.classification.reporting.outcomes import Outcome
from memiml_core.types.reports import Confusion, Coverage, LabelFigures, Mistake
from memiml_core.types.steps import Steps

K = TypeVar("K")

_MISTAKES, _ILLUSTRATED, _IDS, _CASES = 10_000, 100, 50, 5
_COVERAGE_POINTS = 50
_TAGS_CONFUSED = 3
"""If more are missed or extra in one text, no telling which was taken for which."""


class Headline(NamedTuple):
    accuracy: Share
    balanced: Share
    overlap: Share
    """Of the tags that a text has or gets, the share that it both has and gets (Jaccard's index)."""

    @property
    def f1(self) -> Share:
        return Share(*(2 * share / (1 + share) for share in self.overlap))


class Counts:
    def __init__(self) -> None:
        self.outcomes: list[Outcome] = []
        self.taught, self.found = Counter[str](), Counter[str]()
        self._confused: dict[tuple[str, str], list[Outcome]] = defaultdict(list)
        self._missed: dict[str, list[Outcome]] = defaultdict(list)
        self._extra: dict[str, list[Outcome]] = defaultdict(list)

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> Steps["Counts"]:
        counts = cls()
        for outcome in sorted(outcomes, key=lambda outcome: -outcome.confidence):
            counts._add(outcome)
            yield None
        return counts

    def _add(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        self.taught.update(outcome.taught)
        self.found.update(outcome.taught & outcome.predicted)
        missed, extra = outcome.taught - outcome.predicted, outcome.predicted - outcome.taught
        for label in missed:
            self._missed[label].append(outcome)
            for other in extra if max(len(missed), len(extra)) <= _TAGS_CONFUSED else ():
                self._confused[label, other].append(outcome)
        for label in extra:
            self._extra[label].append(outcome)

    @property
    def accuracy(self) -> float:
        return sum(outcome.is_right for outcome in self.outcomes) / len(self.outcomes)

    @property
    def chance(self) -> float:
        return max(Counter(outcome.taught for outcome in self.outcomes).values()) / len(self.outcomes)

    @property
    def mean_recall(self) -> tuple[float, float]:
        """With the number of equally weighted trials that would vary as much."""
        if not self.taught:
            return self.accuracy, len(self.outcomes)
        recalls = [self.found[label] / count for label, count in self.taught.items()]
        return sum(recalls) / len(recalls), len(recalls) ** 2 / sum(1 / count for count in self.taught.values())

    @property
    def tag_overlap(self) -> tuple[float, float]:
        """The same for `Headline.overlap`. One text's tags go right or wrong together, so a text counts once."""
        sizes = [len(outcome.taught | outcome.predicted) for outcome in self.outcomes]
        if not any(sizes):
            return 1.0, len(sizes)
        return self.found.total() / sum(sizes), sum(sizes) ** 2 / sum(size**2 for size in sizes)

    def plain_headline(self) -> Headline:
        return Headline(wilson(self.accuracy, len(self.outcomes)), wilson(*self.mean_recall), wilson(*self.tag_overlap))

    def fields(self, headline: Headline, examples: Mapping[str, int], multilabel: bool) -> dict[str, Any]:
        """A `Report`'s figures. `examples` counts each label's, tested or not."""
        fields: dict[str, Any] = {
            "kind": "multilabel" if multilabel else "classification",
            "evaluated": len(self.outcomes),
            "accuracy": headline.accuracy.value,
            "accuracy_interval": headline.accuracy.interval,
            "balanced_accuracy": headline.balanced.value,
            "balanced_accuracy_interval": headline.balanced.interval,
            "left_out_accuracy": self.accuracy,
            "chance": self.chance,
            "labels": {label: self._label_figures(label, count) for label, count in sorted(examples.items())},
            "confusions": [Confusion(label=a, predicted=b, **more) for (a, b), more in _ranked(self._confused)],
            "coverage": self._coverage(),
        }
        for name, mistakes in (("missed", self._missed), ("extra", self._extra)):
            fields[name] = [Mistake(label=label, **more) for label, more in _ranked(mistakes if multilabel else {})]
        if multilabel:
            found, extra = self.found.total(), sum(map(len, self._extra.values()))
            fields |= {"f1": headline.f1.value, "f1_interval": headline.f1.interval}
            fields |= {"precision": _ratio(found, found + extra), "recall": _ratio(found, self.taught.total())}
        return fields

    def _label_figures(self, label: str, examples: int) -> LabelFigures:
        found, tested, extra = self.found[label], self.taught[label], len(self._extra.get(label, ()))
        return LabelFigures(
            examples=examples,
            accuracy=_ratio(found, tested),
            accuracy_interval=wilson(found / tested, tested).interval if tested else None,
            precision=_ratio(found, found + extra),
            f1=_ratio(2 * found, found + tested + extra) if tested else None,
            missed=tested - found,
            extra=extra,
        )

    def _coverage(self) -> list[Coverage]:
        """Answers with the same confidence are given or held back together."""
        total, points = len(self.outcomes), {}
        right = accumulate(int(outcome.is_right) for outcome in self.outcomes)
        ends = {outcome.confidence: end for outcome, end in zip(self.outcomes, enumerate(right, 1), strict=True)}
        for confidence, (given, hits) in ends.items():
            points[-(-given * _COVERAGE_POINTS // total)] = confidence, given / total, hits / given
        return [Coverage(confidence=at, coverage=share, precision=hits) for at, share, hits in points.values()]


def _ranked(mistakes: Mapping[K, Sequence[Outcome]]) -> list[tuple[K, dict[str, Any]]]:
    """Commonest first. Each one's examples are those on which the model was surest."""
    ranked = []
    for rank, key in enumerate(sorted(mistakes, key=lambda key: (-len(mistakes[key]), key))[:_MISTAKES]):
        shown = mistakes[key][: _IDS if rank < _ILLUSTRATED else 0]
        ids, cases = [outcome.example.identity for outcome in shown], [outcome.case() for outcome in shown[:_CASES]]
        ranked.append((key, {"count": len(mistakes[key]), "ids": ids, "examples": cases}))
    return ranked


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None
