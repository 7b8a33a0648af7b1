"""Each limit in docs/api.md, at it and just past it, in a service whose memory is capped.

The limits on answers, rates and the queue are in test_one_caller.py and tests/app/http/test_limits.py.
"""

import json
import resource
from contextlib import contextmanager

import psutil

from memiml_app import limits
from memiml_core.types import examples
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
]


def test_the_limits_on_a_request(bundles, tmp_path):
    with capped(bundles, tmp_path, 1, data_dir=tmp_path) as api:
        for route, make, limit, refusal in CASES:
            for size, status in ((limit + 1, refusal), (limit, 200)):
                content = body if isinstance(body := make(size), str) else json.dumps(body)
                response = api.request(*route.format(size).split(), content=content)
                assert response.status_code == status, (route, size, response.text[:200])
            api.delete("/tasks/t")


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
