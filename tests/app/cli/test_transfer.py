"""Every export imports, and no failure leaves a task half replaced."""

import json
import socket
import subprocess
import sys
import time

import pytest
from typer.testing import CliRunner

from memiml_app.cli.main import app
from memiml_core.classification.language_check import LanguageCheck
from support.servers import wait_until
from support.tiny_data import dialogues, reviews

FOREIGN = [{"text": text, "label": "negative"} for text in ("这个水壶坏了", "这本书很差", "椅子不好用", "电话太慢了")]


def memiml(api, *arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--url", str(api.base_url)], catch_exceptions=False)
    assert result.exit_code == 0, result.output


def held(api, task="t"):
    return api.ok("GET", f"/tasks/{task}/support")["examples"]


def test_an_export_imports_though_its_examples_could_not_be_taught_together(api, tmp_path, monkeypatch):
    monkeypatch.setattr(LanguageCheck, "are_foreign", lambda *_: True)  # The tiny model names no language.
    for id in api.teach("t", [*reviews(5), *FOREIGN])["ids"][:3]:
        api.ok("DELETE", f"/tasks/t/support/{id}")
    exported = held(api)
    api.ok("PUT", "/tasks/other", {"kind": "classification", "model": "tiny-classifier"})
    assert api.post("/tasks/other/support", json={"examples": exported}).status_code == 422
    memiml(api, "export", "-o", tmp_path / "export")
    api.teach("t", [*reviews(2, seed=7, labels=("new", "newer")), exported[0] | {"text": "the lamp"}])
    memiml(api, "import", tmp_path / "export", "--replace")
    info = api.ok("GET", "/tasks/t")
    assert (held(api), info["total"], info["labels"]) == (exported, 6, {"negative": 5, "positive": 1})
    memiml(api, "import", tmp_path / "export", "--replace")
    assert api.ok("GET", "/tasks/t")["revision"] == info["revision"]


def test_a_merge_keeps_the_tasks_settings_and_a_replacement_sets_them(api, tmp_path):
    api.teach("t", reviews(4))
    memiml(api, "export", "-o", tmp_path / "export")
    api.ok("PUT", "/tasks/t", {"ttl_seconds": 999, "model": "tiny-dmin"})
    for options, expected in (
        ([], (999, "tiny-dmin")),
        (["--merge"], (999, "tiny-dmin")),
        (["--replace"], (None, None)),
    ):
        memiml(api, "import", tmp_path / "export", *options)
        info = api.ok("GET", "/tasks/t")
        assert (info["ttl_seconds"], info["chosen_model"]) == expected
    api.ok("DELETE", "/tasks/t")
    api.teach("t", dialogues())
    memiml(api, "import", tmp_path / "export", "--replace")
    assert (len(held(api)), "label" in api.predict("t", text="a")[0]) == (4, True)


def test_a_replacement_that_breaks_off_changes_nothing(api):
    api.teach("t", reviews(4))
    before, body = (
        api.ok("GET", "/tasks/t"),
        "\n".join(map(json.dumps, [{"kind": "classification", "total": 9}, *reviews(9)])),
    )
    with socket.create_connection(("127.0.0.1", api.base_url.port)) as line:
        head = f"POST /tasks/t/import?replace=true HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        line.sendall((head + body[: len(body) // 2]).encode())
    wait_until(lambda: 'status="499"' in api.get("/metrics").text, 20)
    assert (api.ok("GET", "/tasks/t"), len(held(api))) == (before, 4)


def test_a_plain_files_facts_are_dated_in_its_order(shared_api, tmp_path):
    (tmp_path / "plain").write_text("".join(json.dumps({"task": "sam", "id": id, "fact": id}) + "\n" for id in "ba"))
    memiml(shared_api, "import", tmp_path / "plain")
    later, earlier = held(shared_api, "sam")
    assert earlier["time"] < later["time"]


@pytest.mark.parametrize("signal", [1, 15])
def test_an_export_that_is_ended_by_a_signal_leaves_nothing_behind(tmp_path, signal):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        script = "import signal; signal.signal(1, signal.SIG_DFL); from memiml_app.cli.main import app; app()"
        arguments = "export", "t", "-o", tmp_path / "export", "--url", f"127.0.0.1:{silent.getsockname()[1]}"
        with subprocess.Popen([sys.executable, "-c", script, *arguments]) as export, silent.accept()[0]:
            time.sleep(0.1)
            export.send_signal(signal)
            assert export.wait(20)
    assert not list(tmp_path.iterdir())
