"""Logistic regression on frozen e5-small-v2 embeddings, on the `unseen` benchmarks of `memiml-train evaluate`.

It gets the same help. A name is one more example of its label. A pile centres the embeddings, and gives three rounds
of self-training on each label's most confident texts. Each benchmark is run with several settings, and the best is
reported, which favours the regression.

Usage: python benchmarks/logistic_regression.py DATA_FOLDER unseen-5shot unseen-1shot+names+pile ...
"""

import re
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from memiml_core.classification.guidance.names import name_in_words
from memiml_core.models import load_learner
from memiml_core.runtime.bundle import Bundle
from memiml_core.types.predictions import LabelPrediction
from memiml_core.types.steps import in_batches
from memiml_training.classification.targets.scoring import labels_of
from memiml_training.classification.targets.unseen import score_sets
from memiml_training.engine.tables import markdown_table

ROUND_SHARES = (0.1, 0.25, 0.5)


class Settings(NamedTuple):
    c: float
    name_weight: float
    """How many examples a name counts for."""
    self_training: bool


GRID = (
    Settings(1, 1, False),
    Settings(10, 1, False),
    Settings(100, 1, False),
    Settings(3, 4, False),
    Settings(10, 1, True),
    Settings(3, 4, True),
)


class Embeddings:
    def __init__(self, bundle: str) -> None:
        """The classifier's encoder with none of its training."""
        self.network = load_learner(Bundle.open(bundle), torch.device("cpu"), untrained=["keys"]).keys
        self.known: dict[str, np.ndarray] = {}

    @torch.inference_mode()
    def __call__(self, texts) -> np.ndarray:
        new = sorted(set(texts) - self.known.keys(), key=len)
        batches = in_batches([self.network.windows(text)[0] for text in new], len, 1400)
        rows = (row.numpy() for batch in batches for row in self.network.embed(self.network.states(batch)))
        self.known.update(zip(new, rows, strict=True))
        return np.array([self.known[text] for text in texts]).reshape(-1, self.network.width)


def label(embed: Embeddings, settings: Settings, task, texts) -> list[LabelPrediction]:
    named = [(words, name) for name in labels_of(task) if (words := name_in_words(name))]
    examples, names = (embed([text for text, _ in rows]) for rows in (task.support, named))
    centre = np.concatenate([examples, embed(task.pile)]).mean(0)
    examples, pile, asked = (rows - centre for rows in (examples, embed(task.pile), embed(texts)))
    # Names lie apart from texts, so they are centred among themselves.
    inputs = normalize(np.concatenate([examples, names - names.mean(0) if named else names]))
    labels = [name for _, name in task.support + named]
    weights = [1] * len(examples) + [settings.name_weight] * len(named)
    model = LogisticRegression(C=settings.c, class_weight="balanced", max_iter=200).fit(inputs, labels, weights)
    for share in ROUND_SHARES if settings.self_training else ():
        scores, most = model.predict_proba(normalize(pile)), max(1, int(share * len(pile) / len(model.classes_)))
        best = scores.argmax(1)
        rows = [r for c, column in enumerate(scores.T) for r in np.argsort(-column)[:most] if best[r] == c]
        guessed = list(model.classes_[best[rows]])
        model.fit(np.concatenate([inputs, normalize(pile[rows])]), labels + guessed, weights + [1] * len(rows))
    flags = {"scores": {}, "familiarity": 1, "abstain": False, "truncated": False}
    scores = model.predict_proba(normalize(asked))
    return [LabelPrediction(label=model.classes_[row.argmax()], confidence=row.max(), **flags) for row in scores]


def main(data: str, *benchmarks: str, bundle: str = "classifier") -> None:
    embed, table = Embeddings(bundle), {}
    for name in benchmarks:
        shots, extras = int(re.findall(r"\d+", name)[0]), name.split("+")[1:]
        tried = {
            settings: score_sets(partial(label, embed, settings), shots, extras, Path(data), "test")
            for settings in GRID
            if "pile" in extras or not settings.self_training
        }
        best, figures = max(tried.items(), key=lambda entry: entry[1]["balanced"])
        table[f"{name}, {best}"] = figures
    print(markdown_table("benchmark", table))


if __name__ == "__main__":
    main(*sys.argv[1:])
