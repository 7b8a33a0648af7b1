import pandas as pd
import pytest

from memiml_app import client as client_module
from memiml_app.client import Client, Delta, ServiceError
from memiml_app.errors import BusyError, StoreError
from memiml_app.service.teaching import Teaching
from memiml_core import InvalidInputError
from support.servers import free_port
from support.tiny_data import dialogues, reviews


@pytest.fixture
def client(shared_api):
    with Client(str(shared_api.base_url), retries=2) as client:
        yield client


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(client_module.connection, "time", type("Clock", (), {"sleep": taken.append}))
    return taken


def test_every_call(client):
    ids = client.teach("shop", reviews(6)).ids
    assert client.classify("shop", [reviews(6)[0]["text"]], evidence=True)[0].evidence[0].id == ids[0]
    client.forget("shop", ids[0])
    client.relabel("shop", "negative", "bad")
    assert client.configure("shop", ttl_seconds=99).labels == {"bad": 3, "positive": 2}
    assert (client.report("shop").evaluated, sorted(e.id for e in client.examples("shop"))) == (5, sorted(ids[1:]))
    client.teach("sam", dialogues())
    *pieces, whole = client.stream("sam", "what do you do ?", n=2)
    assert all(isinstance(piece, Delta) for piece in pieces)
    assert "".join(piece.text for piece in pieces if piece.number == 1) == whole.replies[1]
    assert whole == client.reply("sam", [{"role": "user", "content": "what do you do ?"}], n=2)
    client.erase("shop")
    assert ([task.task for task in client.tasks()], client.find("shop")) == (["sam"], None)


def test_names_a_pile_and_the_calls_that_use_them(client):
    frame = pd.DataFrame(reviews(8))
    client.declare("guided", {"positive": "great", "negative": "awful"})
    assert client.add_unlabelled("guided", frame["text"].reindex(range(9))).unlabelled == 8
    (first,) = client.next("guided", 1)
    client.teach("guided", [{"text": first.text, "aspect": "lamp", "label": "positive"}])
    assert [e.aspect for e in client.examples("guided", label="positive", type="labelled")] == ["lamp"]
    assert client.classify("guided", [first.text], evidence=True, aspect="lamp")[0].evidence[0].aspect == "lamp"
    assert client.evaluate("guided", frame).evaluated == 8
    assert [task.unlabelled for task in client.tasks("GUIDE")] == [7]
    client.erase("guided")


def test_frames_go_in_and_come_out_in_as_many_requests_as_it_takes(client, monkeypatch):
    frame = pd.DataFrame(reviews(6)).assign(id=range(6), label=[True, False] * 3, price=2.5)
    assert client.teach("frames", frame).ids == list("012345")
    asked = frame[["text"]].reindex([5, 99, 0, 2])
    monkeypatch.setattr(client_module, "TEXTS_PER_REQUEST", 2)
    for predictions in (client.classify("frames", asked), client.predict("frames", asked["text"]).predictions):
        assert predictions.to_frame()["label"].dropna().to_dict() == {5: "false", 0: "true", 2: "true"}
    client.erase("frames")


def test_an_upload_is_read_for_the_task_that_it_joins(client, shared_api):
    client.configure("tags", kind="multilabel")
    content = "__label__billing I was charged twice.\n"
    assert shared_api.post("/tasks/tags/upload?name=.txt", content=content).json()["kind"] == "multilabel"
    client.erase("tags")


def test_a_refusal_is_not_retried_and_an_id_cannot_name_another_route(client, pauses):
    with pytest.raises(ServiceError, match="no task") as caught:
        list(client.stream("nobody", "hi"))
    assert (caught.value.status, pauses) == (404, [])
    with pytest.raises(InvalidInputError):
        client.erase("sam/support/a")


def test_retries_wait_as_told_and_then_give_up(client, pauses, monkeypatch):
    async def busy(*_, **__):
        raise BusyError("Busy.")

    monkeypatch.setattr(Teaching, "teach", busy)
    with pytest.raises(ServiceError, match="Busy"):
        client.teach("shop", reviews(2))
    assert [1 <= pause <= 1.25 for pause in pauses] == [True, True]
    with pytest.raises(ServiceError, match="Is `memiml serve` running") as caught:
        Client(f"http://me:hunter2@127.0.0.1:{free_port()}").task("a")
    assert "hunter2" not in str(caught.value)


def test_an_erasure_whose_answer_was_lost_counts_as_done(client, pauses, monkeypatch):
    client.teach("gone", reviews(2))
    erase = Teaching.erase

    async def erases_then_fails(*arguments):
        await erase(*arguments)
        raise StoreError("Lost.")

    monkeypatch.setattr(Teaching, "erase", erases_then_fails)
    client.erase("gone")
    assert (client.find("gone"), len(pauses)) == (None, 1)


def test_a_socks_proxy_in_the_environment_is_no_crash(monkeypatch):
    """Making a client sends nothing."""
    monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{free_port()}")
    Client("http://memiml.invalid").close()
    monkeypatch.setenv("ALL_PROXY", "socks4://me:hunter2@127.0.0.1:1")
    with pytest.raises(InvalidInputError, match="socks5://") as caught:
        Client("http://memiml.invalid")
    assert "hunter2" not in str(caught.value)
