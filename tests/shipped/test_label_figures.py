"""Floors under the classifiers' headline figures, on small fixed samples."""

from functools import cache
from statistics import fmean

import pytest

from memiml_core import load_bundle
from memiml_core.types.steps import run
from memiml_core.types.support_sets import support_set
from support.label_samples import ABROAD, ASPECTS, HOUSING, REVIEWS, TONES


@pytest.fixture(scope="module")
def models():
    return cache(lambda name="classifier": load_bundle(name, "cpu"))


def taught(by_label, rows):
    return [{"text": text, "label": label} for label, texts in by_label.items() for text in texts[rows]]


def declared(labels):
    return [{"label": label, "description": ""} for label in labels]


def pile(by_label, rows=slice(None)):
    return [{"unlabelled": text} for texts in by_label.values() for text in texts[rows]]


def unnamed(by_label):
    return {f"LABEL_{number}": texts for number, texts in enumerate(by_label.values())}


def recalls(model, examples, by_label, rows=slice(None)):
    state = model.adapt(examples)
    return [fmean(p.label == label for p in model.predict(state, texts[rows])) for label, texts in by_label.items()]


@pytest.mark.parametrize(("name", "floor"), [("classifier", 0.85), ("dmin", 0.85), ("multilingual", 0.8)])
def test_names_and_a_pile_are_enough(models, name, floor):
    assert fmean(recalls(models(name), declared(HOUSING) + pile(HOUSING), HOUSING)) >= floor


def test_names_and_a_pile_lift_one_example_a_label(models):
    def accuracy(by_label, more):
        draws = [taught(by_label, slice(row, row + 1)) + more for row in range(3)]
        return fmean(fmean(recalls(models(), examples, by_label, slice(3, None))) for examples in draws)

    assert accuracy(HOUSING, pile(HOUSING, slice(3, None))) >= max(0.8, accuracy(unnamed(HOUSING), []) + 0.1)


def test_a_description_stands_in_for_a_name(models):
    by_code = {"Q1": HOUSING["repairs"], "Q2": HOUSING["rent"], "Q3": HOUSING["pets"]}
    meanings = ["Something in the home is broken.", "Payments and money owed.", "Keeping an animal."]
    examples = [{"label": code, "description": text} for code, text in zip(by_code, meanings, strict=True)]
    assert fmean(recalls(models(), examples, by_code)) >= 0.85


def test_examples_overrule_names_that_mislead(models):
    for by_label in (REVIEWS, HOUSING):
        names = list(by_label)
        swapped = dict(zip(names[1:] + names[:1], by_label.values(), strict=True))
        assert fmean(recalls(models(), taught(swapped, slice(6)), swapped, slice(6, None))) >= 0.8


def test_a_skewed_or_off_subject_pile_does_no_harm(models):
    examples, asked = taught(HOUSING, slice(2)), slice(7, None)
    skewed = pile(HOUSING, slice(2, 3)) + pile({"rent": HOUSING["rent"]}, slice(3, None))
    mixed = pile(HOUSING, slice(2, 7)) + pile(REVIEWS)
    without = fmean(recalls(models(), examples, HOUSING, asked))
    for texts in (skewed, mixed):
        assert fmean(recalls(models(), examples + texts, HOUSING, asked)) >= without - 1 / 29


@pytest.mark.parametrize("by_label", [REVIEWS, unnamed(REVIEWS)], ids=["named", "unnamed"])
def test_reviews_get_no_lean(models, by_label):
    draws = [recalls(models(), taught(by_label, slice(row, row + 4)), by_label) for row in range(0, 20, 4)]
    positive, negative = map(fmean, zip(*draws, strict=True))
    assert min(positive, negative) >= 0.88
    assert abs(positive - negative) <= 0.08


