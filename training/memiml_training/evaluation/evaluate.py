"""Measures a bundle on the benchmarks that fit its kind."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from memiml_core.backbones.freezing import Precision
from memiml_core.classification.learner import ClassificationLearner
from memiml_core.dialogue.learner import DialogueLearner
from memiml_core.models import load_learner
from memiml_core.runtime.bundle import Bundle, Part
from memiml_core.types.config import BackboneConfig
from memiml_core.types.errors import InvalidInputError
from memiml_training.classification.evaluation import evaluate_classifier
from memiml_training.datasets.labelled import Split
from memiml_training.engine.progress import console
from memiml_training.engine.stages import Figures, Run
from memiml_training.engine.state_memo import remembered_states
from memiml_training.evaluation.replies.judge import JUDGE, Judge
from memiml_training.evaluation.replies.meta_test import CONDITIONS, DATA_SETS, MetaTest, turns_of


@dataclass(frozen=True)
class Evaluation:
    data: Path
    benchmarks: Sequence[str] = ()
    split: Split = "test"
    untrained: Collection[Part] = ()
    dialogues: int | None = None
    speakers: int | None = None
    cache: Path | None = None
    judge: str | None = None
    work: Path = Path("runs")
    replies: int | None = None

    def of(self, bundle: Bundle, device: torch.device, precision: Precision = "auto") -> dict[str, Figures]:
        learner = load_learner(bundle, device, self.untrained, precision)
        if isinstance(learner, DialogueLearner):
            return self._of_generator(learner)
        assert isinstance(learner, ClassificationLearner)
        name = f"states-{bundle.manifest.sha256['keys'][:12]}{'-untrained' * ('keys' in self.untrained)}"
        path = self.cache / f"{name}-{learner.keys.form}" if self.cache else None
        with remembered_states(learner.keys, path):
            return {
                name: evaluate_classifier(learner, name, self.data, self.split) for name in self.benchmarks or ["arsc"]
            }

    def _of_generator(self, learner: DialogueLearner) -> dict[str, Figures]:
        """A benchmark is a condition, after a data set and a colon unless that is Persona-Chat."""
        wanted = {name: name.rpartition(":")[::2] for name in self.benchmarks or CONDITIONS}
        for name, (data_set, condition) in wanted.items():
            if condition not in CONDITIONS or (data_set and data_set not in DATA_SETS):
                raise InvalidInputError(
                    f"Unknown benchmark {name!r}. Give one of {', '.join(CONDITIONS)}, after one of "
                    f"{', '.join(f'{each}:' for each in DATA_SETS)} if you like."
                )
        tests: dict[str, MetaTest] = {}
        table = {}
        for name, (data_set, condition) in wanted.items():
            if (data_set := data_set or "personachat") not in tests:
                tests[data_set] = self._meta_test(learner, data_set)
            table[name] = tests[data_set].score(condition)
            console.print(name, ", ".join(f"{key} {value:.4g}" for key, value in table[name].items()))
        return table | (tests["personachat"].controls() if "personachat" in tests else {})

    def _meta_test(self, learner: DialogueLearner, data_set: str) -> MetaTest:
        speakers = DATA_SETS[data_set](self.data / data_set, self.split, self.dialogues)
        names = list(dict.fromkeys(speaker.name for speaker in speakers))[: self.speakers]
        turns, judge = turns_of([speaker for speaker in speakers if speaker.name in names], self.replies), None
        if data_set == "personachat" and (pairs := self.data / "dialogue_nli").is_dir():
            backbone = BackboneConfig(name=self.judge) if self.judge else JUDGE
            judge = Judge(Run(self.work, 0, learner.device), pairs, backbone)
        elif data_set == "personachat":
            console.print(f"There is no {pairs}, so C-score is left out.")
        return MetaTest(learner, turns, judge)
