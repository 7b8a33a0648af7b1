"""The deployed shape with real processes: nginx with our own config, two replicas, and a three-node cluster."""

import json
import logging
import re
import subprocess
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from memiml_app import limits
from memiml_app.telemetry.logs import Formatter
from support.redis_servers import redis_cluster
from support.servers import Client, Replica, free_port, program, wait_until
from support.tiny_data import dialogues, reviews

KEY = {"Authorization": "Bearer hunter2"}


@pytest.fixture(scope="module")
def deployed(bundles, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("deployed"), free_port()
    with ExitStack() as stack:
        cluster = stack.enter_context(redis_cluster(folder))
        settings = {
            "bundle": ",".join(bundles[:2]),
            "redis_url": cluster.url,
            "api_keys": "acme:hunter2",
            "log_requests": 1,
        }
        replicas = [stack.enter_context(Replica(folder / f"replica{n}.log", **settings)) for n in range(2)]
        config = (Path(__file__).parents[2] / "docker/nginx.conf").read_text()
        (folder / "nginx.conf").write_text(config.replace("/tmp/nginx", f"{folder}/nginx"))
        (folder / "listen.conf").write_text(f"listen 127.0.0.1:{port};")
        servers = (f"server 127.0.0.1:{replica.port} max_fails=3 fail_timeout=2s;" for replica in replicas)
        (folder / "replicas.conf").write_text("\n".join(servers))
        log = stack.enter_context((folder / "nginx.log").open("ab"))
        command = [program("nginx"), "-c", folder / "nginx.conf", "-e", "stderr", "-g", "daemon off;"]
        nginx = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
        stack.callback(nginx.terminate)
        api = stack.enter_context(Client(port, headers=KEY))
        wait_until(lambda: api.get("/ready").is_success, 30, ignoring=httpx.TransportError)
        direct = [stack.enter_context(Client(replica.port, headers=KEY)) for replica in replicas]
        yield SimpleNamespace(api=api, direct=direct, replicas=replicas, cluster=cluster, folder=folder)


def logged(deployed, name):
    return [json.loads(line) for line in (deployed.folder / name).read_text().splitlines()]


def replica_of(deployed, response):
    id = response.headers["X-Request-ID"]
    wait_until(lambda: id in (deployed.folder / "nginx.log").read_text())
    return next(line["replica"] for line in logged(deployed, "nginx.log") if line["request_id"] == id)


def test_each_task_keeps_to_one_replica_and_tasks_spread_over_replicas_and_nodes(deployed):
    api, used = deployed.api, Counter()
    for number in range(16):
        taught = api.post(f"/tasks/spread{number}/support", json={"examples": reviews(4)})
        asked = api.post(f"/tasks/spread{number}/predict", json={"text": "a"})
        assert asked.json()["revision"] == taught.json()["revision"]
        assert replica_of(deployed, taught) == replica_of(deployed, asked)
        used[replica_of(deployed, asked)] += 1
    assert len(used) == 2
    assert all(node.client.dbsize() for node in deployed.cluster.nodes)


def test_writes_and_erasures_through_one_replica_hold_on_the_other(deployed):
    one, two = deployed.direct
    one.teach("both", dialogues())
    before = two.predict("both", text="the secret", evidence=True)
    two.teach("both", [{"id": "secret", "fact": "the secret"}])
    assert (
        one.predict("both", text="the secret", evidence=True)
        == two.predict("both", text="the secret", evidence=True)
        != before
    )
    one.ok("DELETE", "/tasks/both/support/secret")
    assert two.predict("both", text="the secret", evidence=True) == before
    two.ok("DELETE", "/tasks/both")
    assert one.post("/tasks/both/predict", json={"text": "a"}).status_code == 404


def test_streams_large_bodies_and_refusals_pass_through(deployed):
    api = deployed.api
    api.teach("sam", dialogues())
    assert api.post("/tasks/sam/predict", json={"text": "a", "stream": True}).text.endswith("data: [DONE]\n\n")
    padded = json.dumps({"examples": reviews(2)}) + " " * 2**21
    assert api.post("/tasks/big/support", content=padded, headers={"Content-Type": "application/json"}).is_success
    refused = api.post("/tasks/big/support", content=b" " * (limits.BODY_BYTES + 1))
    assert (refused.status_code, "MiB" in refused.json()["detail"]) == (413, True)
    assert api.get("/metrics").status_code == 404


def test_metrics_and_logs_tell_what_happened_but_not_to_whom(deployed):
    api = deployed.api
    api.teach("jane.doe", [{"text": "zanzibar", "label": "marmalade"}, *reviews(2)])
    answer = api.post("/tasks/jane.doe/predict", json={"text": "zanzibar"})
    for path in ("/tasks/jane.doe/zanzibar", "/tasks/jane.doe/support?cursor=zanzibar!", "/tasks/jane.doe2"):
        assert api.get(path).is_client_error
    pages = [client.get("/metrics").text for client in deployed.direct]
    totals = Counter()
    for sample in (s for page in pages for family in text_string_to_metric_families(page) for s in family.samples):
        totals[sample.name] += sample.value
    names = (
        "request_seconds_count",
        "batch_size_count",
        "cache_lookups_total",
        "adaptation_seconds_count",
        "cache_bytes",
    )
    assert all(totals[f"memiml_{name}"] > 0 for name in names)
    assert "acme" not in "".join(pages)
    id = answer.headers["X-Request-ID"]
    wait_until(lambda: any(id in replica.log.read_text() for replica in deployed.replicas))
    (line,) = [line for n in range(2) for line in logged(deployed, f"replica{n}.log") if line.get("request_id") == id]
    assert (line["route"], line["status"], line["tenant"]) == ("POST /tasks/{id}/predict", 200, "acme")
    everything = "".join([*pages, *(path.read_text() for path in deployed.folder.glob("*.log"))])
    assert not re.search("jane|zanzibar|marmalade|hunter2", everything)


def test_a_logged_error_keeps_its_place_and_drops_its_message():
    try:
        raise KeyError("zanzibar")
    except KeyError as error:
        record = logging.makeLogRecord(
            {"msg": "Failed.\nzanzibar", "levelname": "ERROR", "exc_info": (KeyError, error, error.__traceback__)}
        )
    for as_json in (False, True):
        line = Formatter(as_json).format(record)
        assert ("KeyError" in line, "test_deployment.py" in line, "zanzibar" in line) == (True, True, False)


def test_nothing_acknowledged_is_lost_when_a_replica_and_every_node_are_killed(deployed):
    api, tasks = deployed.api, [f"kept{number}" for number in range(8)]
    revisions = [api.teach(task, reviews(4))["revision"] for task in tasks]
    deployed.replicas[0].kill()
    for node in deployed.cluster.nodes:
        node.kill()
    for node in deployed.cluster.nodes:
        node.start()
    wait_until(lambda: api.get("/ready").is_success and api.get("/tasks").is_success)
    assert [api.ok("POST", f"/tasks/{task}/predict", {"text": "a"})["revision"] for task in tasks] == revisions
    deployed.replicas[1].kill()
    down = api.get("/tasks/kept0")
    assert (down.status_code, down.headers["Retry-After"], "No replica" in down.json()["detail"]) == (503, "1", True)
    assert "kept" not in (deployed.folder / "nginx.log").read_text()
