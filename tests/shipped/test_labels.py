import itertools

import pytest

REVIEWS = {
    "positive": [
        "Works perfectly and looks great on the counter.",
        "Best purchase I have made this year.",
        "Arrived early, and the quality is excellent.",
    ],
    "negative": ["It broke within a week.", "Cheap plastic, and it smells awful.", "The seller never answered. Avoid."],
}
ASKED = {
    "My daughter adores it and uses it every day.": "positive",
    "Sturdy, quiet and worth every penny.": "positive",
    "Stopped charging after two days.": "negative",
    "I wanted to like it, but the zip split at once.": "negative",
}
TICKETS = {
    "billing": ["I was charged twice this month.", "Please send me last month's invoice.", "Why did my fee go up?"],
    "bug": [
        "The app crashes when I open it.",
        "The export button does nothing.",
        "I get an error on the settings page.",
    ],
    "shipping": ["My parcel has not arrived.", "When will my order be delivered?", "The tracking number is wrong."],
}
ITEMS = ["kettle", "lamp", "guitar", "bicycle", "sofa", "laptop", "tent", "camera", "violin", "printer"]
ITEMS += ["mattress", "helmet", "drill", "blender", "scarf"]
WISHES = [
    ("I want to return my {}.", "Can I send back the {} that I bought?"),
    ("How much does the {} cost?", "What is the price of your {}?"),
    ("My {} was stolen.", "Somebody stole my {} last night."),
    ("How do I clean my {}?", "What is the best way of cleaning a {}?"),
    ("Which colours does the {} come in?", "Is the {} available in other colours?"),
    ("How heavy is the {}?", "What does the {} weigh?"),
    ("I would like to rent a {}.", "Do you have a {} for rent?"),
    ("Where is the manual for the {}?", "I need the {} instruction manual."),
    ("Is there a warranty on the {}?", "How long does the {} warranty last?"),
    ("When will my {} be delivered?", "What is the delivery date of my {}?"),
]


def rows(by_label):
    return [{"text": text, "label": label} for label, texts in by_label.items() for text in texts]


def labels(shipped, task, texts):
    return [prediction["label"] for prediction in shipped.predict(task, texts=list(texts))]


@pytest.mark.parametrize("model", ["classifier", "dmin", "multilingual"])
def test_each_model_learns_sentiment_and_topics(shipped, model):
    for name, examples in (("reviews", REVIEWS), ("tickets", TICKETS)):
        shipped.ok("PUT", f"/tasks/{name}-{model}", {"kind": "classification", "model": model})
        shipped.teach(f"{name}-{model}", rows(examples))
    answers = shipped.predict(f"reviews-{model}", texts=list(ASKED))
    wrong = [p["confidence"] for p, label in zip(answers, ASKED.values(), strict=True) if p["label"] != label]
    # The multilingual encoder finds "I wanted to like it, but ..." a toss-up.
    assert not wrong or (model == "multilingual" and len(wrong) == 1 and wrong[0] < 0.6)
    asked = [
        "There is a payment on my bill that I do not know.",
        "It freezes on the login page.",
        "Where is my package?",
    ]
    assert labels(shipped, f"tickets-{model}", asked) == list(TICKETS)


def test_one_example_a_label_and_a_label_added_later(shipped):
    shipped.teach("one", rows({label: texts[:1] for label, texts in REVIEWS.items()}))
    assert labels(shipped, "one", ASKED) == list(ASKED.values())
    shipped.teach("at-once", rows(TICKETS))
    shipped.teach("later", rows(TICKETS)[:6])
    shipped.teach("later", rows(TICKETS)[6:])
    assert shipped.predict("later", text="Where is my package?") == shipped.predict(
        "at-once", text="Where is my package?"
    )


def test_150_labels(shipped):
    pairs = list(itertools.product(ITEMS, WISHES))
    shipped.teach("many", [{"text": wish[0].format(item), "label": n} for n, (item, wish) in enumerate(pairs)])
    answers = labels(shipped, "many", [wish[1].format(item) for item, wish in pairs])
    assert sum(answer == str(n) for n, answer in enumerate(answers)) >= 135


def test_a_rare_label_wins_its_own_texts(shipped):
    common = [wish[0].format(item) for item in ITEMS[:5] for wish in WISHES]
    shipped.teach(
        "rare", rows({"shop": common, "account": ["I forgot my password.", "I cannot log in to my account."]})
    )
    asked = ["How do I reset my password?", "My login does not work.", "What does the tent weigh?"]
    assert labels(shipped, "rare", asked) == ["account", "account", "shop"]


