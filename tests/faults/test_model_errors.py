from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from memiml_core.method.keys import KeyNetwork
from support.servers import Client
from support.tiny_data import reviews


@pytest.mark.parametrize("error", [torch.OutOfMemoryError, MemoryError, ValueError])
def test_a_model_error_fails_only_its_own_request(shared_api, monkeypatch, error):
    shared_api.teach("shop", reviews(4))
    states = KeyNetwork.states

    def failing_on_long_texts(self, inputs):
        if max(map(len, inputs)) > 30:
            raise error("the private words")
        return states(self, inputs)

    def ask(text):
        with Client(shared_api.base_url.port) as api:
            return api.post("/tasks/shop/predict", json={"text": text})

    monkeypatch.setattr(KeyNetwork, "states", failing_on_long_texts)
    texts = ["lamp " * 40 if number == 7 else "the lamp" for number in range(16)]
    with ThreadPoolExecutor(16) as pool:
        responses = list(pool.map(ask, texts))
    assert [response.status_code for response in responses] == [500 if number == 7 else 200 for number in range(16)]
    assert "private" not in responses[7].text
    assert (
        shared_api.post("/tasks/shop/support", json={"examples": [{"text": texts[7], "label": "a"}]}).status_code == 500
    )
    assert shared_api.ok("GET", "/tasks/shop")["total"] == 4
