"""Each limit in docs/api.md, at it and just past it, in a service whose memory is capped.

The limits that are settings (rate, queue, tasks) are tried at small values in tests/app/http/test_limits.py.
"""

import io
import json
import resource
import socket
import time
from contextlib import ExitStack, contextmanager
from zipfile import ZipFile

import psutil

from memiml_app import limits
from memiml_app.files.sources import UPLOAD_LIMITS
from memiml_core.types import examples
from support.files import separated, workbook, zipped
from support.servers import Client, Replica
from support.tiny_data import dialogues, reviews


@contextmanager
def capped(bundles, folder, gibibytes, **settings):
    # A write does not wait for its task to adapt, which would take minutes at the largest sizes.
    patches = {"memiml_app.service.teaching._ADAPTING_SECONDS": 1}
    with (
        Replica(folder / "log", patches, bundle=",".join(bundles[:2]), **settings) as replica,
        Client(replica.port, headers={"Content-Type": "application/json"}) as api,
    ):
        api.teach("shop", reviews(4))
        api.teach("sam", dialogues())
        cap = psutil.Process(replica.process.pid).memory_info().vms + gibibytes * 2**30
        resource.prlimit(replica.process.pid, resource.RLIMIT_AS, (cap, cap))
        yield api
        assert api.predict("shop", text="a")


def rows(count, labels=2):
    return [{"text": f"lamp {number}", "label": str(number % labels)} for number in range(count)]


