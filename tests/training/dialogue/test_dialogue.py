"""The voice model's episodes and stages."""

import copy
import itertools
import random
import re

import pytest
import torch

from memiml_core import load_bundle
from memiml_core.dialogue.decoding.conditioned import ConditionedModel
from memiml_core.dialogue.prompt.exchanges import Exchange
from memiml_core.dialogue.prompt.privacy import Detail
from memiml_core.dialogue.voice import VoiceLearner
from memiml_core.runtime.bundle import Bundle
from memiml_core.types.examples import Dialogue
from memiml_core.types.steps import run
from memiml_training.datasets.dialogues.judged import read_judged
from memiml_training.datasets.dialogues.speakers import Speaker
from memiml_training.datasets.dialogues.written import read_written, unmarked
from memiml_training.dialogue import trainer
from memiml_training.dialogue.activations import Activations, token_losses
from memiml_training.dialogue.disguises import Disguises
from memiml_training.dialogue.episodes import Curriculum, Episode, Excerpt, Memories, episode_of, episodes_of
from memiml_training.dialogue.marks import Marked
from memiml_training.dialogue.stages import preferences
from memiml_training.dialogue.stages.ownership import fit_ownership
from memiml_training.engine.recipe import SpeakerSchedule
from memiml_training.engine.stages import Run
from support import tiny_data, tiny_models
from support.tiny_data import dialogue


@pytest.fixture
def memories(plain_generator):
    return Memories(VoiceLearner(plain_generator, "test"))


@pytest.fixture
def one_reply(data):
    speaker = read_written(data / "voices")[0]
    return Episode(speaker, [Excerpt(speaker.new[0].messages)])


def test_training_sees_the_prompt_and_the_probabilities_that_serving_does(memories, one_reply, tmp_path):
    learner, (*context, reply) = memories.learner, one_reply.excerpts[0].messages
    with torch.no_grad():
        prepared = run(learner.prepare(learner.adapt(one_reply.speaker.past), context))
        (served,) = run(learner.score(prepared.model, [reply.content]))
    assert memories.lay_out(one_reply).inputs.ids[: len(prepared.model.prompt)] == prepared.model.prompt
    (task,) = Activations(Run(tmp_path, 0, learner.device, "fp32"), memories).of([one_reply])
    assert (-token_losses(learner, task)).tolist() == pytest.approx(served.log_probabilities, abs=0.02)


def test_the_outer_gradient_reaches_omega_the_keys_and_the_step_sizes(memories, one_reply, tmp_path):
    network = memories.learner.network
    (task,) = Activations(Run(tmp_path, 0, memories.learner.device, "fp32"), memories).of([one_reply])
    weights = [network.omega.weight, network.theta.reader.projection.weight, network.theta.head.step_sizes[0].weight]
    network.requires_grad_()
    gradients = torch.autograd.grad(token_losses(memories.learner, task, second_order=True).sum(), weights)
    assert all(gradient.abs().max() > 0 for gradient in gradients)


def test_a_reply_with_a_number_from_nowhere_is_not_trained_on(memories):
    new = [Dialogue(**dialogue("order 77 ?", "77 is late")), Dialogue(**dialogue("my order ?", "88 is late"))]
    (episode,) = episodes_of(Speaker("desk", [], new), 200)
    assert memories.lay_out(episode).is_grounded == [True, False]


def test_graded_replies_in_one_pass_score_as_each_does_alone(memories, data, tmp_path):
    learner, (speaker, (case,)) = memories.learner, read_judged(data / "voices/judged.jsonl")[0]
    cases = [case, case.model_copy(update={"conversation": 0})]
    episode = episode_of(speaker, [2, 0])
    together = preferences.score(Run(tmp_path, 0, learner.device, "fp32"), learner.network, memories, speaker, cases)
    for excerpt, scored in zip(episode.excerpts, together, strict=True):
        prompt = memories.preamble(episode)[0] + learner.builder.conversation(excerpt.context)
        alone = run(learner.score(ConditionedModel(learner.engine, prompt), list(case.replies)))
        assert scored.log_probabilities.tolist() == pytest.approx([sum(r.log_probabilities) for r in alone], abs=1e-3)
        assert scored.merits.tolist() == pytest.approx(learner.merits(alone), abs=1e-3)
    assert together[0].merits[0] > together[0].merits[1]


def test_a_recipe_takes_a_bundles_key_network_and_tagger(backbones, data, dialogue_bundle, tmp_path):
    model = tiny_models.dialogue_recipe(backbones, data).partition("[keys]")[0]
    stages = "[language_model]\nsteps = 0\nrate = 1\n[meta]\nsteps = 0\nrate = 1"
    made = Bundle.open(tiny_models.fit(f'seed = 5\nkeys = "{dialogue_bundle}"\n{model}{stages}', data, tmp_path))
    given = Bundle.open(dialogue_bundle)
    same = {name for name, weight in given.weights("theta").items() if weight.equal(made.weights("theta")[name])}
    assert made.manifest.sha256["keys"] == given.manifest.sha256["keys"]
    assert same == {name for name in given.weights("theta") if name.startswith("tagger.")}


