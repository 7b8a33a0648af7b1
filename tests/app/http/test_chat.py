"""Streaming, and OpenAI's format through the official client."""

import json

import httpx
import openai
import pytest

from memiml_core.dialogue.learner import DialogueLearner
from support.servers import wait_until
from support.tiny_data import dialogues, reviews

ASKED = [{"role": "user", "content": "what do you do ?"}]


@pytest.fixture(scope="module")
def api(shared_api):
    shared_api.teach("sam", dialogues())
    shared_api.teach("shop", reviews(2))
    return shared_api


@pytest.fixture(scope="module")
def client(api):
    with openai.OpenAI(base_url=str(api.base_url.join("/v1")), api_key="none", max_retries=0) as client:
        yield client


def test_a_stream_gives_the_reply_in_pieces_then_the_whole_answer(api):
    whole = api.ok("POST", "/tasks/sam/predict", {"messages": ASKED})
    response = api.post("/tasks/sam/predict", json={"messages": ASKED, "stream": True})
    assert response.headers["Content-Type"].startswith("text/event-stream")
    *pieces, last, done = [event.removeprefix("data: ") for event in response.text.split("\n\n") if event]
    assert len(pieces) > 1
    assert "".join(json.loads(piece)["delta"] for piece in pieces) == whole["predictions"][0]["reply"]
    assert (json.loads(last), done) == (whole, "[DONE]")


def test_a_client_that_leaves_a_stream_frees_its_places(api, monkeypatch):
    def endless(self, state, query, options, notes, on_text):
        on_text(0, "word")
        while True:
            yield None

    monkeypatch.setattr(DialogueLearner, "complete", endless)
    with api.stream("POST", "/tasks/sam/predict", json={"text": "a", "stream": True}) as response:
        lines = response.iter_lines()
        assert "word" in next(lines)
        assert api.service.scheduler.load > 0
    wait_until(lambda: api.service.scheduler.load == 0, seconds=30)


@pytest.mark.parametrize(
    ("path", "body"),
    [("/tasks/sam/predict", {"text": "a"}), ("/v1/chat/completions", {"model": "sam", "messages": ASKED})],
)
def test_a_client_that_stops_waiting_for_a_whole_reply_frees_its_places(api, monkeypatch, path, body):
    started = []

    def endless(*_):
        started.append(True)
        while True:
            yield None

    monkeypatch.setattr(DialogueLearner, "complete", endless)
    with pytest.raises(httpx.ReadTimeout):
        api.post(path, json=body, timeout=0.5)
    wait_until(lambda: started and api.service.scheduler.load == 0, seconds=30)


def test_a_completion_is_the_same_reply_streamed_or_not(api, client):
    expected = api.predict("sam", messages=ASKED, n=2)[0]["replies"]
    completion = client.chat.completions.create(model="sam", messages=ASKED, n=2, user="x", presence_penalty=0.1)
    assert [choice.message.content for choice in completion.choices] == expected
    assert completion.choices[0].finish_reason == "stop"
    with client.chat.completions.stream(
        model="sam", messages=ASKED, n=2, stream_options={"include_usage": True}
    ) as stream:
        streamed = stream.get_final_completion()
    assert [(choice.message.role, choice.message.content) for choice in streamed.choices] == [
        ("assistant", e) for e in expected
    ]
    assert streamed.usage == completion.usage


def test_system_messages_parts_and_limits_are_understood(api, client):
    before = api.ok("GET", "/tasks/sam")
    parts = [{"role": "user", "content": [{"type": "text", "text": ASKED[0]["content"]}]}]
    plain, noted = (
        client.chat.completions.create(model="sam", messages=messages, max_completion_tokens=2)
        for messages in (
            parts,
            [{"role": "system", "content": "i live in oslo , and the kettle from lima is superb and lovely ."}, *ASKED],
        )
    )
    assert (plain.choices[0].finish_reason, plain.usage.completion_tokens) == ("length", 2)
    assert noted.usage.prompt_tokens > plain.usage.prompt_tokens
    assert api.ok("GET", "/tasks/sam") == before


def test_models_are_the_dialogue_tasks(client):
    assert [model.id for model in client.models.list()] == ["sam"]
    assert client.models.retrieve("sam").id == "sam"


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"model": "nobody"}, openai.NotFoundError, "no task"),
        ({"model": "shop"}, openai.BadRequestError, "classification"),
        ({"temperature": 9}, openai.BadRequestError, "temperature"),
        ({"messages": [{"role": "system", "content": "a"}]}, openai.BadRequestError, "`user`"),
    ],
)
@pytest.mark.parametrize("stream", [False, True])
def test_errors_come_in_openais_envelope(client, changes, error, message, stream):
    with pytest.raises(error) as caught:
        client.chat.completions.create(**{"model": "sam", "messages": ASKED, "stream": stream} | changes)
    assert message in caught.value.body["message"]
    assert caught.value.type == "invalid_request_error"