@pytest.mark.parametrize(("name", "too_low_by"), [("classifier", 0.13), ("dmin", 0.13), ("multilingual", 0.3)])
def test_an_easy_task_without_names_is_never_overconfident(models, name, too_low_by):
    model, by_label, gaps = models(name), unnamed(HOUSING), []
    for row in range(0, 6, 2):
        state = model.adapt(taught(by_label, slice(row, row + 2)))
        gaps += [p.confidence - (p.label == x) for x in by_label for p in model.predict(state, by_label[x][6:])]
    assert -too_low_by <= fmean(gaps) <= 0.03


def test_emoji_are_read(models):
    examples = [{"text": "love it 😍", "label": "1"}, {"text": "👍", "label": "1"}]
    state = models().adapt([*examples, {"text": "hate it 😡", "label": "0"}, {"text": "👎", "label": "0"}])
    asked = {
        "Arrived today 😍": "1",
        "Arrived today 😡": "0",
        "👍🏽": "1",
        "👎👎": "0",
        "🥰": "1",
        "New update 🤮": "0",
    }
    assert [p.label for p in models().predict(state, list(asked))] == list(asked.values())


def test_two_topics_get_two_tags(models):
    state = models().adapt({"text": text, "labels": [x]} for x, texts in HOUSING.items() for text in texts[:5])
    pairs = [(a, b) for a in HOUSING for b in HOUSING if a < b]
    texts = [f"{HOUSING[a][5 + n % 7]} {HOUSING[b][11 - n % 7]}" for n, (a, b) in enumerate(pairs)]
    assert (
        fmean(set(p.labels) == set(pair) for p, pair in zip(models().predict(state, texts), pairs, strict=True)) >= 0.5
    )
    assert fmean(p.labels == [x] for x in HOUSING for p in models().predict(state, HOUSING[x][5:])) >= 0.75


def test_one_example_teaches_a_tag(models):
    state = models().adapt([{"text": "my dog and cat", "labels": ["pets"]}])
    assert [p.labels for p in models().predict(state, ["my puppy", "rain in oslo"])] == [["pets"], []]


def test_each_aspect_gets_its_own_label(models):
    opinions = [{"text": text, "aspect": a, "label": label} for text, found in ASPECTS for a, label in found.items()]
    state = models().adapt(opinions[2:8])
    right = [models().predict(state, [o["text"]], aspect=o["aspect"])[0].label == o["label"] for o in opinions]
    assert all(right[2:8])
    assert fmean(right[:2] + right[8:]) >= 0.83


@pytest.mark.parametrize("name", ["classifier", "dmin"])
def test_a_word_takes_its_side_from_the_aspect_with_no_example(models, name):
    model = models(name)
    state = model.adapt(declared(["negative", "positive"]))
    asked = {
        ("Cheap, but the waiter was rude.", "price"): "positive",
        ("Cheap, but the waiter was rude.", "service"): "negative",
        ("The case feels cheap, though the keyboard is lovely.", "build"): "negative",
        ("Pricey, and the staff were lovely", "price"): "negative",
        ("Delicious. The waiter ignored us.", "service"): "negative",
    }
    assert {(text, a): model.predict(state, [text], aspect=a)[0].label for text, a in asked} == asked


def test_a_text_off_the_subject_abstains_even_in_the_examples_tone(models):
    abstains = {"off": [], "on": []}
    for sample in TONES:
        state = models().adapt(taught(sample["taught"], slice(None)))
        for kind, found in abstains.items():
            found += [p.abstain for p in models().predict(state, sample[kind])]
    assert fmean(abstains["off"]) >= 0.75
    assert fmean(abstains["on"]) <= 0.1


def test_the_first_texts_to_label_cover_the_topics(models):
    model, examples = models(), support_set(pile(HOUSING))
    features = run(model.encode_all(examples))
    chosen = run(model.worth_labelling(model.adapt(examples), examples, features, 8))
    assert len({row // 12 for row, _ in chosen}) == len(HOUSING)


def test_german_names_sort_texts_in_six_languages(models):
    assert fmean(recalls(models("multilingual"), declared(ABROAD), ABROAD)) >= 8 / 9