def test_practice_trains_the_language_model_on_the_keys_that_ship(
    backbones, data, dialogue_bundle, tmp_path, monkeypatch
):
    model, voices = tiny_models.dialogue_recipe(backbones, data).partition("[keys]")[0], data / "voices"
    skipped = "".join(f"[{stage}]\nsteps = 0\nrate = 1\n" for stage in ("keys", "language_model", "meta"))
    schedule = f'steps = 4\nrate = 0.05\nsources = [{{ format = "written", path = "{voices}" }}]\n'
    stages = f'[ownership]\n{schedule}[practice]\n{schedule}path = "{voices / "judged.jsonl"}"'
    practised_on = []

    def fit_preferences(training, stage, memories, *settings):
        practised_on.append(run(memories.learner.keys_of(["where are you from ?"]))[0])
        preferences.fit_preferences(training, stage, memories, *settings)

    monkeypatch.setattr(trainer, "fit_preferences", fit_preferences)
    made = tiny_models.fit(f'start = "{dialogue_bundle}"\n{model}{skipped}{stages}', data, tmp_path)
    before, after = (run(load_bundle(b).keys_of(["where are you from ?"]))[0] for b in (dialogue_bundle, made))
    assert (practised_on[0] - after).norm() < 0.5 * (before - after).norm()
    old, new = (Bundle.open(bundle).weights("theta") for bundle in (dialogue_bundle, made))
    assert {name.split(".")[0] for name in old if not old[name].equal(new[name])} == {"tagger", "model", "critic"}


def test_a_disguised_exchange_keeps_its_marks_on_the_partners_words():
    texts, details = zip(
        unmarked("is {name:Bruno} ready? order {number:F-2088}"),
        unmarked("Yes, {name:Bruno} is with Marisol. See vets.example/after-care or {contact:vets.example/p/x9k2}"),
        strict=True,
    )
    marked = Marked(Exchange(*texts), details)
    others = [Marked(Exchange("", name), ((), [Detail(0, len(name), 0)])) for name in ("Ann", "Kofi", "Wei")]
    disguises, rng, lines = Disguises([marked, *others]), random.Random(0), set()
    for varied in (disguises.of(rng, marked) for _ in range(50)):
        pairs = zip(varied.exchange, varied.details, strict=True)
        (pet, order), (same_pet, link) = ([text[start:end] for start, end, _ in found] for text, found in pairs)
        assert pet == same_pet
        assert re.fullmatch(r"\w+ f-\d{4} vets.example/p/x\dk\d", f"{pet} {order} {link}", re.IGNORECASE)
        lines.add(varied.exchange.text)
    assert len(lines) > 40
    assert any("marisol" not in line.lower() for line in lines)


def test_the_look_of_a_disguised_contact_does_not_tell_whose_it_is():
    text, details = unmarked("We text {contact:07700 900123} from 0131 555 0177, and mail {contact:jo@a.example}")
    marked = [Marked(Exchange("", text), ((), details)), Marked(Exchange("", "Try desk@b.example"), ((), ()))]
    disguises, rng, starts = Disguises(marked), random.Random(0), set()
    for varied in (disguises.of(rng, marked[0]) for _ in range(100)):
        theirs, ours, address = re.search(r"text (.*) from (.*), and mail (.*)", varied.exchange.text).groups()
        assert [varied.exchange.text[start:end] for start, end, _ in varied.details[1]] == [theirs, address]
        starts.add((theirs[:4], ours[:4], address[:2]))
    assert starts == set(itertools.product(["0770", "0131"], ["0770", "0131"], ["jo", "de"]))


def test_the_ownership_stage_tells_whose_a_name_is_and_holds_the_keys(plain_generator, tmp_path):
    def voice(number):
        one, other = random.Random(number).sample(tiny_data.TOWNS, 2)
        return f"== {number}\n-\nA: my dog\nB: great , {{name:{one}}} !\n?\nA: my cat\nB: i am from {other} .\n"

    (tmp_path / "voices.txt").write_text("".join(map(voice, range(30))))
    source = {"format": "written", "path": str(tmp_path)}
    schedule = SpeakerSchedule(steps=60, batch=1, rate=1e-2, sources=[source, source | {"weight": 0}])
    training, keys = Run(tmp_path, 0, torch.device("cpu"), "fp32"), plain_generator.keys
    before, tagger = copy.deepcopy(keys), plain_generator.theta.tagger.requires_grad_()
    for name, weight in keys.named_parameters():
        weight.requires_grad_(name.endswith((".down", ".up")))
    fit_ownership(training, keys, before, tagger, Curriculum(schedule.sources, tmp_path, 0), schedule)
    first, *_, last = training.history["ownership"]
    assert min(first["% of private words found"], first["% of found words private"]) < 90
    assert min(figure for name, figure in last.items() if name.startswith("%")) > 95
