"""Checks a device's answers against the CPU's, then times the engine beside plain PyTorch. It needs no network.

Usage: python benchmarks/gpu.py [DEVICE] [TASKS] [dialogue|dialogue-large]
The backbones are random, with the real shapes, under the shipped bundles' trained weights. So times are real, and
answers mean nothing. It exits with 1 if the answers disagree.
"""

import asyncio
import json
import logging
import random
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import constants
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import BertConfig, BertModel, BertTokenizer, LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from memiml_app.service.scheduler import Scheduler, batch_cost_on
from memiml_app.telemetry.metrics import Metrics
from memiml_core import load_bundle
from memiml_core.models import choose_device
from memiml_core.runtime.bundle import SHIPPED
from memiml_core.types.examples import Message
from memiml_core.types.predictions import Options
from memiml_core.types.steps import Steps, run

REPLY_TOKENS = 14
SHAPES = {
    "dialogue": (32, 15, 5, 960, 2560),
    "dialogue-large": (24, 32, 32, 2048, 8192),
}
SHAPE_FIELDS = "num_hidden_layers num_attention_heads num_key_value_heads hidden_size intermediate_size"
WORDS = [a + b + c + d for a in "bcdfghjklmnp" for b in "aeiou" for c in "bcdfghjklmnprstvwz" for d in "aeiouy"]
rng = random.Random(0)


def sentence() -> str:
    return "how is the " + " ".join(rng.choices(WORDS, k=rng.randint(5, 13))) + " for you"


def write_bundles(folder: Path, generator: str) -> tuple[BertModel, LlamaForCausalLM]:
    torch.manual_seed(0)
    words = ["how", "is", "the", "for", "you", "query", "passage", ":", "a", "i", *WORDS]
    BertTokenizer(
        vocab={w: n for n, w in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words])}
    ).save_pretrained(folder / "encoder")
    encoder = BertModel(
        BertConfig(hidden_size=384, intermediate_size=1536, num_hidden_layers=12, num_attention_heads=12)
    )
    pieces = ["?", "Ċ", *(f"Ġ{word}" for word in words), "a"]
    pieces += [f"Ġw{number}" for number in range(49_152 - len(pieces))]
    tokenizer = Tokenizer(models.WordLevel({piece: number for number, piece in enumerate(pieces)}, "?"))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder / "lm")
    shape = dict(zip(SHAPE_FIELDS.split(), SHAPES[generator], strict=True))
    lm = LlamaForCausalLM(LlamaConfig(vocab_size=len(pieces), tie_word_embeddings=True, **shape))
    encoder.save_pretrained(folder / "encoder")
    lm.save_pretrained(folder / "lm")
    for name, shipped in (("classifier", "classifier"), ("dialogue", generator)):
        config = json.loads((shutil.copytree(SHIPPED / shipped, folder / name) / "config.json").read_text())
        model = config["model"]
        model["keys"]["backbone"]["name"] = str(folder / "encoder")
        if name == "dialogue":
            model["language_model"]["name"] = str(folder / "lm")
        (folder / name / "config.json").write_text(json.dumps(config))
    return encoder.eval(), lm.eval()


def labelled(count: int) -> list[dict[str, str]]:
    return [{"text": sentence(), "label": str(number % 3)} for number in range(count)]


def dialogues() -> list[dict[str, Any]]:
    return [
        {"messages": [{"role": ("user", "assistant")[turn % 2], "content": sentence()} for turn in range(14)]}
        for _ in range(2)
    ]


