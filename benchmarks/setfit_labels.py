"""SetFit with its default arguments, on the draws of a `memiml-train evaluate` benchmark and the same backbone.

Usage, in an environment of its own that has setfit:
    PYTHONPATH=.:training python benchmarks/setfit_labels.py DATA_FOLDER DRAWS sst5 umsab-french ...
"""

import sys
import tempfile
from pathlib import Path
from statistics import fmean

from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments

from memiml_training.classification.benchmarks import SINGLE_LABEL

ENGLISH = "intfloat/e5-small-v2", "query: "
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", ""


def accuracy(task, backbone: str, prefix: str) -> float:
    labels = list(dict.fromkeys(label for _, label in task.support))
    model = SetFitModel.from_pretrained(backbone)
    examples = Dataset.from_list([{"text": prefix + text, "label": labels.index(x)} for text, x in task.support])
    with tempfile.TemporaryDirectory() as scratch:
        Trainer(model, TrainingArguments(output_dir=scratch, report_to="none"), train_dataset=examples).train()
    answers = model.predict([prefix + text for text, _ in task.queries]).tolist()
    return 100 * fmean(labels[a] == label for a, (_, label) in zip(answers, task.queries, strict=True))


def main(data: str, draws: str, *benchmarks: str) -> None:
    for name in benchmarks:
        tasks = SINGLE_LABEL[name](Path(data), "test")[: int(draws)]
        accuracies = [accuracy(task, *(MULTILINGUAL if name.startswith("umsab") else ENGLISH)) for task in tasks]
        print(f"{name}: {fmean(accuracies):.1f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
