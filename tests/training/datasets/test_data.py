import random

import pytest

from memiml_training.classification.episodes import TaskSet
from memiml_training.classification.measures import auroc, calibration_error, recalls
from memiml_training.datasets.personachat import read_personas, valid_half
from memiml_training.datasets.reviews import arsc_test_tasks, read_arsc
from memiml_training.datasets.short_texts import read_intent_pairs, read_intents
from memiml_training.dialogue.interviews import Interviewer
from memiml_training.engine.recipe import Source
from support.tiny_data import write


def test_no_review_of_a_target_domain_is_trained_on(data):
    splits = read_arsc(data / "arsc", held_out=["video"])
    assert {task.name.split(".")[0] for task in splits.train} == {"toys", "tools"}
    tested = {text for task in arsc_test_tasks(data / "arsc") for text, _ in task.support + task.queries}
    in_sources = {line.split("\t")[0] for path in data.glob("arsc/to*.t?.*") for line in path.read_text().splitlines()}
    assert tested & in_sources
    assert not tested & {text for task in splits.train for texts in task.texts.values() for text in texts}


def test_persona_chat_is_read_with_candidates_silence_and_reworded_personas(tmp_path):
    def episode(*facts):
        lines = [f"your persona: {fact}" for fact in facts] + ["__SILENCE__\thi !\t\tone|two", "hello\thow are you ?"]
        return [f"{number} {line}" for number, line in enumerate(lines, start=1)]

    write(
        tmp_path / "train_self_original.txt", episode("a", "b", "c") + episode("c", "x", "y") + episode("b", "d", "a")
    )
    (persona,) = read_personas(tmp_path, "train")
    assert persona.facts == ["a", "b", "c", "d"]
    assert [(m.role, m.content) for m in persona.dialogues[1].messages] == [
        ("assistant", "hi !"),
        ("user", "hello"),
        ("assistant", "how are you ?"),
    ]


def test_the_halves_of_valid_share_no_speaker(data):
    tune, report = ({tuple(p.facts) for p in valid_half(data / "personachat", half)} for half in ("tune", "report"))
    assert (len(tune), len(report), tune & report) == (3, 3, set())


@pytest.mark.parametrize("options", [{}, {"broad": True}, {"uneven": 1}, {"format": "intent_pairs"}])
def test_an_episodes_queries_are_not_in_its_support_and_have_its_labels(data, options):
    source = Source(**{"format": "intents", "path": "", "ways": (4, 9), "shots": (1, 4)} | options)
    read = read_intent_pairs if source.multilabel else read_intents
    tasks = TaskSet(source, read(data / "intents/CLINC150").train, None)
    for seed in range(30):
        episode = tasks.episode(random.Random(seed), queries=16)
        taught, asked = (
            {x for labels in sample.values() for x in labels} for sample in (episode.support, episode.queries)
        )
        assert episode.queries
        assert not episode.queries.keys() & episode.support.keys()
        assert asked <= taught


def test_an_interview_answers_only_from_the_quoted_lines():
    rng, lines = random.Random(0), ["nice ! i am a welder , and you ?", "work is busy .", "where do you work ?"]
    (question,) = Interviewer(["i am a nurse ."]).questions(rng, lines, 4)
    assert question.reply(rng, lines).startswith("i am a welder .")
    assert question.reply(rng, lines[1:]) is None
    assert question.reply(rng, lines[2:]).startswith("hmm")


def test_measures():
    assert recalls("aaab", "aabb") == pytest.approx({"a": 2 / 3, "b": 1})
    assert calibration_error([1.0, 0.9, 0.55, 0.55], [True, False, True, True]) == pytest.approx((0.9 + 0.9) / 4)
    assert auroc([3, 2], [2, 1]) == 0.875
