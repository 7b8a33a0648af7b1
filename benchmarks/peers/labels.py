"""The classification peers, behind MemIML's two routes. Usage: labels.py NAME THREADS PORT"""

import asyncio
import io
import os
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

BACKBONE = "intfloat/e5-small-v2"
Predict = Callable[[list[str]], list[Any]]
Learn = Callable[[list[str], list[str]], Predict]


def with_regression(encode: Callable[[list[str]], Any]) -> Learn:
    from sklearn.linear_model import LogisticRegression

    def learn(texts: list[str], labels: list[str]) -> Predict:
        head = LogisticRegression(C=100).fit(encode(texts), labels)
        names = head.classes_.tolist()
        return lambda asked: [dict(zip(names, row, strict=True)) for row in head.predict_proba(encode(asked)).tolist()]

    return learn


def sentence_transformers() -> Learn:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(BACKBONE, device="cpu")
    return with_regression(lambda texts: model.encode(texts, show_progress_bar=False))


def onnx_runtime() -> Learn:
    import onnxruntime
    from transformers import AutoModel, AutoTokenizer

    class Encoder(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = AutoModel.from_pretrained(BACKBONE, attn_implementation="eager")

        def forward(self, ids: torch.Tensor) -> torch.Tensor:
            return torch.nn.functional.normalize(self.model(ids)[0].mean(1))

    graph, tokenizer = io.BytesIO(), AutoTokenizer.from_pretrained(BACKBONE).backend_tokenizer
    tokenizer.enable_truncation(512)
    example = (torch.ones(1, 9, dtype=torch.long),)
    torch.onnx.export(Encoder().eval(), example, graph, dynamo=False, input_names=["ids"], dynamic_axes={"ids": [1]})
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(graph.getvalue(), options)
    return with_regression(
        lambda texts: np.concatenate(
            [session.run(None, {"ids": np.array([tokenizer.encode(t).ids])})[0] for t in texts]
        )
    )


def setfit() -> Learn:
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    def learn(texts: list[str], labels: list[str]) -> Predict:
        model = SetFitModel.from_pretrained(BACKBONE)
        with tempfile.TemporaryDirectory() as folder:
            arguments = TrainingArguments(output_dir=folder, save_strategy="no", report_to="none")
            Trainer(model, arguments, Dataset.from_dict({"text": texts, "label": labels})).train()
        return lambda asked: model.predict_proba(asked).tolist()

    return learn


def adaptive_classifier() -> Learn:
    from adaptive_classifier import AdaptiveClassifier

    # One instance holds one task. Making them in advance keeps loading the model out of its times.
    ready = [AdaptiveClassifier(BACKBONE, device="cpu", use_onnx=False) for _ in range(8)]

    def learn(texts: list[str], labels: list[str]) -> Predict:
        classifier = ready.pop()
        classifier.add_examples(texts, labels)
        return lambda asked: [[(label, float(score)) for label, score in classifier.predict(text)] for text in asked]

    return learn


class Body(BaseModel):
    examples: list[dict[str, str]] = []
    text: str = ""
    texts: list[str] = []


def main(name: str, threads: str, port: str) -> None:
    torch.set_num_threads(int(threads))
    learn: Learn = globals()[name]()
    app, tasks = FastAPI(), dict[str, Predict]()
    workers = ThreadPoolExecutor(len(os.sched_getaffinity(0)) // int(threads))

    @app.post("/tasks/{id}/support")
    async def teach(id: str, body: Body) -> None:
        texts, labels = [f"query: {e['text']}" for e in body.examples], [e["label"] for e in body.examples]
        tasks[id] = await asyncio.wrap_future(workers.submit(learn, texts, labels))

    @app.post("/tasks/{id}/predict")
    async def predict(id: str, body: Body) -> list[Any]:
        texts = [f"query: {text}" for text in body.texts or [body.text]]
        return await asyncio.wrap_future(workers.submit(tasks[id], texts))

    uvicorn.run(app, port=int(port), log_level="warning")


if __name__ == "__main__":
    main(*sys.argv[1:])
