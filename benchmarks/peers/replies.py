"""The transformers peers for dialogue, behind MemIML's two routes. Usage: replies.py generate|peft PORT"""

import asyncio
import sys
from typing import Any

import torch
import uvicorn
from fastapi import FastAPI
from transformers import AutoModelForCausalLM, AutoTokenizer

BACKBONE = "HuggingFaceTB/SmolLM2-360M-Instruct"


def main(name: str, port: str) -> None:
    tokenizer = AutoTokenizer.from_pretrained(BACKBONE, padding_side="left")
    model = AutoModelForCausalLM.from_pretrained(BACKBONE, dtype=torch.float32)
    if name == "peft":
        from peft import LoraConfig, get_peft_model

        config = LoraConfig(r=8, target_modules="all-linear")
        model = get_peft_model(model, config)
    app, waiting, turn = FastAPI(), list[tuple[Any, asyncio.Future[str]]](), asyncio.Lock()

    def train(task: str, dialogues: list[Any]) -> None:
        model.add_adapter(task, config)
        model.set_adapter(task)
        optimiser = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], lr=2e-4)
        for dialogue in dialogues:
            ids = tokenizer.apply_chat_template(dialogue["messages"], return_tensors="pt").input_ids
            model(ids, labels=ids).loss.backward()
            optimiser.step()
            optimiser.zero_grad()

    def generate(bodies: list[Any]) -> list[str]:
        chats, count = [body["messages"] for body in bodies], max(body["max_tokens"] for body in bodies)
        inputs = tokenizer.apply_chat_template(chats, add_generation_prompt=True, padding=True, return_tensors="pt")
        written = model.generate(**inputs, min_new_tokens=count, max_new_tokens=count, do_sample=False)
        return tokenizer.batch_decode(written[:, -count:])

    @app.post("/tasks/{id}/support")
    async def teach(id: str, body: dict[str, Any]) -> None:
        await asyncio.to_thread(train, id, body["examples"])

    @app.post("/tasks/{id}/predict")
    async def predict(body: dict[str, Any]) -> str:
        """Requests that come while a batch is written make up the next one."""
        waiting.append((body, reply := asyncio.get_running_loop().create_future()))
        async with turn:
            if not reply.done():
                await asyncio.sleep(0.005)
                batch, waiting[:] = waiting[:], []
                texts = await asyncio.to_thread(generate, [own for own, _ in batch])
                for (_, future), text in zip(batch, texts, strict=True):
                    future.set_result(text)
        return reply.result()

    uvicorn.run(app, port=int(port), log_level="warning")


if __name__ == "__main__":
    main(*sys.argv[1:])
