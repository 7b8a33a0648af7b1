"""One caller's large or stalled requests, and what they may do to the others."""

import asyncio
import json
import select
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest

from memiml_app import limits
from memiml_app.store import large_reads
from memiml_core.classification.texts import reader
from support.servers import Client, Replica, serving, wait_until
from support.tiny_data import dialogues, reviews


def test_an_answer_that_would_be_too_large_is_refused_before_the_work(shared_api, monkeypatch):
    api = shared_api
    api.teach("wide", [{"text": f"lamp {n} " + "oslo " * 400, "label": f"{n:0200}"} for n in range(40)])
    passes = api.service.metrics.batch_size._sum.get()
    for body in ({"texts": ["hi"] * 10_000}, {"texts": ["hi"] * 10_000, "top_k": 1, "evidence": True}):
        refused = api.post("/tasks/wide/predict", json=body)
        assert (refused.status_code, "top_k" in refused.text) == (413, True)
    assert api.service.metrics.batch_size._sum.get() == passes
    monkeypatch.setattr(limits, "ANSWER_BYTES", 2**20)
    for options in ({}, {"evidence": True}, {"top_k": 1}):
        detail = api.post("/tasks/wide/predict", json={"texts": ["hi"] * 10_000} | options).json()["detail"]
        most = int(detail.partition("at most ")[2].split()[0].replace(",", ""))
        fits, over = (api.post("/tasks/wide/predict", json={"texts": ["hi"] * n} | options) for n in (most, most + 1))
        assert (0.8 * 2**20 < len(fits.content) <= 2**20, over.status_code) == (True, 413)


def test_only_a_few_requests_hold_a_large_task_at_once_and_a_small_one_does_not_wait(api, monkeypatch):
    api.teach("large", reviews(20))
    api.teach("small", reviews(4))
    monkeypatch.setattr(large_reads, "LARGE_BYTES", 1000)
    store, snapshot, reading = api.service.store, api.service.store.snapshot, []
    release = api.on_loop(asyncio.Event)

    async def counted(ref):
        if ref.task == "large":
            reading.append(ref)
            await release.wait()
        return await snapshot(ref)

    monkeypatch.setattr(store, "snapshot", counted)
    with ThreadPoolExecutor(12) as pool:
        asked = [pool.submit(api.get, f"/tasks/large/{route}") for route in ["report", "export"] * 6]
        time.sleep(0.5)
        assert api.ok("GET", "/tasks/small/report")["evaluated"] == 4
        at_once = len(reading)
        api.on_loop(release.set)
        assert (at_once, {response.result().status_code for response in asked}) == (large_reads.AT_ONCE, {200})


def test_a_page_of_long_examples_is_cut_short_and_none_is_skipped(api):
    ids = api.teach("t", [{"text": f"{n} {'.' * 99_000}", "label": "a"} for n in range(45)])["ids"]
    first = api.ok("GET", "/tasks/t/support")
    second = api.ok("GET", "/tasks/t/support", params={"cursor": first["next"]})
    assert (len(first["examples"]), second["next"]) == (42, None)
    assert [example["id"] for example in first["examples"] + second["examples"]] == sorted(ids)


@pytest.mark.parametrize("trickles", [False, True])
def test_stalled_uploads_hold_up_no_small_request_and_are_soon_refused(bundles, tmp_path, monkeypatch, trickles):
    monkeypatch.setattr(limits, "STALL_SECONDS", 1.5)
    monkeypatch.setattr(limits, "BODY_BYTES_AT_ONCE", 4 * (200_000 - limits.SMALL_BODY_BYTES))
    head = b"POST /tasks/a/support HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999999\r\n\r\n"
    large = {"content": '{"text": "a"}' + " " * 100_000, "headers": {"Content-Type": "application/json"}}
    with serving(bundle=bundles, data_dir=tmp_path) as api, ExitStack() as stack:
        api.teach("shop", reviews(4))
        lines = [stack.enter_context(socket.create_connection(("127.0.0.1", api.base_url.port), 20)) for _ in range(4)]
        for line in lines:
            line.sendall(head + b" " * 199_000)
        time.sleep(0.2)
        assert api.post("/tasks/shop/predict", **large).status_code == 429
        assert api.predict("shop", text="a " * 5000)
        for _ in range(10 * trickles):
            lines[0].sendall(b" ")
            time.sleep(0.1)
        started = time.monotonic()
        assert [line.recv(12) for line in lines] == [b"HTTP/1.1 408"] * 4
        assert not trickles or time.monotonic() - started < 1.3  # Each byte did not start the time afresh.
        assert api.post("/tasks/shop/predict", **large).status_code == 200


def test_a_long_text_is_tokenised_in_parts_and_read_as_if_whole(classifier, monkeypatch):
    state = classifier.adapt(reviews(6))
    texts = [" ".join(example["text"] for example in reviews(count)) for count in (300, 2000)]
    lengths, encode = [], classifier.keys.tokenizer.encode
    monkeypatch.setattr(classifier.keys.tokenizer, "encode", lambda text: lengths.append(len(text)) or encode(text))
    in_parts = classifier.predict(state, texts)
    assert max(lengths) < 0.6 * len(texts[1])
    monkeypatch.setattr(reader, "_CHARACTERS_AT_ONCE", 10**6)
    assert (in_parts, in_parts[1].truncated) == (classifier.predict(state, texts), True)


def test_small_predictions_are_answered_while_each_kind_of_large_request_goes_on(bundles, tmp_path):
    """benchmarks/one_caller.py measures how long they take."""
    prose = " ".join(example["text"] for example in reviews(2000))[:100_000]
    talk = [{"role": "assistant", "content": f"{n} {prose[:200]}"} for n in range(2000)]
    loads = [
        [("shop/predict", {"texts": [f"{n} {prose[3:]}" for n in range(64)]})],
        [("huge/support", {"examples": [{"messages": talk}]})],
        [("many/support", {"examples": [{"text": f"lamp {n}", "label": n % 2} for n in range(10_000)]})],
        [("sam/predict", {"texts": ["hello"] * 64, "n": 8, "max_tokens": 256})] * 2,
    ]
    with (
        Replica(tmp_path / "log", data_dir=tmp_path, bundle=",".join(bundles[:2])) as replica,
        Client(replica.port) as api,
    ):
        api.teach("shop", reviews(10))
        api.teach("sam", dialogues())

        def is_idle():
            return "memiml_queue_depth 0.0" in api.get("/metrics").text

        for requests in loads:
            with ExitStack() as stack:
                callers = [stack.enter_context(closing(HTTPConnection("127.0.0.1", replica.port))) for _ in requests]
                for caller, (path, body) in zip(callers, requests, strict=True):
                    caller.request("POST", f"/tasks/{path}", json.dumps(body), {"Content-Type": "application/json"})
                wait_until(lambda: not is_idle())
                for _ in range(5):
                    assert api.predict("shop", text="the lamp is great")
                assert not select.select([callers[0].sock], [], [], 0)[0], "The large request ended first."
            wait_until(is_idle, 30)  # Its work stops with its caller.
