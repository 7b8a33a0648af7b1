"""Measures a bundle on the benchmarks that fit its kind."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from memiml_core.bundle import Bundle, Part
from memiml_core.classification.learner import ClassificationLearner
from memiml_core.dialogue.learner import DialogueLearner
from memiml_core.models import load_learner
from memiml_training.classification.benchmarks import Split
from memiml_training.classification.evaluation import evaluate_classifier
from memiml_training.datasets.personachat import valid_half
from memiml_training.dialogue.evaluation import CONDITIONS, evaluate_generator
from memiml_training.key_memo import remembered_keys
from memiml_training.stages import Figures


@dataclass(frozen=True)
class Evaluation:
    data: Path
    benchmarks: Sequence[str] = ()
    split: Split = "test"
    untrained: Collection[Part] = ()
    dialogues: int | None = None
    speakers: int | None = None
    cache: Path | None = None

    def of(self, bundle: Bundle, device: torch.device) -> dict[str, Figures]:
        learner = load_learner(bundle, device, self.untrained)
        if isinstance(learner, DialogueLearner):
            personas = valid_half(self.data / "personachat", "report" if self.split == "test" else "tune")
            return evaluate_generator(
                learner, personas[: self.speakers], self.benchmarks or list(CONDITIONS), self.dialogues
            )
        assert isinstance(learner, ClassificationLearner)
        name = f"keys-{bundle.manifest.sha256['keys'][:12]}{'-untrained' * ('keys' in self.untrained)}.safetensors"
        path = self.cache / name if self.cache else None
        with remembered_keys(learner.keys, path):
            return {
                name: evaluate_classifier(learner, name, self.data, self.split) for name in self.benchmarks or ["arsc"]
            }
