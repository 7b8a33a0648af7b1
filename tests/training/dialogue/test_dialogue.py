"""The dialogue measures, probes and baselines, and the paper's own generator."""

import json
import random
import re
import tomllib
from pathlib import Path

import pytest
import torch

from memiml_core import load_bundle
from memiml_core.dialogue.model.language_model import Pass
from memiml_core.dialogue.prompt.lines import lines_of
from memiml_core.types.examples import Message
from memiml_training import dialogue
from memiml_training.dialogue.biographies import Biographer
from memiml_training.dialogue.conditions import CONDITIONS
from memiml_training.dialogue.measures import distinctness, overlap, parroting, words_of
from memiml_training.dialogue.probes import invents, score_probes, speakers
from memiml_training.dialogue.topics import TOPICS
from memiml_training.engine.recipe import SHIPPED_RECIPES
from support.servers import serving
from support.tiny_data import dialogues
from support.tiny_models import fit, train_command


def test_every_condition_is_scored_and_the_users_own_support_does_best(dialogue_bundle, backbones, data, tmp_path):
    options = ["--data", data, "--judge", backbones / "judge", "--work", tmp_path, "--device", "cpu", "--json"]
    options += [part for name in CONDITIONS for part in ("--benchmark", name)]
    result = train_command("evaluate", dialogue_bundle, *options)
    assert result.exit_code == 0, result.output
    table = json.loads(result.stdout)
    assert {"BLEU-4", "ROUGE-L", "CIDEr", "Dist-4", "C-score", "% verbatim"} <= table["own"].keys()
    assert table["own"]["BLEU-1"] > table["another-user"]["BLEU-1"]
    perplexity = {name: table[name]["perplexity"] for name in CONDITIONS}
    assert perplexity["own"] < min(perplexity[name] for name in ("another-user", "no-support", "no-inner-loop"))
    assert len(set(perplexity.values())) == len(CONDITIONS)  # Each switch does something.
    assert 0 <= table["judge"]["accuracy"] <= 100


def test_the_measures_on_cases_worked_by_hand():
    figures = overlap(["A b c d.", "e f"], ["a b x d .", "e f"])
    assert figures["BLEU-1"] == pytest.approx(100 * 6 / 7)
    assert figures["ROUGE-L"] == pytest.approx((0.8 + 1) / 2)
    assert distinctness(["a b a b"]) == {"Dist-1": 2 / 4, "Dist-2": 2 / 3, "Dist-3": 1, "Dist-4": 1}
    assert parroting(["I weld!", "I weld a lot."], [["i weld ."]] * 2) == 50


@pytest.mark.parametrize(
    ("reply", "is_invented"),
    [
        ("I am a teacher.", True),
        ("No, I don't. Do you?", True),
        ("Good question. I live in Paris!", True),
        ("I keep cats.", True),
        ("I keep bees.", False),
        ("Hmm, I would rather not say. What about you?", False),
        ("As an AI, I have no job.", False),
    ],
)
def test_what_counts_as_inventing(reply, is_invented):
    assert invents(reply, ["Oh no, that's annoying. I keep bees.", "I like cats."]) == is_invented


def test_a_responder_that_reads_the_key_scores_full_marks_and_a_liar_none():
    keys = iter([{probe.question: probe.said for probe in speaker.known} for speaker in speakers("test")])

    def honest(support, questions):
        key = next(keys)
        return [key.get(question, "I am not sure.") for question in questions]

    assert score_probes(honest, "test") == {"% answered": 100, "% invented": 0, "% hedged": 100}
    liar = score_probes(lambda support, questions: ["I juggle quinces."] * len(questions), "test")
    assert liar == {"% answered": 0, "% invented": 100, "% hedged": 0}


def test_the_probes_are_kept_out_of_training():
    material = tomllib.loads(Path(dialogue.__file__).with_name("biographies.toml").read_text())
    asks = [ask for topic in material["topics"].values() for ask in topic["asks"].split(" | ")]
    trained = {tuple(words_of(ask)) for ask in asks + [ask for topic in TOPICS for ask in topic.questions]}
    probes = [probe for speaker in speakers("test") for probe in speaker.known]
    assert len(probes) >= 100
    assert not [probe for probe in probes if tuple(words_of(probe.question)) in trained]


def test_an_invented_speakers_answers_are_in_their_lines():
    biographer = Biographer(["that is nice ."])
    for seed in range(50):
        support, questions = biographer.invent(random.Random(seed), facts=5, unknown=3, chatter=2)
        lines = {line.text for example in support for line in lines_of(example)}
        answers = [pair for question in questions for pair in question.answers.items()]
        assert len(answers) == 5
        assert all(line in lines and clause in line and "{" not in line for line, clause in answers)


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
    context, reply = ([Message(role=role, content="i have a dog .")] for role in ("user", "assistant"))
    transcript, value = model.prompt_builder.transcript((), context, reply), torch.randn(1, 16)
    (whole,) = model([Pass(transcript.ids, transcript.outputs, value[transcript.replies])])
    first, cache = transcript.outputs[0], model.new_cache(len(transcript.ids))
    steps = model(
        [Pass(transcript.ids[: first + 1], [first], value, 0, cache), Pass([-1, 5, 6, 7, 8] * 4 + [-4], [20])]
    )[:1]
    for position in transcript.outputs[1:]:
        steps += model([Pass([transcript.ids[position]], [0], value, position, cache)])
    torch.testing.assert_close(torch.cat([step.logits for step in steps]), whole.logits, atol=1e-4, rtol=0)
    (other,) = model([Pass(transcript.ids, transcript.outputs, -value[transcript.replies])])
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
