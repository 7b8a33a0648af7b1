"""Replies. A peer has the same backbone and the very prompt that MemIML retrieves, and may reuse cached prefixes.

It writes greedily, and as many tokens as MemIML's greedy reply has. MemIML's times include its retrieval and its token
memory. Its default, the surest of several replies, is timed against the same figures. A peer reports the
time of its first token itself, and MemIML's is when the first piece of its stream arrives.
"""

import json
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean
from typing import NamedTuple

from driving import Server, per_second
from workloads import Conversation

from memiml_core import load_bundle
from memiml_core.types.steps import run
from memiml_core.types.support_sets import support_set
from rows.bench import CORES, PEER_SCRIPTS, Bench, compare

GENERATE, LLAMA = "`generate`", "`llama-server` Q8_0"
_CLIENTS, _MOST_TOKENS = 16, 64


@dataclass
class Ask:
    conversation: Conversation
    most_tokens: int
    prompt: list[int] = field(default_factory=list)
    reply: str = ""
    tokens: int = 0


class Timing(NamedTuple):
    first_token: float
    whole: float


class Figures(NamedTuple):
    chats: list[Timing]
    desks: list[Timing]
    rate: float


async def our_reply(server: Server, is_greedy: bool, ask: Ask) -> Timing:
    messages = [message.model_dump() for message in ask.conversation.messages]
    body = {"messages": messages, "max_tokens": ask.most_tokens, "stream": True} | ({"beams": 1} if is_greedy else {})
    started, first, url = time.perf_counter(), 0.0, f"{server.url}/tasks/{ask.conversation.task}/predict"
    async with server.session.post(url, json=body, raise_for_status=True) as response:
        async for line in response.content:
            first = first or time.perf_counter() - started
            if is_greedy and line.startswith(b'data: {"task"'):
                ask.reply = json.loads(line.removeprefix(b"data: "))["predictions"][0]["reply"]
    return Timing(first, time.perf_counter() - started)


async def peer_reply(server: Server, ask: Ask) -> Timing:
    """Both peers take llama.cpp's request, and say how long the first token took."""
    body = {"prompt": ask.prompt, "n_predict": ask.tokens, "temperature": 0, "ignore_eos": True, "cache_prompt": True}
    started = time.perf_counter()
    timings = (await server.post("/completion", body))["timings"]
    assert timings["predicted_n"] == ask.tokens
    return Timing(timings["prompt_ms"] / 1000, time.perf_counter() - started)


def add_prompts(bench: Bench, asks: Sequence[Ask]) -> None:
    """The service does not give its prompts away, so the same model retrieves them here."""
    model, states = load_bundle(bench.generator, "cpu"), {}
    for ask in asks:
        task, examples, messages = ask.conversation
        if task not in states:
            support = support_set(examples)
            states[task] = run(model.write_memory(support, run(model.encode_all(support))))
        ask.prompt = list(run(model.prepare(states[task], messages)).model.prompt)
        ask.tokens = min(ask.most_tokens, len(model.model.tokenizer.tokens(ask.reply)) + 1)  # With the turn's end.


async def replies(bench: Bench) -> None:
    most, users = bench.size(_MOST_TOKENS, 4), bench.size(24, 2)
    first, alone, together = (
        [Ask(conversation, most) for conversation in bench.texts.chats(count, bench.size(2, 1), turn)]
        for turn, count in enumerate((1, bench.size(6, 1), users))
    )
    desks = [Ask(each, most) for each in bench.texts.desks(bench.size(2, 1), bench.size(30, 2), bench.size(3, 1))]
    asks = [*first, *alone, *desks, *together]

    async def measure(reply: Callable[[Ask], Awaitable[Timing]]) -> Figures:
        await reply(first[0])
        chats, of_desks = [await reply(ask) for ask in alone], [await reply(ask) for ask in desks]
        return Figures(chats, of_desks, await per_second(reply, together, _CLIENTS))

    async with bench.ours(replying=True) as server:
        for task, examples in {ask.conversation.task: ask.conversation.examples for ask in asks}.items():
            await server.post(f"/tasks/{task}/support", {"examples": examples})
        greedy, default = [await measure(partial(our_reply, server, is_greedy)) for is_greedy in (True, False)]
    add_prompts(bench, asks)
    peers: dict[str, Figures] = {}
    if bench.peers:
        async with bench.peer("main/bin/python", PEER_SCRIPTS / "replies.py") as server:
            peers[GENERATE] = await measure(partial(peer_reply, server))
        options = f"-t {CORES} -np {_CLIENTS} -c {_CLIENTS * 768} --host 127.0.0.1 --port".split()
        async with bench.peer(
            "llama/bin/llama-server", "-m", bench.peers / "q8.gguf", *options, probe="/health"
        ) as llama:
            peers[LLAMA] = await measure(partial(peer_reply, llama))

    def line(work: str, unit: str, ours: Figures, figure: Callable[[Figures], float], *targets: float | None) -> None:
        """With a target for each peer, or one against the fastest."""
        theirs = {peer: figure(figures) for peer, figures in peers.items()}
        if len(targets) < 2 or not peers:
            return compare(work, unit, figure(ours), theirs, *targets[:1])
        compare(work, unit, figure(ours), {GENERATE: theirs[GENERATE]}, targets[0])
        return compare("The same", unit, figure(ours), {LLAMA: theirs[LLAMA]}, targets[1])

    for work, part, asked, targets in (
        ("One reply", "chats", alone, (5, 1)),
        ("A desk's reply", "desks", desks, (5, 2)),
    ):

        def mean(figures: Figures, moment: str = "whole", part: str = part) -> float:
            return fmean(getattr(timing, moment) for timing in getattr(figures, part))

        read, written = fmean(len(ask.prompt) for ask in asked), fmean(ask.tokens for ask in asked)
        line(f"{work}, greedy: {read:.0f} tokens read and {written:.0f} written", "s", greedy, mean, *targets)
        line("Its first token", "s", greedy, lambda figures: mean(figures, "first_token"))
        later = max(1, written - 1) / 1000
        line("Each later token", "ms", greedy, lambda f, later=later: (mean(f) - mean(f, "first_token")) / later)
        line(f"{work}, by default", "s", default, mean, *targets)
    for mode, ours in (("greedy", greedy), ("by default", default)):
        line(f"Replies, {_CLIENTS} clients, each request another user, {mode}", "/s", ours, lambda f: f.rate, 2)