def with_marks(count):
    """A body with that many commas and opening brackets, most of them inside its texts."""
    texts = ["," * 99_999] * (count // 100_000)
    return {"texts": [*texts[:-1], "," * (count - 2 - 100_000 * (len(texts) - 1) - 1), "a"]}


def table(count, width=2):
    """Its rows repeat, so that there is little to teach."""
    return separated([["text", "label", *range(width - 2)], *[["a", "b", *range(width - 2)]] * count])


def sheets(count):
    return workbook(data=[["text", "label"], ["a", "b"]], **{f"empty{number}": [] for number in range(count - 1)})


def unzipping_to(size):
    with ZipFile(io.BytesIO(sheets(1))) as book:
        parts = {name: book.read(name) for name in book.namelist()}
    return zipped(parts | {"padding": bytes(size - sum(map(len, parts.values())))})


def nested(depth):
    """OpenAI's route ignores fields that it does not know."""
    body = {"model": "sam", "messages": [{"role": "user", "content": "a"}], "max_tokens": 1, "unknown": "here"}
    return json.dumps(body).replace('"here"', "[" * (depth - 1) + "0" + "]" * (depth - 1))


def reply(**options):
    return {"text": "a", "max_tokens": 1} | options


UPLOAD, REPLY = "POST /tasks/t/upload?name=", "POST /tasks/sam/predict"
SUPPORT, PREDICT = "POST /tasks/t/support", "POST /tasks/shop/predict"
CASES = [
    (PREDICT, lambda n: '{"text": "a"}'.ljust(n), limits.BODY_BYTES, 413),
    (PREDICT, with_marks, limits.JSON_MARKS, 413),
    (PREDICT, lambda n: {"texts": ["a"] * n}, limits.TEXTS_PER_REQUEST, 413),
    (PREDICT, lambda n: {"text": "." * n}, examples.MAX_TEXT_LENGTH, 413),
    ("POST /tasks/sam/predict", lambda n: {"texts": ["a"] * n, "max_tokens": 1}, limits.REPLIES_PER_REQUEST, 413),
    (SUPPORT, lambda n: {"examples": rows(n)}, limits.EXAMPLES_PER_REQUEST, 413),
    (SUPPORT, lambda n: {"examples": rows(n, labels=n)}, examples.MAX_LABELS, 422),
    (SUPPORT, lambda n: {"examples": [{"text": "a", "label": "x" * n}]}, 200, 422),
    (SUPPORT, lambda n: {"examples": [{"messages": [{"role": "assistant", "content": "a"}] * n}]}, 2000, 413),
    ("POST /tasks/t/upload?name=.json", lambda n: json.dumps(rows(2)).ljust(n), limits.UPLOAD_BYTES, 413),
    ("PUT /tasks/t", lambda n: {"kind": "dialogue", "ttl_seconds": n}, limits.TTL_SECONDS, 422),
    ("GET /tasks?limit={}", lambda n: "", limits.PAGE_SIZE, 422),
    ("POST /v1/chat/completions", nested, 200, 400),
    (f"{UPLOAD}.csv", table, limits.EXAMPLES_PER_TASK, 422),
    (f"{UPLOAD}.csv", lambda n: table(1, n), UPLOAD_LIMITS.columns, 422),
    (
        f"{UPLOAD}.xlsx",
        lambda n: workbook(a=[["text", "label", *range(n - 2)], ["a", "b"]]),
        UPLOAD_LIMITS.columns,
        422,
    ),
    (f"{UPLOAD}.xlsx", sheets, UPLOAD_LIMITS.sheets, 422),
    (f"{UPLOAD}.xlsx", unzipping_to, UPLOAD_LIMITS.unzipped_bytes, 422),
    (SUPPORT, lambda n: {"examples": [{"id": "x" * n, "text": "a", "label": "b"}]}, 128, 422),
    (REPLY, lambda n: reply(max_tokens=n), 256, 422),
    (REPLY, lambda n: reply(n=n), 8, 422),
    (REPLY, lambda n: reply(beams=n), 8, 422),
    (REPLY, lambda n: reply(stop=list("abcde"[:n])), 4, 422),
    (REPLY, lambda n: reply(candidates=[f"a {number}" for number in range(n)]), 64, 413),
    (REPLY, lambda n: reply(candidates=["a".ljust(n, ".")]), 4000, 413),
    ("POST /tasks/sam/search", lambda n: {"text": "a", "limit": n}, 100, 422),
]


def test_the_limits_on_a_request(bundles, tmp_path):
    with capped(bundles, tmp_path, 1, data_dir=tmp_path) as api:
        wrong = []
        for route, make, limit, refusal in CASES:
            for size, status in ((limit + 1, refusal), (limit, 200)):
                content = body if isinstance(body := make(size), str | bytes) else json.dumps(body)
                response = api.request(*route.format(size).split(), content=content)
                wrong += [(route, size, response.status_code, response.text[:200])] * (response.status_code != status)
            api.delete("/tasks/t")
        assert not wrong


def test_the_limit_on_an_answer(bundles, tmp_path):
    with capped(bundles, tmp_path, 1, data_dir=tmp_path) as api:
        api.teach("wide", [{"text": f"lamp {number}", "label": f"{number:0200}"} for number in range(250)])
        detail = api.post("/tasks/wide/predict", json={"texts": ["a"] * 10_000}).json()["detail"]
        most = int(detail.partition("at most ")[2].split()[0].replace(",", ""))
        fits, over = (api.post("/tasks/wide/predict", json={"texts": ["a"] * n}) for n in (most, most + 1))
        assert (0.9 * limits.ANSWER_BYTES < len(fits.content) <= limits.ANSWER_BYTES, over.status_code) == (True, 413)


def test_the_limits_on_an_import_and_on_bodies_in_hand(bundles, tmp_path):
    def padded(sizes):
        lines = [{"kind": "classification", "total": len(sizes)}, *rows(len(sizes))]
        head, *rest = (json.dumps(line).encode() for line in lines)
        return [head.ljust(99) + b"\n", *(line.ljust(n - 1) + b"\n" for line, n in zip(rest, sizes, strict=True))]

    most, rest = limits.BODY_BYTES, limits.IMPORT_BYTES - 4 * limits.BODY_BYTES - 100
    with capped(bundles, tmp_path, 1, data_dir=tmp_path) as api, ExitStack() as stack:
        for sizes, status in (([most + 1], 413), ([*[most] * 4, rest + 1], 413), ([*[most] * 4, rest], 200)):
            assert api.post("/tasks/t/import", content=iter(padded(sizes))).status_code == status
        head = b"POST /tasks/shop/predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % most
        for _ in range(5):  # Each lacks its last byte.
            stack.enter_context(socket.create_connection(("127.0.0.1", api.base_url.port))).sendall(
                head + bytes(most - 1)
            )
        room = limits.BODY_BYTES_AT_ONCE - 5 * (most - 1 - limits.SMALL_BODY_BYTES) + limits.SMALL_BODY_BYTES

        def status_of(size):
            return api.post("/tasks/shop/predict", content='{"text": "a"}'.ljust(size)).status_code

        time.sleep(1)  # For the service to read what the sockets hold.
        assert (status_of(room + 1), status_of(room)) == (429, 200)


def test_the_limits_on_a_task(storage, bundles, tmp_path, full):
    """The short form leaves out the limit in bytes, which test_limits.py tries at a smaller size."""

    def put(lines):
        body = "\n".join([json.dumps({"kind": "classification", "total": len(lines)}), *lines])
        return api.post("/tasks/t/import?replace=true", content=body).status_code

    def line(number, size=0):
        return f'{{"id":"{number:05}","text":"a{" " * (size - 37)}","label":"{number % 2}"}}'

    count = limits.BYTES_PER_TASK // 2**16
    fullest = [[line(number) for number in range(limits.EXAMPLES_PER_TASK)]]
    fullest += [[line(number, 2**16) for number in range(count)]] if full else []
    with capped(bundles, tmp_path, 3, **storage) as api:
        for lines in fullest:
            assert (put([*lines, line(99_999)]), put(lines)) == (413, 200)
            assert api.post("/tasks/t/support", json={"examples": [{"text": "b", "label": 0}]}).status_code == 413
            assert api.get("/tasks/t/export").text.splitlines()[1:] == lines
            api.ok("DELETE", "/tasks/t")
