"""ONNX Runtime and a logistic regression for each task, behind MemIML's two routes.

Usage: onnx_labels.py ENCODER_FOLDER THREADS WORKERS PORT
Texts that wait together are encoded together, whichever requests they came in, in batches of like lengths.
"""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import onnxruntime
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from sklearn.linear_model import LogisticRegression
from tokenizers import Tokenizer

BATCH_TOKENS = 320


class Encoder:
    def __init__(self, folder: str, threads: int, workers: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self._session = onnxruntime.InferenceSession(f"{folder}/model_quantized.onnx", options)
        self._tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
        self._tokenizer.enable_truncation(512)
        self._tokenizer.no_padding()
        self._waiting: list[tuple[list[int], asyncio.Future[Any]]] = []
        self._workers, self._threads, self._turn = workers, ThreadPoolExecutor(workers), asyncio.Lock()

    async def encode(self, texts: list[str]) -> Any:
        loop = asyncio.get_running_loop()
        rows = [(self._tokenizer.encode(f"query: {text}").ids, loop.create_future()) for text in texts]
        self._waiting += rows
        async with self._turn:
            if not rows[0][1].done():
                await asyncio.sleep(0)  # Requests that have arrived can still join.
                taken, self._waiting = self._waiting, []
                await asyncio.gather(*map(self._encode_batch, self._batches(taken)))
        return np.stack([future.result() for _, future in rows])

    def _batches(self, rows: list[Any]) -> list[list[Any]]:
        most, batches = min(BATCH_TOKENS, max(32, sum(len(ids) for ids, _ in rows) / self._workers)), []
        for row in sorted(rows, key=lambda row: -len(row[0])):
            width = len(batches[-1][0][0]) if batches else 0
            if not batches or width * len(batches[-1]) >= most or width > 1.5 * len(row[0]):
                batches.append([])
            batches[-1].append(row)
        return batches

    async def _encode_batch(self, batch: list[Any]) -> None:
        embeddings = await asyncio.wrap_future(self._threads.submit(self._run, [ids for ids, _ in batch]))
        for (_, future), embedding in zip(batch, embeddings, strict=True):
            future.set_result(embedding)

    def _run(self, texts: list[list[int]]) -> Any:
        ids = np.array([tokens + [0] * (len(texts[0]) - len(tokens)) for tokens in texts])
        mask = (ids > 0).astype(np.int64)
        states = self._session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
        sums = (mask[:, None].astype(np.float32) @ states)[:, 0]
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)


class Body(BaseModel):
    examples: list[dict[str, str]] = []
    text: str = ""
    texts: list[str] = []


def main(folder: str, threads: str, workers: str, port: str) -> None:
    app, encoder, heads = FastAPI(), Encoder(folder, int(threads), int(workers)), dict[str, Any]()

    @app.post("/tasks/{id}/support")
    async def teach(id: str, body: Body) -> None:
        embeddings = await encoder.encode([example["text"] for example in body.examples])
        heads[id] = LogisticRegression(C=100).fit(embeddings, [example["label"] for example in body.examples])

    @app.post("/tasks/{id}/predict")
    async def predict(id: str, body: Body) -> list[dict[str, float]]:
        """Plain NumPy, since `predict_proba` takes longer to check its input than to compute."""
        head = heads[id]
        logits = await encoder.encode(body.texts or [body.text]) @ head.coef_.T + head.intercept_
        odds = np.exp(np.hstack([0 * logits, logits]) if len(head.classes_) == 2 else logits)
        return [dict(zip(head.classes_, row, strict=True)) for row in (odds / odds.sum(1, keepdims=True)).tolist()]

    uvicorn.run(app, port=int(port), log_level="warning")


if __name__ == "__main__":
    main(*sys.argv[1:])
