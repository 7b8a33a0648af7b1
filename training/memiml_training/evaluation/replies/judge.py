"""The consistency judge: an entailment model, tuned on Dialogue NLI (Welleck et al. 2019).

As published, such models call unrelated sentences contradictions, so that even people's replies score below zero.
"""

import random
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from memiml_core.backbones.loading import fetch
from memiml_core.backbones.lora import add_lora
from memiml_core.types.config import BackboneConfig
from memiml_training.datasets.labelled import read_lines
from memiml_training.engine.recipe import Schedule
from memiml_training.engine.stages import Figures, Run, trainable

JUDGE = BackboneConfig(name="cross-encoder/nli-deberta-v3-small", revision="fa2804872c3b4bd748f38c0185cc85775361e735")
_LABELS = {"positive": "entailment", "neutral": "neutral", "negative": "contradiction"}
_POINTS = {"entailment": 1, "neutral": 0, "contradiction": -1}
_BATCH = 32

Pair = tuple[str, str]
"""Something said, and a sentence of a speaker's description."""


class Judge:
    def __init__(self, run: Run, folder: Path, backbone: BackboneConfig = JUDGE) -> None:
        """Tunes the model for one epoch, or resumes that from the run's checkpoint."""
        self._run = run
        self._tokenizer = fetch(AutoTokenizer, backbone)
        self._model = fetch(AutoModelForSequenceClassification, backbone, use_safetensors=True, dtype=torch.float32)
        torch.manual_seed(run.seed)
        add_lora(self._model, backbone.lora_rank)
        run.place(self._model)
        self._verdicts: dict[Pair, int] = {}
        train, valid = (self._read(folder / f"nli-{split}.txt") for split in ("train", "valid"))
        batches = _batches(list(train))
        random.Random(run.seed).shuffle(batches)

        def loss(number: int, _: random.Random) -> Tensor:
            logits = self._logits(batches[number])
            return cross_entropy(logits, torch.tensor([train[pair] for pair in batches[number]], device=run.device))

        def validate() -> Figures:
            verdicts = self._classify(list(valid))
            return {"accuracy": 100 * sum(verdicts[pair] == label for pair, label in valid.items()) / len(valid)}

        run.depends_on(backbone, train)
        schedule = Schedule(steps=len(batches), rate=5e-4, validate_every=len(batches))
        run.stage("judge", schedule, trainable(judge=self._model), loss, validate)
        self.accuracy = run.history["judge"][-1]["accuracy"]

    def consistency(self, replies: Sequence[str], descriptions: Sequence[Sequence[str]]) -> float:
        """C-score: the sentences of its speaker's description that a reply entails, less those it contradicts."""
        pairs = [(reply, sentence) for reply, facts in zip(replies, descriptions, strict=True) for sentence in facts]
        self._verdicts |= self._classify([pair for pair in dict.fromkeys(pairs) if pair not in self._verdicts])
        return sum(_POINTS[self._model.config.id2label[self._verdicts[pair]]] for pair in pairs) / len(replies)

    @torch.no_grad()
    def _classify(self, pairs: Sequence[Pair]) -> dict[Pair, int]:
        verdicts: dict[Pair, int] = {}
        for batch in _batches(pairs):
            verdicts.update(zip(batch, self._logits(batch).argmax(1).tolist(), strict=True))
        return verdicts

    def _logits(self, pairs: Sequence[Pair]) -> Tensor:
        said, described = map(list, zip(*pairs, strict=True))
        inputs = self._tokenizer(said, described, padding=True, truncation=True, max_length=128, return_tensors="pt")
        with self._run.autocast():
            logits: Tensor = self._model(**inputs.to(self._run.device)).logits
        return logits.float()

    def _read(self, path: Path) -> dict[Pair, int]:
        rows = (line.split("</s>") for line in read_lines(path))
        return {(said, fact): self._model.config.label2id[_LABELS[label.strip()]] for said, fact, label in rows}


def _batches(pairs: Sequence[Pair]) -> list[list[Pair]]:
    """Pairs of like length go together, which spares padding."""
    ordered = sorted(pairs, key=lambda pair: len(" ".join(pair).split()))
    return [ordered[start : start + _BATCH] for start in range(0, len(ordered), _BATCH)]
