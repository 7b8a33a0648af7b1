"""The peers that need a model for each task, behind MemIML's two routes. Usage: tuned_labels.py NAME TASKS PORT

The models are loaded before it listens, which keeps loading out of their times.
"""

import sys
import tempfile
from collections.abc import Callable
from typing import Any

import uvicorn
from fastapi import FastAPI

BACKBONE = "intfloat/e5-small-v2"
Predict = Callable[[str], Any]
Learn = Callable[[list[str], list[str]], Predict]


def setfit() -> Learn:
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model = SetFitModel.from_pretrained(BACKBONE)

    def learn(texts: list[str], labels: list[str]) -> Predict:
        with tempfile.TemporaryDirectory() as folder:
            arguments = TrainingArguments(output_dir=folder, save_strategy="no", report_to="none")
            Trainer(model, arguments, Dataset.from_dict({"text": texts, "label": labels})).train()
        return lambda text: model.predict_proba([text]).tolist()

    return learn


def adaptive_classifier() -> Learn:
    from adaptive_classifier import AdaptiveClassifier

    classifier = AdaptiveClassifier(BACKBONE, device="cpu", use_onnx=True)
    assert classifier.use_onnx, "It fell back to torch."

    def learn(texts: list[str], labels: list[str]) -> Predict:
        classifier.add_examples(texts, labels)
        return lambda text: [(label, float(score)) for label, score in classifier.predict(text)]

    return learn


def main(name: str, count: str, port: str) -> None:
    ready = [{"setfit": setfit, "adaptive_classifier": adaptive_classifier}[name]() for _ in range(int(count))]
    app, tasks = FastAPI(), dict[str, Predict]()

    @app.post("/tasks/{id}/support")
    async def teach(id: str, body: dict[str, Any]) -> None:
        examples = body["examples"]
        tasks[id] = ready.pop()([f"query: {e['text']}" for e in examples], [e["label"] for e in examples])

    @app.post("/tasks/{id}/predict")
    async def predict(id: str, body: dict[str, Any]) -> Any:
        return tasks[id](f"query: {body['text']}")

    uvicorn.run(app, port=int(port), log_level="warning")


if __name__ == "__main__":
    main(*sys.argv[1:])
