"""transformers' `generate`, behind the part of llama-server's /completion that the benchmark uses.

Usage: replies.py PORT
Requests that come while a batch is written make up the next one. A request that runs alone starts from the cached
prompt with which it shares the most.
"""

import asyncio
import copy
import sys
import time
from collections import deque
from itertools import takewhile
from operator import eq
from typing import Any

import torch
import uvicorn
from fastapi import FastAPI
from transformers import AutoModelForCausalLM, DynamicCache

BACKBONE = "HuggingFaceTB/SmolLM2-360M-Instruct"


class Writer:
    def __init__(self) -> None:
        # bfloat16 is the faster only on a processor that has instructions for it.
        dtype = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
        self._model = AutoModelForCausalLM.from_pretrained(BACKBONE, dtype=dtype)
        self._cached: deque[tuple[list[int], DynamicCache]] = deque(maxlen=32)

    def write(self, prompts: list[list[int]], count: int) -> float:
        """Writes `count` tokens for each prompt. Returns the seconds until the first."""
        started, moments, width = time.perf_counter(), list[float](), max(map(len, prompts))

        def note_the_time(ids: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
            moments.append(time.perf_counter())
            return torch.zeros(len(ids), dtype=torch.bool)

        cache = self._longest_prefix(prompts[0]) if len(prompts) == 1 else None
        self._model.generate(
            torch.tensor([[0] * (width - len(ids)) + ids for ids in prompts]),
            attention_mask=torch.tensor([[0] * (width - len(ids)) + [1] * len(ids) for ids in prompts]),
            past_key_values=cache,
            min_new_tokens=count,
            max_new_tokens=count,
            do_sample=False,
            stopping_criteria=[note_the_time],
        )
        if cache is not None:
            self._cached.append((prompts[0], cache))
        return moments[0] - started

    def _longest_prefix(self, prompt: list[int]) -> DynamicCache:
        shared = [(len(list(takewhile(bool, map(eq, ids, prompt[:-1])))), cache) for ids, cache in self._cached]
        length, cache = max(shared, key=lambda entry: entry[0], default=(0, None))
        if not length:
            return DynamicCache()
        cache = copy.deepcopy(cache)
        cache.crop(length - cache.get_seq_length())
        return cache


def main(port: str) -> None:
    app, writer = FastAPI(), Writer()
    waiting, turn = list[tuple[Any, asyncio.Future[float]]](), asyncio.Lock()

    @app.post("/completion")
    async def complete(body: dict[str, Any]) -> dict[str, Any]:
        waiting.append((body, first_token := asyncio.get_running_loop().create_future()))
        async with turn:
            if not first_token.done():
                await asyncio.sleep(0.005)
                batch, waiting[:] = waiting[:], []
                prompts, count = [asked["prompt"] for asked, _ in batch], max(asked["n_predict"] for asked, _ in batch)
                seconds = await asyncio.to_thread(writer.write, prompts, count)
                for _, future in batch:
                    future.set_result(seconds)
        return {"timings": {"prompt_ms": 1000 * first_token.result(), "predicted_n": body["n_predict"]}}

    uvicorn.run(app, port=int(port), log_level="warning")


if __name__ == "__main__":
    main(*sys.argv[1:])
