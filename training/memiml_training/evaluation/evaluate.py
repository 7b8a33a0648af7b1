"""Measures a bundle on the benchmarks that fit its kind."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import torch

from memiml_core.classification.learner import ClassificationLearner
from memiml_core.dialogue.learner import DialogueLearner
from memiml_core.models import load_learner
from memiml_core.runtime.bundle import Bundle, Part
from memiml_core.types.config import BackboneConfig
from memiml_core.types.errors import InvalidInputError
from memiml_training.classification.evaluation import evaluate_classifier
from memiml_training.datasets.labelled import Split
from memiml_training.datasets.personachat import valid_half
from memiml_training.dialogue import responders
from memiml_training.dialogue.conditions import CONDITIONS, FINE_TUNING
from memiml_training.dialogue.evaluation import MetaTest, for_fine_tuning
from memiml_training.dialogue.judge import JUDGE, Judge
from memiml_training.dialogue.probes import score_probes
from memiml_training.engine.progress import console
from memiml_training.engine.stages import Figures, Run
from memiml_training.evaluation.key_memo import remembered_keys

_STOCK_PROBES = "probes:stock"
_DEFAULT_DIALOGUE_BENCHMARKS = [*(name for name in CONDITIONS if name not in (FINE_TUNING, "pasted")), "probes:own"]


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

    def of(self, bundle: Bundle, device: torch.device) -> dict[str, Figures]:
        learner = load_learner(bundle, device, self.untrained)
        if isinstance(learner, DialogueLearner):
            return self._of_generator(bundle, learner)
        assert isinstance(learner, ClassificationLearner)
        name = f"keys-{bundle.manifest.sha256['keys'][:12]}{'-untrained' * ('keys' in self.untrained)}"
        path = self.cache / f"{name}-{learner.keys.form}.safetensors" if self.cache else None
        with remembered_keys(learner.keys, path):
            return {
                name: evaluate_classifier(learner, name, self.data, self.split) for name in self.benchmarks or ["arsc"]
            }

    def _of_generator(self, bundle: Bundle, learner: DialogueLearner) -> dict[str, Figures]:
        names = self.benchmarks or _DEFAULT_DIALOGUE_BENCHMARKS
        if unknown := {name.removeprefix("probes:") for name in names if name != _STOCK_PROBES} - CONDITIONS.keys():
            raise InvalidInputError(f"Unknown benchmark {unknown.pop()!r}. Choose from {', '.join(CONDITIONS)}.")
        test = self._meta_test(learner.device) if CONDITIONS.keys() & set(names) else None
        table = {}
        for name in names:
            condition, model = name.removeprefix("probes:"), learner
            if condition == FINE_TUNING:
                model = cast(DialogueLearner, load_learner(for_fine_tuning(bundle), learner.device, self.untrained))
            if name == _STOCK_PROBES:
                backbone = learner.network.config.language_model
                table[name] = score_probes(responders.stock(backbone, learner.device), self.split)
            elif test and name == condition:
                table[name] = test.score(model, name)
            else:
                table[name] = score_probes(responders.trained(model, CONDITIONS[condition]), self.split)
            console.print(name, ", ".join(f"{key} {value:.4g}" for key, value in table[name].items()))
        return table | (test.controls() if test else {})

    def _meta_test(self, device: torch.device) -> MetaTest:
        personas = valid_half(self.data / "personachat", "report" if self.split == "test" else "tune")
        judge = None
        if (pairs := self.data / "dialogue_nli").is_dir():
            judge = Judge(Run(self.work, 0, device), pairs, BackboneConfig(name=self.judge) if self.judge else JUDGE)
        else:
            console.print(f"There is no {pairs}, so C-score is left out.")
        return MetaTest(personas[: self.speakers], self.dialogues, judge)
