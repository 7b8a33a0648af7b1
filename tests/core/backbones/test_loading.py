"""Packed forms against transformers' own plain ones."""

import pytest
import torch
from transformers import AutoModel, AutoModelForCausalLM

from memiml_core import BackboneError
from memiml_core.backbones.loading import Tokenizer, load_language_model
from memiml_core.backbones.packing import Span, packed
from memiml_core.method.keys import KeyNetwork
from memiml_core.types.config import BackboneConfig, KeyConfig

TEXTS = ["the lamp", "the kettle is great and lovely", "my dog", "oslo " * 70]


def key_network(backbones):
    return KeyNetwork(KeyConfig(backbone=BackboneConfig(name=str(backbones / "encoder"))))


def test_packed_texts_get_the_states_that_each_gets_alone(backbones):
    network, plain = key_network(backbones), AutoModel.from_pretrained(backbones / "encoder")
    inputs = [network.windows(text)[0] for text in TEXTS]
    for ids, states in zip(inputs, network.states(inputs), strict=True):
        torch.testing.assert_close(states, plain(torch.tensor([ids])).last_hidden_state[0], atol=1e-5, rtol=0)


@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 1e-4), (True, 0.15)])
def test_packed_causal_attention_matches_the_plain_model(backbones, bfloat16, tolerance):
    model = load_language_model(BackboneConfig(name=str(backbones / "lm")))
    plain = AutoModelForCausalLM.from_pretrained(backbones / "lm")
    sequences = [torch.arange(1, 81), torch.arange(100, 109), torch.arange(200, 209)]
    spans = [Span(len(ids)) for ids in sequences]
    with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
        output = model(torch.cat(sequences)[None], use_cache=False, **packed(spans, "cpu"))
    expected = torch.cat([plain(ids[None]).logits[0] for ids in sequences])
    torch.testing.assert_close(output.logits[0].float(), expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize(("folder", "text"), [("encoder", "[SEP] [CLS] [MASK]"), ("lm", "<|end|>")])
def test_text_that_looks_like_a_special_token_stays_text(backbones, folder, text):
    tokenizer = Tokenizer(BackboneConfig(name=str(backbones / folder)))
    assert not set(tokenizer.encode(text)) & set(tokenizer.pretrained.all_special_ids)


def test_a_backbone_that_cannot_be_loaded_is_named(tmp_path):
    with pytest.raises(BackboneError, match=f"{tmp_path}.*network connection"):
        Tokenizer(BackboneConfig(name=str(tmp_path)))
