import subprocess

import pytest
from typer.testing import CliRunner

from memiml_app.cli.main import app
from memiml_app.settings import Settings
from support.servers import free_port, serve_command, serving, serving_process
from support.tiny_data import dialogues, reviews


def key(secret):
    return {"Authorization": f"Bearer {secret}"}


def test_each_tenant_has_its_own_tasks(storage, bundles):
    with serving(bundle=bundles, **storage) as keyless:
        keyless.teach("older", reviews(2))
    with serving(bundle=bundles, api_keys="acme:one, acme:t:wo, zen:three, default:four", **storage) as api:
        api.ok("POST", "/tasks/t/support", {"examples": reviews(4)}, headers=key("one"))
        assert api.ok("GET", "/tasks/t", headers=key("t:wo"))["total"] == 4
        for method, path in [("GET", "/tasks/t"), ("GET", "/tasks/t/support"), ("DELETE", "/tasks/t")]:
            assert api.request(method, path, headers=key("three")).status_code == 404
        assert api.ok("GET", "/tasks", headers=key("three"))["tasks"] == []
        api.ok("POST", "/tasks/t/support", {"examples": reviews(2, labels="ab")}, headers=key("three"))
        for secret, labels in [("one", {"positive", "negative"}), ("three", {"a", "b"})]:
            answer = api.ok("POST", "/tasks/t/predict", {"text": "a"}, headers=key(secret))
            assert answer["predictions"][0]["scores"].keys() == labels
        assert [task["task"] for task in api.ok("GET", "/tasks", headers=key("four"))["tasks"]] == ["older"]


def test_a_predict_only_key_can_do_nothing_else(bundles, tmp_path):
    with serving(bundle=bundles, data_dir=tmp_path, api_keys="acme:full", predict_keys="acme:app,zen:other") as api:
        api.ok("POST", "/tasks/t/support", {"examples": dialogues()}, headers=key("full"))
        assert api.ok("POST", "/tasks/t/predict", {"text": "a"}, headers=key("app"))["predictions"]
        chat = {"model": "t", "messages": [{"role": "user", "content": "a"}]}
        assert api.ok("POST", "/v1/chat/completions", chat, headers=key("app"))["choices"]
        assert api.post("/tasks/t/predict", json={"text": "a"}, headers=key("other")).status_code == 404
        assert api.post("/tasks/t/predict", json={"text": "a", "evidence": True}, headers=key("app")).status_code == 403
        allowed = {"/tasks/{id}/predict", "/v1/chat/completions", "/health", "/ready", "/metrics"}
        for path, methods in api.ok("GET", "/openapi.json")["paths"].items():
            for method in methods if path not in allowed else ():
                assert (
                    api.request(method, path.format(id="t", example_id="predict"), headers=key("app")).status_code
                    == 403
                )


def test_settings_come_from_the_environment_and_every_task_route_needs_a_key(bundles, tmp_path):
    variables = {"MEMIML_API_KEYS": "acme:one", "MEMIML_BUNDLE": ",".join(bundles), "MEMIML_DATA_DIR": str(tmp_path)}
    with serving_process(**variables) as api:
        assert api.ok("PUT", "/tasks/t", {"kind": "dialogue"}, headers=key("one"))["model"] == "tiny-dialogue"
        for path, methods in api.ok("GET", "/openapi.json")["paths"].items():
            for method in methods:
                for headers in ({}, key("wrong"), key("acme:one"), {"Authorization": "Basic one"}):
                    status = api.request(method, path.format(id="t", example_id="e"), headers=headers).status_code
                    assert status == (200 if path in ("/health", "/ready", "/metrics") else 401)
    assert (tmp_path / "tasks.sqlite3").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "rebound.example"}, 403),
        ({"Origin": "https://page.example"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_without_keys_a_web_page_cannot_call(shared_api, headers, status):
    assert shared_api.get("/tasks", headers=headers).status_code == status


def test_the_default_is_loopback_and_keys_open_other_addresses():
    assert Settings().host == "127.0.0.1"
    assert Settings(host="0.0.0.0", api_keys="acme:one").host == "0.0.0.0"


@pytest.mark.parametrize(
    ("arguments", "keys", "message"),
    [
        (["--host", "0.0.0.0"], "", "Set MEMIML_API_KEYS"),
        ([], "hunter2", "Entry 1 is not `tenant:secret`"),
        ([], "a:hunter2,b:hunter2", "same secret"),
        (["--bundle", "nowhere"], "", "nowhere is not a bundle"),
        (["--redis-url", "hunter2"], "", "--redis-url must look like"),
    ],
)
def test_a_wrong_setting_stops_the_start_without_showing_secrets(arguments, keys, message):
    result = CliRunner().invoke(app, ["serve", *arguments], env={"MEMIML_API_KEYS": keys})
    assert result.exit_code == 1
    assert message in result.output
    assert "hunter2" not in result.output


def test_an_unreachable_redis_stops_the_start_with_one_line():
    command = serve_command("--redis-url", f"redis://:hunter2@127.0.0.1:{free_port()}")
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (
        1,
        "Error: Redis failed (ConnectionError). Check it and --redis-url, then retry.\n",
    )
