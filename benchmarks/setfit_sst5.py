"""SetFit with its default arguments on the SST-5 draws that `memiml-train evaluate --benchmark sst5` uses.

Usage, in an environment of its own that has setfit:
    PYTHONPATH=.:training python benchmarks/setfit_sst5.py DATA_FOLDER
"""

import sys
import tempfile
from pathlib import Path
from statistics import fmean

from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments

from memiml_training.classification.benchmarks import SINGLE_LABEL

BACKBONE, PREFIX = "intfloat/e5-small-v2", "query: "


def main(data: str) -> None:
    accuracies = []
    for task in SINGLE_LABEL["sst5"](Path(data), "test"):
        model = SetFitModel.from_pretrained(BACKBONE)
        examples = Dataset.from_list([{"text": PREFIX + text, "label": int(label)} for text, label in task.support])
        with tempfile.TemporaryDirectory() as scratch:
            Trainer(model, TrainingArguments(output_dir=scratch, report_to="none"), train_dataset=examples).train()
        answers = model.predict([PREFIX + text for text, _ in task.queries]).tolist()
        accuracies.append(100 * fmean(a == int(label) for a, (_, label) in zip(answers, task.queries, strict=True)))
        print(f"{task.name}: {accuracies[-1]:.1f}", flush=True)
    print(f"mean: {fmean(accuracies):.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
