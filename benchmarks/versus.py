"""MemIML beside each peer over HTTP: the same backbones, texts and cores, one server at a time.

Usage: python benchmarks/versus.py DATA_FOLDER PEERS_FOLDER [first-label] [short] [bulk] [replies]
`benchmarks/peers/set-up` fills the peers' folder. It takes about half an hour on two cores.
"""

import asyncio
import os
import subprocess
import sys
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from statistics import median
from typing import Any

import uvloop
from driving import Server, each_timed, memiml, per_second, row, running, timed
from workloads import Workloads

PEERS, CORES = Path(__file__).with_name("peers"), len(os.sched_getaffinity(0))


def compare(work: str, unit: str, ours: float, peer: str, theirs: float, target: float) -> None:
    ratio = ours / theirs if unit.endswith("/s") else theirs / ours
    row(
        work,
        f"{ours:.3g} {unit}",
        peer,
        f"{theirs:.3g} {unit}",
        f"{ratio:.1f}×",
        f"{target:g}×{', missed' * (ratio < target)}",
    )


class Versus:
    def __init__(self, ours: Server, texts: Workloads, peers: Path) -> None:
        self.ours, self.texts, self.peers = ours, texts, peers

    def labeller(self, name: str, threads: int = CORES) -> Any:
        python = self.peers / ("adaptive" if name == "adaptive_classifier" else "main") / "bin/python"
        return running(python, PEERS / "labels.py", name, threads)

    async def first_label(self) -> None:
        async def seconds(server: Server, tasks: list[Any]) -> float:
            async def teach_and_ask(task: Any) -> None:
                await server.teach(f"first{task.name}", task.support)
                await server.predict(f"first{task.name}", text=task.queries[0][0])

            return median(await each_timed(teach_and_ask, tasks))

        reviews, intents = self.texts.arsc[::6], [self.texts.banking]
        ours = await seconds(self.ours, reviews)
        async with self.labeller("setfit") as peer:
            compare("10 ARSC reviews to the first label", "s", ours, "SetFit", await seconds(peer, reviews), 50)
        async with self.labeller("adaptive_classifier") as peer:
            compare("The same", "s", ours, "adaptive-classifier", await seconds(peer, reviews), 2)
            ours, theirs = await seconds(self.ours, intents), await seconds(peer, intents)
            compare("770 BANKING77 examples to the first label", "s", ours, "adaptive-classifier", theirs, 2)

    async def short(self) -> None:
        """Each peer gets the better of one worker on all cores and a worker on each."""
        tasks = [self.texts.small_task() for _ in range(200)]
        asked = [(number * 7 % len(tasks), text) for number, text in enumerate(self.texts.short_texts(1000))]

        async def measure(server: Server) -> tuple[float, float]:
            await each_timed(lambda task: server.teach(*task), enumerate(tasks), CORES)

            def ask(item: tuple[int, str]) -> Awaitable[object]:
                return server.predict(item[0], text=item[1])

            return await per_second(ask, asked, 32), 1000 * median(await each_timed(ask, asked[:200]))

        rate, latency = await measure(self.ours)
        latencies = []
        for name, title, target in (
            ("sentence_transformers", "sentence-transformers", 4),
            ("onnx_runtime", "ONNX Runtime fp32", 2),
        ):
            results = []
            for threads in (1, CORES):
                async with self.labeller(name, threads) as peer:
                    results.append(await measure(peer))
            compare("Short texts, 32 clients over 200 tasks", "requests/s", rate, title, max(results)[0], target)
            latencies += [(milliseconds, title) for _, milliseconds in results]
        compare("One client, median", "ms", latency, *min(latencies)[::-1], 1)

    async def bulk(self) -> None:
        reviews = self.texts.reviews(5000)

        async def seconds(server: Server) -> float:
            await server.teach("bulk", self.texts.arsc[0].support)
            return await timed(server.predict("bulk", texts=reviews))

        ours = await seconds(self.ours)
        async with self.labeller("sentence_transformers") as peer:
            compare("5,000 reviews in one request", "s", ours, "sentence-transformers", await seconds(peer), 2)

    async def replies(self) -> None:
        """A peer has the voice's past replies in its prompt, and writes as many tokens as we do on average."""
        users = list(range(min(48, len(self.texts.speakers))))
        supports = [[d.model_dump(exclude={"id"}) for d in speaker.dialogues[1:6]] for speaker in self.texts.speakers]
        chats = [[m.model_dump() for m in speaker.dialogues[0].messages[:4]] for speaker in self.texts.speakers]
        chats = [chat[:3] if chat[0]["role"] == "user" else chat for chat in chats]
        lengths: list[int] = []

        async def reply(user: int) -> None:
            answer = await self.ours.post("/v1/chat/completions", {"model": f"user{user}", "messages": chats[user]})
            lengths.append(answer["usage"]["completion_tokens"])

        def first(server: Server, then: Callable[[int], Awaitable[object]]) -> Callable[[int], Awaitable[None]]:
            async def teach_and_ask(user: int) -> None:
                await server.post(f"/tasks/user{user}/support", {"examples": supports[user]})
                await then(user)

            return teach_and_ask

        def pasted(user: int) -> dict[str, Any]:
            said = "\n".join(m["content"] for d in supports[user] for m in d["messages"] if m["role"] == "assistant")
            return {
                "messages": [{"role": "system", "content": f"You said before:\n{said}"}, *chats[user]],
                "max_tokens": count,
            }

        taught = median((await each_timed(first(self.ours, reply), users))[:5])
        one, rate = median(await each_timed(reply, users[:16])), await per_second(reply, users, 16)
        count, python = round(sum(lengths) / len(lengths)), self.peers / "main/bin/python"
        async with running(python, PEERS / "replies.py", "peft") as peer:
            ask = first(peer, lambda user: peer.predict("any", messages=chats[user], max_tokens=count))
            compare(
                "5 dialogues to the first reply", "s", taught, "PEFT LoRA", median(await each_timed(ask, users[:5])), 3
            )
        async with running(python, PEERS / "replies.py", "generate") as peer:
            theirs = median(await each_timed(lambda user: peer.predict("any", **pasted(user)), users[:16]))
            compare(f"One reply, of {count} tokens on average", "s", one, "`generate`", theirs, 4)
            theirs = await per_second(lambda user: peer.predict("any", **pasted(user)), users, 16)
            compare("16 clients, each request for another user", "replies/s", rate, "Batched `generate`", theirs, 2)
        with tempfile.TemporaryDirectory() as folder:
            await asyncio.to_thread(
                subprocess.run, [python, PEERS / "to_gguf.py", f"{folder}/q8.gguf"], check=True, capture_output=True
            )
            options = (
                "-m",
                f"{folder}/q8.gguf",
                "-t",
                CORES,
                "-np",
                16,
                "-c",
                16 * 1024,
                "--host",
                "127.0.0.1",
                "--port",
            )
            async with running(self.peers / "llama/bin/llama-server", *options, probe="/health") as peer:
                greedy = {"temperature": 0, "ignore_eos": True}
                theirs = await per_second(
                    lambda user: peer.post("/v1/chat/completions", pasted(user) | greedy), users, 16
                )
        compare("The same", "replies/s", rate, "`llama-server`, Q8_0", theirs, 2)


async def main(data: str, peers: str, *parts: str) -> None:
    row("Work", "MemIML", "Peer", "The peer's", "Ratio", "Target")
    row(*["---"] * 6)
    async with memiml() as ours:
        versus = Versus(ours, Workloads(Path(data)), Path(peers))
        for part in parts or ("first-label", "short", "bulk", "replies"):
            await getattr(versus, part.replace("-", "_"))()


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
