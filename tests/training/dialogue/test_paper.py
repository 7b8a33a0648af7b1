"""The paper's own generator."""

import re

import pytest
import torch

from memiml_core import load_bundle
from memiml_core.dialogue.model.language_model import Pass
from memiml_core.dialogue.prompt.layout import Transcript
from memiml_core.types.examples import Message
from memiml_training.engine.recipe import SHIPPED_RECIPES
from support.servers import serving
from support.tiny_data import dialogues
from support.tiny_models import fit


@pytest.fixture(scope="module")
def papers_generator(backbones, data, tmp_path_factory):
    recipe = (SHIPPED_RECIPES / "paper-dialogue.toml").read_text()
    recipe = recipe.replace("google/flan-t5-small", str(backbones / "t5")).replace(
        "intfloat/e5-small-v2", str(backbones / "encoder")
    )
    recipe = (
        re.sub(r"(?m)^steps = \d+", "steps = 2", recipe).replace("= 1024", "= 16").replace("batch = 16", "batch = 2")
    )
    recipe = recipe.replace("[language_model]\nsteps = 2\nrate = 1.5e-3", "[language_model]\nsteps = 100\nrate = 2e-2")
    return fit(recipe, data, tmp_path_factory.mktemp("paper-dialogue"))


def test_the_encoder_decoder_steps_through_its_cache_as_it_reads_a_whole_reply(papers_generator):
    model = load_bundle(papers_generator, "cpu").network.theta.model
    transcript = Transcript.starting_with(model.prompt_builder.prompt((), [Message(role="user", content="pets ?")], ()))
    transcript.add_reply(model.tokenizer.tokens("i have a dog ."), model.tokenizer.end_of_turn, 0)
    (whole,) = model([Pass(transcript.ids, transcript.outputs, value := torch.randn(1, 16))])
    first, cache = transcript.outputs[0], model.new_cache(len(transcript.ids))
    steps = model(
        [Pass(transcript.ids[: first + 1], [first], value, 0, cache), Pass([-1, 5, 6, 7, 8] * 4 + [-4], [20])]
    )[:1]
    for position in transcript.outputs[1:]:
        steps += model([Pass([transcript.ids[position]], [0], value, position, cache)])
    torch.testing.assert_close(torch.cat([step.logits for step in steps]), whole.logits, atol=1e-4, rtol=0)
    (other,) = model([Pass(transcript.ids, transcript.outputs, -value)])
    assert not torch.allclose(other.logits, whole.logits, atol=1e-4)


def test_the_papers_generator_serves_through_the_same_routes(papers_generator, classifier_bundle, tmp_path):
    with serving(bundle=(str(papers_generator), str(classifier_bundle)), data_dir=tmp_path) as api:
        api.teach("sam", dialogues())
        alone = api.predict("sam", text="where do you live ?")
        api.teach("kim", dialogues("baker", "cat", "oslo"))
        assert alone == api.predict("sam", text="where do you live ?", beams=5)
        assert alone[0]["reply"].startswith("i ")
        chat = {"model": "kim", "messages": [{"role": "user", "content": "hello"}], "temperature": 1, "stream": True}
        assert api.post("/v1/chat/completions", json=chat).text.endswith("data: [DONE]\n\n")
