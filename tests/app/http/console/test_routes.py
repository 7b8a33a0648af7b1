"""The console's files, and the routes that only it calls."""

import base64
import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import memiml_app.http.console
from memiml_core.runtime.task_files import read_tasks
from support.tiny_data import dialogues, reviews

PAGE = Path(memiml_app.http.console.__file__).with_name("page")
TEXTS = st.sampled_from(["one", "two", "three"])
EXAMPLES = st.one_of(
    st.fixed_dictionaries({"text": TEXTS, "label": st.sampled_from("xy")}, optional={"aspect": st.just("price")}),
    st.fixed_dictionaries({"unlabelled": TEXTS}),
    st.fixed_dictionaries({"label": st.sampled_from("xy"), "description": TEXTS}),
)


def stored(api, task):
    return api.ok("GET", f"/tasks/{task}/support")["examples"]


def edit(api, task, changes, **fields):
    body = {"revision": api.ok("GET", f"/tasks/{task}")["revision"], "changes": changes, **fields}
    return api.post(f"/tasks/{task}/console/edit", json=body)


def test_the_page_allows_nothing_from_elsewhere_and_serves_only_its_own_files(api):
    policy = api.get("/", headers={"Authorization": ""}).headers["content-security-policy"]
    assert policy.startswith("default-src 'none'")
    assert not any(word in policy for word in ("unsafe", "http", "*", "data:"))
    module = api.get("/console/parts/html.js", headers={"Authorization": ""})
    assert module.headers["content-type"].startswith("text/javascript")
    assert api.get("/console/parts/html.js", headers={"If-None-Match": module.headers["etag"]}).status_code == 304
    for name in ("%2e%2e/edits.py", "parts", "index.html", "absent.js"):
        assert api.get(f"/console/{name}").status_code == 404


@pytest.mark.parametrize(("key", "status"), [("", 401), ("Bearer predictor", 403), ("Bearer letmein", 404)])
def test_its_routes_need_the_tasks_own_key(api, key, status):
    api.teach("guarded", reviews(2))
    for method, path, body in (
        ("GET", "download?format=csv", None),
        ("POST", "find", {}),
        ("POST", "edit", {"revision": "", "changes": []}),
        ("POST", "relabel", {"revision": "", "from": "positive", "to": "good", "merge": False}),
        ("POST", "preview?name=.csv", None),
        ("POST", "label?name=.csv&format=csv", None),
    ):
        answer = api.request(method, f"/tasks/guarded/console/{path}", json=body, headers={"Authorization": key})
        assert answer.status_code == status


def test_the_vendored_libraries_are_as_their_makers_publish_them(node_modules):
    originals = {"preact.mjs": "dist", "hooks.mjs": "hooks/dist", "htm.mjs": "dist", "LICENSE": "."}
    files = list(PAGE.glob("vendor/*/*"))
    assert len(files) == 5
    for file in files:
        package = node_modules / file.parent.name
        assert file.read_bytes() == (package / originals[file.name] / file.name).read_bytes()
        assert json.loads((package / "package.json").read_text())["version"] in (PAGE / "vendor/README.md").read_text()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=20)
@given(st.lists(EXAMPLES, max_size=4), st.lists(EXAMPLES, min_size=1, max_size=3), st.booleans())
def test_any_upload_is_undone_by_swapping_its_changes(api, held, uploaded, has_ids):
    api.delete("/tasks/undone")
    api.ok("PUT", "/tasks/undone", {"kind": "classification"})
    for number, example in enumerate(held):
        api.teach("undone", [example | ({"id": f"id{number}"} if has_ids else {})])
    before, applied = stored(api, "undone"), []
    for example in uploaded:
        backup = [{"format": "memiml-export", "tasks": 1}, {"task": "other", "examples": [example]}]
        content = "\n".join(map(json.dumps, backup))
        changes = api.ok("POST", "/tasks/undone/console/preview?name=.jsonl", content=content)["changes"]
        applied.append(edit(api, "undone", changes, mode="upload").json()["applied"])
    for changes in reversed(applied):
        swapped = [change | {"before": change["after"], "after": change["before"]} for change in changes]
        assert edit(api, "undone", swapped, mode="exact").json()["skipped"] == 0
    assert stored(api, "undone") == before


