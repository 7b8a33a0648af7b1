import pytest


def dialogue(*texts):
    return {"messages": [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]}


SAM = [
    dialogue(
        "I'm a nurse, so I just came off a night shift.",
        "That sounds tiring! I work as a welder, so I start early too.",
        "What are you up to later?",
        "Walking my two dogs. They never run out of energy!",
    ),
    dialogue(
        "It's pouring here in Dublin.",
        "Oh no! I live in Denver, and it's sunny today.",
        "Lucky you. I'm having pizza tonight.",
        "Enjoy it! My favorite food is sushi.",
    ),
]


def reply(shipped, task, text):
    return shipped.predict(task, text=text)[0]["reply"]


@pytest.mark.parametrize(
    ("question", "fact"),
    [
        ("What do you do for a living?", "welder"),
        ("I'm a nurse. What's your job?", "welder"),
        ("Where do you live?", "denver"),
        ("What do you like to eat?", "sushi"),
    ],
)
def test_replies_use_the_users_facts_and_way_of_writing(shipped, question, fact):
    shipped.teach("welder", SAM)
    answer = reply(shipped, "welder", question)
    assert fact in answer.lower()
    assert answer[0].isupper()
    assert " ." not in answer


def test_a_fact_can_be_replaced_and_deleted(shipped):
    shipped.teach("kim", [{"id": "job", "fact": "i am a baker"}, {"fact": "i have a parrot"}])
    assert "baker" in reply(shipped, "kim", "what is your job?")
    shipped.teach("kim", [{"id": "job", "fact": "i am a pilot"}])
    answer = reply(shipped, "kim", "what is your job?")
    assert ("pilot" in answer, answer.islower()) == (True, True)
    shipped.ok("DELETE", "/tasks/kim/support/job")
    assert not {"baker", "pilot"} & set(reply(shipped, "kim", "what is your job?").replace(".", " ").split())