def agrees(folder: Path, classifier: Any, generator: Any) -> bool:
    """A single text goes with other tasks' texts. For several, faiss-gpu searches the large memory if it is there."""
    supports, voice, texts = (
        [labelled(10), labelled(1100 if classifier.device.type == "cuda" else 40)],
        dialogues(),
        [sentence() for _ in range(8)],
    )

    def scores(model: Any) -> torch.Tensor:
        requests = [(state, asked) for state in map(model.adapt, supports) for asked in (texts, texts[:1])]
        return torch.tensor([list(p.scores.values()) for request in requests for p in model.predict(*request)])

    def loss(model: Any) -> float:
        return -float(
            model.predict(model.adapt(voice), texts[:1], candidates=texts[1:2])[0].candidates[0].log_probability
        )

    gap = (scores(classifier) - scores(load_bundle(folder / "classifier", "cpu", "fp32"))).abs().max().item()
    drift = abs(loss(generator) / loss(load_bundle(folder / "dialogue", "cpu", "fp32")) - 1)
    print(f"Against fp32 on the CPU: scores differ by at most {gap:.2g}, and a reply's loss by {drift:.2%}.")
    return gap <= (0.1 if classifier.keys.form == "int8" else 1e-2) and drift <= 1e-2


def engine_rate(device: torch.device, jobs: Sequence[Steps[Any]], at_once: int) -> float:
    async def drive() -> float:
        scheduler, queue = Scheduler(at_once, Metrics(), batch_cost_on(device)), iter(jobs)

        async def client() -> None:
            for job in queue:
                await scheduler.submit("benchmark", job)

        started = time.perf_counter()
        await asyncio.gather(*(client() for _ in range(at_once)))
        scheduler.close()
        return len(jobs) / (time.perf_counter() - started)

    return asyncio.run(drive())


def plain_rate(count: int, work: Callable[[], torch.Tensor]) -> float:
    with torch.inference_mode():
        work().cpu()
        started = time.perf_counter()
        work().cpu()
    return count / (time.perf_counter() - started)


def main(name: str = "cuda", tasks: str = "256", generator_name: str = "dialogue") -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("memiml").setLevel(logging.INFO)
    device, count = choose_device(name), int(tasks)
    with tempfile.TemporaryDirectory() as temporary:
        constants.HF_ASSETS_CACHE = temporary  # Or these random models' graphs would be kept.
        encoder, lm = write_bundles(folder := Path(temporary), generator_name)
        classifier, generator = (load_bundle(folder / bundle, name) for bundle in ("classifier", "dialogue"))
        is_right = agrees(folder, classifier, generator)
    dtype = torch.float16 if device.type == "cuda" else torch.float32
    encoder, lm, heads = (
        encoder.to(device, dtype),
        lm.to(device, dtype),
        torch.randn(count, 384, 3, device=device, dtype=dtype),
    )

    states = [classifier.adapt(labelled(10)) for _ in range(count)]
    ours = engine_rate(device, [classifier.answer(state, [sentence()], Options()) for state in states * 20], count)
    ids = torch.randint(5000, (count, 18), device=device)
    single = plain_rate(20, lambda: torch.cat([encoder(ids[:1])[0].mean(1) @ heads[0] for _ in range(20)]))
    batched = plain_rate(count, lambda: encoder(ids)[0].mean(1, keepdim=True) @ heads)
    print(
        f"Labels a second: {ours:.0f} (H100 target 20,000). "
        f"A plain encoder and linear head: {single:.0f} singly, {batched:.0f} in a ready batch."
    )

    voices, options = [generator.adapt(dialogues()) for _ in range(count)], Options(max_tokens=REPLY_TOKENS, beams=1)
    ours = engine_rate(device, [generator.complete(voice, sentence(), options) for voice in voices * 2], count)
    prompt = run(generator.prepare(voices[0], [Message(role="user", content=sentence())])).model.prompt
    ids, length = (
        torch.randint(5000, (count, len(prompt)), device=device),
        {"min_new_tokens": REPLY_TOKENS, "max_new_tokens": REPLY_TOKENS},
    )
    batched = plain_rate(
        count, lambda: lm.generate(ids, attention_mask=torch.ones_like(ids), do_sample=False, **length)
    )
    print(f"Replies a second: {ours:.3g} (H100 target 500). Batched `generate` on prompts as long: {batched:.3g}.")
    sys.exit(not is_right)


if __name__ == "__main__":
    main(*sys.argv[1:])
