"""Several answers for one text: NLU++'s tags, and MAMS's aspects."""

import random
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from statistics import fmean

from memiml_core.classification.learner import ClassificationLearner
from memiml_training.classification.targets.scoring import aliases
from memiml_training.classification.targets.unseen import DRAWS
from memiml_training.datasets.labelled import Split
from memiml_training.datasets.opinions import disagreeing, mams_opinions
from memiml_training.datasets.requests import nlupp_rows
from memiml_training.engine.stages import Figures

_SHOTS = 5
_SENTENCES, _SENTENCE_DRAWS = 10, 10


def nlupp(learner: ClassificationLearner, extras: Collection[str], data: Path, split: Split) -> Figures:
    """Five examples of each tag from the first ten folds, and queries from the rest. `valid` is the hotels domain."""
    domain = "banking" if split == "test" else "hotels"
    pool, asked = (nlupp_rows(data / "nlupp", domain, folds) for folds in (range(10), range(10, 20)))
    called, figures = aliases(sorted({tag for _, tags in pool + asked for tag in tags}), extras), defaultdict(list)
    for seed in range(DRAWS):
        rows = random.Random(seed).sample(pool, len(pool))
        support = dict(row for tag in called for row in [row for row in rows if tag in row[1]][:_SHOTS])
        examples = [{"text": text, "labels": [called[tag] for tag in tags]} for text, tags in support.items()]
        pile = [{"unlabelled": text} for text, _ in pool if text not in support and "pile" in extras]
        predictions = learner.predict(learner.adapt([*examples, *pile]), [text for text, _ in asked])
        pairs = [
            ({called[tag] for tag in tags}, set(prediction.labels or ()))
            for (text, tags), prediction in zip(asked, predictions, strict=True)
            if text not in support
        ]
        wanted, got, both = (sum(map(len, sets)) for sets in zip(*((a, b, a & b) for a, b in pairs), strict=True))
        figures["micro F1"].append(200 * both / (wanted + got))
        figures["precision"].append(100 * both / max(1, got))
        figures["recall"].append(100 * both / wanted)
        figures["needs a tag, gets none"].append(100 * fmean(not predicted for truth, predicted in pairs if truth))
    return {name: fmean(values) for name, values in figures.items()}


def mams(learner: ClassificationLearner, extras: Collection[str], data: Path, split: Split) -> Figures:
    """Positive against negative, in sentences that hold both. An answer that ignores the aspect scores about 50."""
    pool, asked = (
        disagreeing(mams_opinions(data / "mams", x)) for x in ("train", "test" if split == "test" else "val")
    )
    called, by_aspect = aliases(["negative", "positive"], extras), defaultdict(list)
    for opinion in (opinion for sentence in asked for opinion in sentence):
        by_aspect[opinion.aspect].append(opinion)
    right = []
    for seed in range(_SENTENCE_DRAWS):
        taught = (opinion for sentence in random.Random(seed).sample(pool, _SENTENCES) for opinion in sentence)
        state = learner.adapt(opinion._replace(label=called[opinion.label])._asdict() for opinion in taught)
        for aspect, opinions in by_aspect.items():
            predictions = learner.predict(state, [opinion.text for opinion in opinions], aspect=aspect)
            right += [p.label == called[opinion.label] for p, opinion in zip(predictions, opinions, strict=True)]
    return {"accuracy": 100 * fmean(right), "opinions": len(right) / _SENTENCE_DRAWS}
