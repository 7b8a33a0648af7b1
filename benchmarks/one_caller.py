"""How long a small prediction takes beside each kind of large request from the same tenant.

Usage: one_caller.py [SECONDS [BUNDLE...]]

Each large request is sent again and again for SECONDS, 15 by default, and then abandoned. The target is a p99 within
30 times the idle median, with none refused. The models are the shipped ones, unless BUNDLEs are given.
"""

import asyncio
import csv
import sys
import time
from contextlib import suppress
from itertools import count, cycle, islice
from pathlib import Path
from statistics import median
from typing import Any

import aiohttp
from driving import Server, memiml, row, timed

REVIEWS = Path(__file__).parents[1] / "examples" / "reviews.csv"
TARGET = 30


def reviews(total: int) -> list[dict[str, str]]:
    with REVIEWS.open(newline="") as file:
        rows = list(csv.DictReader(file))
    numbered = enumerate(islice(cycle(rows), total))
    return [{"text": f"{each['review']} Order {number}.", "label": each["sentiment"]} for number, each in numbered]


def large_requests() -> dict[str, list[tuple[str, dict[str, Any]]]]:
    """`{}` in a path stands for a number that makes the task a new one."""
    texts = [example["text"] for example in reviews(10_000)]
    prose = " ".join(texts)[:100_000]
    talk = [{"role": "assistant", "content": f"{number} {prose[:20_000]}"} for number in range(2000)]
    replies = {"texts": [f"Tell me about day {number}." for number in range(64)], "n": 8, "max_tokens": 256}
    return {
        "64 texts of 100,000 characters": [("shop/predict", {"texts": [f"{n} {prose[3:]}" for n in range(64)]})],
        "10,000 short texts": [("shop/predict", {"texts": texts})],
        "Teaching 10,000 examples": [("many{}/support", {"examples": reviews(10_000)})],
        "Teaching a dialogue of 40 MB": [("huge{}/support", {"examples": [{"messages": talk}]})],
        "Two requests for 64 long replies": [("sam/predict", replies)] * 2,
    }


async def small_predictions(server: Server, seconds: float) -> tuple[list[float], int]:
    """The time of each, in order of length, and how many were refused."""
    waits, refused, end = [], 0, time.monotonic() + seconds
    while time.monotonic() < end:
        try:
            waits.append(await timed(server.predict("shop", text=f"It broke after {len(waits)} days.")))
        except aiohttp.ClientResponseError:
            refused += 1
        await asyncio.sleep(0.01)
    return sorted(waits), refused


async def repeat(server: Server, path: str, body: aiohttp.JsonPayload) -> None:
    for number in count():
        async with server.session.post(f"{server.url}/tasks/{path.format(number)}", data=body, raise_for_status=True):
            pass


async def main(seconds: float, bundles: list[str]) -> None:
    async with memiml(*(part for bundle in bundles for part in ("--bundle", bundle))) as server:
        await server.post("/tasks/shop/support", {"examples": reviews(10)})
        await server.post("/tasks/sam/support", {"examples": [{"fact": "I work as a welder."}]})
        await server.predict("sam", text="Hello", max_tokens=2)
        idle = median((await small_predictions(server, 2))[0])
        print(f"Idle, a small prediction takes {1000 * idle:.1f} ms. The target is {TARGET} times that.\n")
        print("| Beside | Predictions | Refused | p99 | p99 / idle |\n" + "|---" * 5 + "|")
        for name, requests in large_requests().items():
            # Each body is made first, or making it would hold up this process's small predictions.
            bodies = [(path, aiohttp.JsonPayload(body)) for path, body in requests]
            callers = [asyncio.create_task(repeat(server, *request)) for request in bodies]
            waits, refused = await small_predictions(server, seconds)
            for caller in callers:
                caller.cancel()
                with suppress(asyncio.CancelledError):  # A large request that was refused still raises.
                    await caller
            p99 = waits[len(waits) * 99 // 100]
            row(name, len(waits), refused, f"{1000 * p99:.0f} ms", f"{p99 / idle:.0f}×")
            await asyncio.sleep(1)


if __name__ == "__main__":
    asyncio.run(main(float(sys.argv[1]) if sys.argv[1:] else 15, sys.argv[2:]))
