"""Label names, descriptions, the unlabelled pile and aspects, on tiny models."""

import random
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize

from memiml_core import TaskConflictError, load_bundle
from memiml_core.classification.fitting.ridge import fit_ridge
from memiml_core.classification.fitting.terms import term_entries, term_logits
from memiml_core.classification.guidance.calibration import raised
from memiml_core.classification.guidance.names import name_in_words
from memiml_core.classification.guidance.pile import Pile
from memiml_core.classification.texts.clauses import clauses_of, opinions_in
from memiml_core.classification.texts.emoji_names import with_emoji_named
from memiml_core.types.steps import run
from memiml_core.types.support_sets import support_set
from support.tiny_data import TOPICS, reviews

TEXTS = [example["text"] for example in reviews(20, seed=9)]
PILE = [{"unlabelled": example["text"]} for example in reviews(60, seed=5)]


@pytest.fixture(scope="module", params=["classifier_bundle", "dmin_bundle"])
def model(request):
    return load_bundle(request.getfixturevalue(request.param), "cpu")


def scores(model, examples, **options):
    return [list(p.scores.values()) for p in model.predict(model.adapt(examples), TEXTS, **options)]


def declared(*labels):
    return [{"label": label, "description": ""} for label in labels]


@pytest.mark.parametrize("name", ["q", "1", "LABEL_0", "class 2", "Group B", "c3", "-1", "4.5", "?"])
def test_some_names_mean_nothing(name):
    assert name_in_words(name) == ""


def test_other_names_become_words():
    names = {
        "card_arrival": "card arrival",
        "BookFlight": "book flight",
        "好": "好",
        "class": "class",
        "👍": "(thumbs up)",
    }
    assert {name: name_in_words(name) for name in names} == names


def test_a_name_that_means_nothing_changes_nothing_and_a_real_one_counts(model):
    plain = scores(model, reviews(4, labels=("1", "2")) + PILE)
    assert plain == scores(model, reviews(4, labels=("LABEL_0", "q")) + PILE + declared("q"))
    assert plain != scores(model, reviews(4, labels=("great", "poor")) + PILE)


def test_declared_labels_are_enough(model):
    examples = [{"label": "1", "description": "great and lovely"}, {"label": "2", "description": "awful and broken"}]
    predictions = model.predict(model.adapt(examples), TEXTS, evidence=True)
    assert sum(p.label == "12"[row % 2] for row, p in enumerate(predictions)) >= 15
    assert {e.text for e in predictions[0].evidence} == {"great and lovely", "awful and broken"}


def test_labels_with_nothing_to_go_by_score_alike(model):
    assert scores(model, declared("a", "b") + PILE) == [pytest.approx([0.5, 0.5], abs=1e-3)] * len(TEXTS)


def test_a_pile_moves_the_scores_in_any_order_and_takes_no_slot(model):
    examples = reviews(4) + PILE
    assert scores(model, reviews(4)) != scores(model, examples) == scores(model, random.Random(0).sample(examples, 64))
    assert len(model.adapt(examples).memory.slots) == 4


@given(st.lists(st.integers(0, 3), min_size=2, max_size=6), st.integers(0, 12), st.booleans())
def test_any_mix_of_evidence_gives_probabilities(classifier, counts, unlabelled, multilabel):
    rows = [(f"{TOPICS[n]} {k}", TOPICS[n]) for n, count in enumerate(counts) for k in range(count)]
    examples = [{"text": text} | ({"labels": [x]} if multilabel else {"label": x}) for text, x in rows]
    for row in scores(classifier, examples + declared(*TOPICS[: len(counts)]) + PILE[:unlabelled]):
        assert len(row) == len(counts)
        assert all(0 <= score <= 1 + 1e-6 for score in row)


def test_a_pile_alone_cannot_predict_but_has_texts_to_label(classifier):
    examples = support_set(PILE)
    state = classifier.adapt(examples)
    with pytest.raises(TaskConflictError, match="at least two labels"):
        classifier.predict(state, TEXTS)
    chosen = run(classifier.worth_labelling(state, examples, run(classifier.encode_all(examples)), 4))
    assert [guess for _, guess in chosen] == [None] * 4
    assert {row % 2 for row, _ in chosen} == {0, 1}


def test_texts_to_label_are_unlabelled_and_unlike_each_other(model):
    copies = [{"id": str(n), "unlabelled": "rain and snow in oslo"} for n in range(20)]
    examples = support_set(reviews(4) + copies + PILE)
    state, features = model.adapt(examples), run(model.encode_all(examples))
    chosen = run(model.worth_labelling(state, examples, features, 5))
    texts = [examples[row].unlabelled for row, _ in chosen]
    assert len(set(texts)) == 5
    assert [guess.label for _, guess in chosen] == [p.label for p in model.predict(state, texts)]
    assert len(run(model.worth_labelling(state, examples, features, 500))) == 80