def test_an_undo_keeps_an_examples_time_or_its_lack_of_one(api):
    facts = [{"id": "a", "fact": "i have a dog ."}, {"id": "b", "time": "2020-01-01T00:00:00Z", "fact": "i am old ."}]
    lines = [{"kind": "dialogue", "total": 2}, *facts]
    api.ok("POST", "/tasks/timed/import", content="\n".join(map(json.dumps, lines)))
    assert edit(api, "timed", [{"id": f["id"], "before": f, "after": None} for f in facts]).json()["task"]["total"] == 0
    edit(api, "timed", [{"id": f["id"], "before": None, "after": f} for f in facts], mode="exact")
    assert stored(api, "timed") == facts


def test_a_rename_never_merges_unasked(api):
    revision = api.teach("renamed", reviews(2))["revision"]
    body = {"revision": revision, "from": "positive", "to": "negative", "merge": False}
    assert api.post("/tasks/renamed/console/relabel", json=body).status_code == 412
    assert api.post("/tasks/renamed/console/relabel", json=body | {"to": "gone", "merge": True}).status_code == 412


@pytest.mark.parametrize(
    ("name", "content", "told"),
    [
        (".csv", b"", "It is empty."),
        (".xlsx", b"\x00\x01", "It"),
        (".pdf", b"%PDF", "A table's name must end in"),
        (".csv", b"text,label\n" + b"a,b\n" * 50_001, "It is too large"),
        (".jsonl", b'{"format": "memiml-export", "tasks": 1}\n{"task"', "This backup is damaged"),
        (".jsonl", json.dumps(dialogues()[0]).encode(), "It holds conversations"),
    ],
    ids=range(6),
)
def test_a_file_that_cannot_be_read_is_explained_with_no_command_line(api, name, content, told):
    api.teach("previewed", reviews(2))
    preview = api.ok("POST", f"/tasks/previewed/console/preview?name={name}", content=content)
    assert preview["problem"]["cause"].startswith(told)
    assert not any(word in preview["problem"]["cause"] for word in ("--", "memiml ", "`"))


@pytest.mark.parametrize("ending", ["csv", "xlsx", "jsonl"])
@pytest.mark.parametrize("kind", ["classification", "multilabel"])
def test_a_download_uploads_again_as_the_same_examples(api, tmp_path, kind, ending):
    examples = [*reviews(4), {"text": "=1+1, naïve\nand more", "aspect": "price", "label": "negative"}]
    if kind == "multilabel":
        examples = [{"text": e["text"], "labels": [e["label"], "also"][: n % 3]} for n, e in enumerate(examples)]
    api.teach(kind, [*examples, {"label": "odd", "description": "neither"}, {"unlabelled": "a waiting text"}])
    content = api.get(f"/tasks/{kind}/console/download?format={ending}").content
    preview = api.ok("POST", f"/tasks/{kind}/console/preview?name=.{ending}", content=content)
    assert (preview["problem"], preview["total"], preview["added"], preview["replaced"]) == (None, 7, 0, 0)
    if ending == "jsonl":
        (backup := tmp_path / "backup.jsonl").write_bytes(content)
        assert len(read_tasks(backup)[0].examples) == 7


def test_a_files_rows_are_judged_on_their_aspects_and_an_empty_one_gets_no_answer(api):
    rows = [("the lamp is great", "price", "good"), ("the lamp is great", "light", "bad")]
    api.teach("aspects", [dict(zip(("text", "aspect", "label"), row, strict=True)) for row in rows])
    content = "text,aspect\nthe lamp is great,price\n,price\nthe lamp is great,light\n"
    stream = api.post("/tasks/aspects/console/label?name=.csv&format=jsonl", content=content).text
    *events, end = (line.removeprefix("data: ") for line in stream.splitlines() if line)
    file = b"".join(base64.b64decode(json.loads(event).get("bytes", "")) for event in events)
    assert ([json.loads(line)["label"] for line in file.splitlines()], end) == (["good", None, "bad"], "[DONE]")
