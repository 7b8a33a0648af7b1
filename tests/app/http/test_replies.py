"""Search, candidates and confidence through each interface, and what a dialogue task keeps between writes."""

import json

import pytest
from typer.testing import CliRunner

from memiml_app.cli.main import app
from memiml_app.client import Client
from memiml_core.dialogue.model.network import VoiceNetwork
from support.servers import serving
from support.tiny_data import dialogue, dialogues, reviews

QUESTION = "what do you do ?"


@pytest.fixture(scope="module")
def url(shared_api):
    shared_api.teach("sam", dialogues())
    return str(shared_api.base_url)


def test_search_gives_the_nearest_lines_with_their_cues_through_every_interface(shared_api, url, generator):
    found = shared_api.ok("POST", "/tasks/sam/search", {"text": QUESTION, "limit": 2})["evidence"]
    assert (found[0]["cue"], found[0]["text"]) == (QUESTION, "i work as a welder .")
    assert found[0]["distance"] < found[1]["distance"]
    with Client(url) as client:
        assert [each.model_dump() for each in client.search("sam", QUESTION, 2)] == found
    printed = CliRunner().invoke(app, ["tasks", "search", "sam", QUESTION, "--limit", "2", "--url", url, "--json"])
    assert json.loads(printed.stdout)["evidence"] == found
    assert [e.text for e in generator.search(generator.adapt(dialogues()), QUESTION, 2)] == [e["text"] for e in found]


def test_the_client_ranks_candidates(url):
    with Client(url) as client:
        prediction = client.reply("sam", QUESTION, candidates=["in snow", "i work as a welder ."])
    assert (prediction.reply, prediction.abstain) == ("i work as a welder .", False)
    assert prediction.candidates[0].log_probability < prediction.candidates[1].log_probability < 0


@pytest.mark.usefixtures("url")
@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("sam/predict", {"texts": ["a", "b"], "candidates": ["c"]}, 422),
        ("sam/predict", {"text": "a", "candidates": ["c"] * 65}, 413),
        ("sam/predict", {"text": "a", "candidates": [" "]}, 422),
        ("sam/search", {"text": "a", "limit": 0}, 422),
        ("nobody/search", {"text": "a"}, 404),
        ("shop/search", {"text": "a"}, 409),
        ("shop/predict", {"text": "a", "candidates": ["c"]}, 409),
    ],
)
def test_what_is_refused(shared_api, path, body, status):
    shared_api.teach("shop", reviews(4))
    assert shared_api.post(f"/tasks/{path}", json=body).status_code == status


def test_a_predict_only_key_cannot_search(bundles, tmp_path):
    with serving(bundle=bundles, data_dir=tmp_path, predict_keys="team:secret") as api:
        answer = api.post("/tasks/sam/search", json={"text": "a"}, headers={"Authorization": "Bearer secret"})
        assert answer.status_code == 403


def test_the_language_model_reads_each_dialogue_once(api, monkeypatch):
    api.teach("sam", dialogues())
    read, observe = [], VoiceNetwork.observe
    monkeypatch.setattr(VoiceNetwork, "observe", lambda self, window: read.append(window) or observe(self, window))
    api.teach("sam", [dialogue("hello", "that is great !")])
    assert len(read) == 1


def test_someone_who_only_classifies_loads_no_language_model(classifier_bundle, tmp_path, caplog):
    with caplog.at_level("INFO", "memiml"), serving(bundle=(str(classifier_bundle),), data_dir=tmp_path) as api:
        api.teach("shop", reviews(4))
    assert "Loading the model 'tiny-classifier'" in caplog.text
    assert "'dialogue'" not in caplog.text
