"""Labelling and teaching. The two encoder peers run the same 8-bit graph, and read 512 tokens of a text at most."""

from collections.abc import AsyncIterator, Awaitable
from statistics import median
from typing import Any

from driving import Server, each_timed, per_second, timed

from rows.bench import CORES, PEER_SCRIPTS, Bench, compare

ONNX_RUNTIME, INFINITY = "ONNX Runtime int8, batched", "Infinity int8, embeddings only"


class Embeddings(Server):
    """Infinity has no tasks. It is spared the classifier, and its answers are in its most compact form."""

    async def teach(self, task: object, rows: object) -> None:
        pass

    async def predict(self, task: object, **body: Any) -> None:
        texts = [f"query: {text}" for text in body.get("texts") or [body["text"]]]
        for start in range(0, len(texts), 2000):  # It refuses many more at once.
            await self.post("/embeddings", {"input": texts[start : start + 2000], "encoding_format": "base64"})


async def servers(bench: Bench) -> AsyncIterator[tuple[str, Server]]:
    """MemIML, with no name, then each encoder peer in each of its settings."""
    async with bench.ours() as server:
        yield "", server
    if bench.peers:
        for threads in sorted({1, CORES}):  # A worker on each core, or one worker on all.
            arguments = PEER_SCRIPTS / "onnx_labels.py", bench.peers / "encoder", threads, CORES // threads
            async with bench.peer("main/bin/python", *arguments) as server:
                yield ONNX_RUNTIME, server
        # The graph is optimised already. With batches of 8, it pads less than with its default of 32.
        options = "--engine optimum --device cpu --onnx-disable-optimize --no-model-warmup --batch-size 8"
        options += " --log-level warning --host 127.0.0.1 --port"
        arguments = "v2", "--model-id", ".", "--served-model-name", "e5", *options.split()
        async with bench.peer("optimum/bin/infinity_emb", *arguments, probe="/health") as server:
            yield INFINITY, Embeddings(**vars(server))


async def short(bench: Bench) -> None:
    tasks = [bench.texts.small_task() for _ in range(bench.size(200, 3))]
    asked = [(n * 7 % len(tasks), text) for n, text in enumerate(bench.texts.short_texts(bench.size(2400, 48)))]
    rates, medians, sixth = dict[str, float](), dict[str, float](), len(asked) // 6
    async for name, server in servers(bench):

        def ask(item: tuple[int, str], server: Server = server) -> Awaitable[object]:
            return server.predict(item[0], text=item[1])

        await each_timed(lambda task, server=server: server.teach(*task), enumerate(tasks), CORES)
        await each_timed(ask, asked[: sixth // 4], 32)
        rates[name] = max(rates.get(name, 0), await per_second(ask, asked[sixth:], 32))
        medians[name] = min(medians.get(name, 1e9), 1000 * median(await each_timed(ask, asked[:sixth])))
    compare(f"Short labels, 32 clients over {len(tasks)} tasks", "/s", rates.pop(""), rates, 2)
    compare("One client's median label", "ms", medians.pop(""), medians, 1.5)


async def bulk(bench: Bench) -> None:
    reviews, seconds = bench.texts.reviews(bench.size(5000, 12)), dict[str, float]()
    async for name, server in servers(bench):
        await server.teach("bulk", bench.texts.arsc[0].support)
        seconds[name] = min(seconds.get(name, 1e9), await timed(server.predict("bulk", texts=reviews)))
    compare(f"{len(reviews):,} mixed reviews in bulk", "s", seconds.pop(""), seconds, 2)


async def teach(bench: Bench) -> None:
    """The peers have a model loaded for each task before the clock starts."""
    tasks = bench.texts.arsc[::6][: bench.size(2, 1)]
    supports = [task.support for task in tasks]
    if bench.is_tiny:
        supports = [[(text[:40], label) for label, text in {x: t for t, x in tasks[0].support}.items()]]

    async def seconds(server: Server) -> float:
        async def teach_and_ask(number: int) -> None:
            await server.teach(number, supports[number])
            await server.predict(number, text=tasks[number].queries[0][0])

        return median(await each_timed(teach_and_ask, range(len(tasks))))

    async with bench.ours() as server:
        await server.teach("first", bench.texts.small_task())
        ours = await seconds(server)
    work = f"Teaching {len(supports[0])} reviews, to the first label"
    if not bench.peers:
        return compare(work, "s", ours, {})
    script = PEER_SCRIPTS / "tuned_labels.py"
    async with bench.peer("main/bin/python", script, "setfit", len(tasks)) as server:
        compare(work, "s", ours, {"SetFit, default arguments": await seconds(server)}, 200)
    async with bench.peer("optimum/bin/python", script, "adaptive_classifier", len(tasks)) as server:
        return compare("The same", "s", ours, {"adaptive-classifier, ONNX": await seconds(server)})