def test_a_correction_sticks_in_a_large_task_with_a_full_memory(shipped):
    openings = ["", "Hello. ", "Hi there, ", "Good morning. ", "Sorry to bother you. ", "Quick question: ", "Help! "]
    texts = itertools.product(openings, ITEMS, enumerate(WISHES), (0, 1))
    shipped.teach("large", [{"text": o + wish[form].format(item), "label": n} for o, item, (n, wish), form in texts])
    misjudged = "The price tag on my kettle has left a sticky mark."
    paraphrases = ["The price tag left a sticky mark on my kettle.", "My kettle has a sticky mark from the price tag."]
    assert labels(shipped, "large", [misjudged]) != ["8"]
    assert shipped.teach("large", [{"text": misjudged, "label": 8}])["total"] == 2101
    assert labels(shipped, "large", [misjudged, *paraphrases, "How much is the kettle?"]) == ["8", "8", "8", "1"]


def test_a_correction_outvotes_its_near_duplicates(shipped):
    twins = [
        f"Order 4471{number} has still not been delivered to my address, and I am tired of waiting."
        for number in range(9)
    ]
    shipped.teach("twins", rows(TICKETS) + rows({"shipping": twins}))
    shipped.teach("twins", [{"text": twins[0], "label": "bug"}])
    assert labels(shipped, "twins", twins) == ["bug"] + ["shipping"] * 8


def test_a_multilabel_task_gives_all_labels_or_none(shipped):
    examples = [{"text": text, "labels": [label]} for label, texts in TICKETS.items() for text in texts]
    shipped.teach(
        "tags", [*examples, {"text": "The page crashed and I was billed again.", "labels": ["billing", "bug"]}]
    )
    asked = {
        "The app keeps crashing, and I was charged twice.": {"billing", "bug"},
        "My order has still not been delivered.": {"shipping"},
        "Penguins huddle together for warmth in winter.": set(),
        "What a lovely sunny afternoon.": set(),
    }
    assert [set(p["labels"]) for p in shipped.predict("tags", texts=list(asked))] == list(asked.values())


def filler(words):
    places = ["harbour", "library", "valley", "station", "market", "meadow", "bridge", "village", "museum", "forest"]
    sentences = (
        f"On day {day} we walked from the {start} to the {end} and ate at noon."
        for day, (start, end) in enumerate(itertools.cycle(itertools.permutations(places, 2)))
    )
    return " ".join(itertools.islice(sentences, words // 15))


@pytest.mark.parametrize(
    ("examples", "endings"),
    [
        (
            TICKETS,
            {"billing": "Then I saw that you had billed my card twice.", "shipping": "My package never arrived."},
        ),
        (REVIEWS, {"positive": "The boots are superb, and I love them.", "negative": "The boots fell apart. Awful."}),
    ],
)
def test_a_deciding_sentence_after_1500_words_counts(shipped, examples, endings):
    task = f"long-{len(examples)}"
    shipped.teach(task, rows(examples))
    predictions = shipped.predict(task, texts=[f"{filler(1500)} {ending}" for ending in endings.values()])
    assert [(p["label"], p["truncated"]) for p in predictions] == [(label, False) for label in endings]


def test_a_text_past_the_limit_says_that_it_was_truncated(shipped):
    shipped.teach("cut", rows(REVIEWS))
    assert shipped.predict("cut", text=filler(7500))[0]["truncated"]


def test_an_unrelated_text_abstains(shipped):
    shipped.teach(
        "scope", [{"text": wish[0].format(item), "label": n} for item in ITEMS[:5] for n, wish in enumerate(WISHES)]
    )
    predictions = shipped.predict("scope", texts=["Who won the 1998 world cup?", "How much does the tent cost?"])
    assert [prediction["abstain"] for prediction in predictions] == [True, False]


FOREIGN = {
    "positive": [
        "Das Gerät funktioniert wunderbar.",
        "Отличный товар, всем советую.",
        "Me encanta, es de muy buena calidad.",
    ],
    "negative": [
        "Il est tombé en panne au bout d'une semaine.",
        "质量太差了,千万不要买。",
        "Pessimo prodotto, soldi buttati.",
    ],
}


def test_the_english_model_never_pretends_to_read_other_languages(shipped):
    shipped.ok("PUT", "/tasks/english", {"kind": "classification", "model": "classifier"})
    refused = shipped.post("/tasks/english/support", json={"examples": rows(FOREIGN)})
    assert (refused.status_code, "'multilingual'" in refused.json()["detail"]) == (422, True)
    assert shipped.ok("GET", "/tasks/english")["total"] == 0
    taught = shipped.teach("english", [*rows(REVIEWS), rows(FOREIGN)[0]])
    assert taught["unreadable"] == taught["ids"][-1:]
    for prediction in shipped.predict("english", texts=[row["text"] for row in rows(FOREIGN)[1:]]):
        assert prediction["abstain"]
        assert prediction["confidence"] < 0.6


def test_a_task_that_follows_the_default_reads_them(shipped):
    assert shipped.teach("world", rows(FOREIGN))["unreadable"] == []
    asked = [
        "とても良い商品で、満足しています。",
        "Ce produit est formidable.",
        "Ужасное качество.",
        "Es una basura, no funciona.",
    ]
    assert labels(shipped, "world", asked) == ["positive", "positive", "negative", "negative"]
