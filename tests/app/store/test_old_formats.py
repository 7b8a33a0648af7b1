"""Two stores and an export, all of the same five tasks, as release 0.2.0 wrote them."""

import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from memiml_app.cli.main import app
from support.redis_servers import RedisServer
from support.servers import serving
from support.tiny_data import reviews

OLD = Path(__file__).with_name("written_by_0.2.0")
TASKS = {task["task"]: task for task in map(json.loads, (OLD / "export.jsonl").read_bytes().splitlines()[1:])}


@pytest.fixture(params=["tasks.sqlite3", "dump.rdb", "export.jsonl"])
def opened(request, bundles, tmp_path):
    shutil.copy(OLD / request.param, tmp_path)
    if request.param == "dump.rdb":
        with RedisServer(tmp_path, ()) as redis, serving(bundle=bundles, redis_url=redis.url, disposable=True) as api:
            yield api
        return
    with serving(bundle=bundles, data_dir=tmp_path) as api:
        if request.param == "export.jsonl":
            result = CliRunner().invoke(app, ["import", str(OLD / request.param), "--url", str(api.base_url)])
            assert result.exit_code == 0, result.output
        yield api


def test_they_open_whole_with_split_labels_merged(opened):
    assert opened.predict("split", text="a")[0]["scores"].keys() == {"bar", "café"}
    listed = {task["task"]: task for task in opened.ok("GET", "/tasks")["tasks"]}
    assert (listed["split"]["labels"], listed["tags"]["labels"]) == ({"bar": 1, "café": 5}, {"pets": 1})
    assert listed.keys() == TASKS.keys()
    for name, old in TASKS.items():
        assert [listed[name][key] for key in ("kind", "chosen_model", "ttl_seconds", "total")] == [
            *(old[key] for key in ("kind", "model", "ttl_seconds")),
            len(old["examples"]),
        ]
        examples = opened.ok("GET", f"/tasks/{name}/support")["examples"]
        if name in ("split", "tags"):
            assert [(e["id"], e["text"]) for e in examples] == [(e["id"], e["text"]) for e in old["examples"]]
        else:
            assert examples == old["examples"]
        assert opened.predict(name, text="the lamp")
    assert opened.teach("shop", reviews(6))["added"] == 2
    assert opened.teach("split", [{"text": "a", "label": "café"}])["total"] == 7
    opened.ok("DELETE", "/tasks/shop")
    assert opened.teach("shop", reviews(2))["total"] == len(opened.ok("GET", "/tasks/shop/support")["examples"]) == 2