def test_one_text_is_answered_as_taught_under_each_aspect(model):
    text, taught = "the lamp is great , but the chair is awful", {"lamp": "1", "chair": "2"}
    state = model.adapt(
        reviews(4, labels=("1", "2")) + [{"text": text, "aspect": a, "label": x} for a, x in taught.items()]
    )
    assert {aspect: model.predict(state, [text], aspect=aspect)[0].label for aspect in taught} == taught


def test_a_bundle_of_format_1_takes_declared_labels_and_ignores_a_pile(monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[1] / "runtime/bundles_of_0_2")
    old = load_bundle(Path("classifier"), "cpu", "fp32")
    assert scores(old, reviews(6) + PILE + declared("positive")) == scores(old, reviews(6))
    assert old.predict(old.adapt(declared("dog", "oslo")), ["oslo"])[0].label == "oslo"


@pytest.mark.parametrize("power", [0.4, 1.0, 2.5])
def test_calibration_changes_no_answer(power):
    probabilities = torch.tensor([[0.2, 0.5, 0.0, 0.3]])
    found = raised(probabilities, torch.tensor(power))
    assert torch.equal(found.argsort(), probabilities.argsort())
    torch.testing.assert_close(found, normalize(probabilities**power, p=1))


@pytest.mark.parametrize("strangers", [0, 100, 400])
def test_texts_on_another_subject_count_for_little_however_many_they_are(strangers):
    torch.manual_seed(0)
    subject, other = 0.6 * torch.randn(2, 32)
    texts = normalize(torch.cat([subject + torch.randn(104, 32) / 2, other + torch.randn(strangers, 32) / 2]))
    pile = run(Pile.of(texts[4:], texts[4:], texts[:4], texts[:0]))
    assert pile.on_subject[:100].mean() > 0.9
    assert pile.on_subject[100:].sum() <= 0.03 * strangers


def test_clauses_and_emoji():
    assert clauses_of("Cheap, but the waiter was rude.", 8) == ["Cheap,", "but the waiter was rude."]
    assert clauses_of("charged twice and the app crashes", 8) == ["charged twice", "and the app crashes"]
    assert clauses_of("很便宜，但是服务很差", 8) == ["很便宜，", "但是服务很差"]


def test_a_lone_word_that_punctuation_sets_off_is_an_opinion_but_no_topic():
    assert opinions_in("Pricey, and the staff were lovely") == ["Pricey,", "and the staff were lovely"]
    assert opinions_in("Great screen. Heavy") == ["Great screen.", "Heavy"]
    assert opinions_in("Fish and chips were cold. Service: slow") == ["Fish and chips were cold.", "Service: slow"]
    assert clauses_of("Hi, my card is lost. Thanks", 8) == ["Hi, my card is lost. Thanks"]
    assert with_emoji_named("late 😡😡 👍🏽").split() == ["late", "(enraged", "face)", "(thumbs", "up)"]


@given(st.text(st.sampled_from("ab ,.\n"), min_size=1).filter(str.strip), st.integers(1, 5))
def test_clauses_keep_every_letter(text, most):
    clauses = clauses_of(text, most)
    assert 1 <= len(clauses) <= most
    assert "".join("".join(clauses).split()) == "".join(text.split())


def test_the_regression_is_ridge_on_points_and_terms():
    torch.manual_seed(0)
    points, targets, noise = torch.randn(20, 6), torch.randn(20, 3), torch.rand(20) + 0.1
    ridge = run(fit_ridge(points, TEXTS, targets, noise, torch.tensor(4.0)))
    rows, terms, values = term_entries(TEXTS, points.device)
    table = torch.zeros(20, len(ridge.terms)).index_put((rows, torch.searchsorted(ridge.terms, terms)), values)
    inputs = torch.cat([points, 2 * table], dim=1)

    def predicted(kept):
        weighted = inputs[kept].T / noise[kept]
        return inputs @ torch.linalg.solve(
            weighted @ inputs[kept] + torch.eye(inputs.shape[1]), weighted @ targets[kept]
        )

    found = points @ ridge.rows.T + term_logits(ridge._asdict(), TEXTS)
    torch.testing.assert_close(found, predicted(slice(None)), atol=1e-3, rtol=0)
    torch.testing.assert_close(ridge.left_out[0], predicted(slice(1, None))[0], atol=1e-3, rtol=0)
