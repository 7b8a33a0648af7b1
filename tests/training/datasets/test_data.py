import random

import pytest

from memiml_training.classification.episodes import TaskSet
from memiml_training.classification.measures import auroc, calibration_error, recalls
from memiml_training.datasets.dialogues.personachat import held_out_speakers, read_personas
from memiml_training.datasets.dialogues.written import VOICES, read_written
from memiml_training.datasets.labelled import Task
from memiml_training.datasets.opinions import written_opinions
from memiml_training.datasets.reviews import arsc_test_tasks, read_arsc
from memiml_training.datasets.short_texts import read_intent_pairs, read_intents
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
    assert persona.descriptions == [["a", "b", "c"], ["b", "d", "a"]]
    assert [(m.role, m.content) for m in persona.dialogues[1].messages] == [
        ("assistant", "hi !"),
        ("user", "hello"),
        ("assistant", "how are you ?"),
    ]


def test_the_halves_of_valid_share_no_speaker(data):
    tune, report = (
        {tuple(s.description) for s in held_out_speakers(data / "personachat", half)} for half in ("valid", "test")
    )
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


def test_a_written_voice_is_read_with_its_order_topics_and_details(tmp_path):
    lines = ["== Sam", "- home", "F: I live in York.", "-", "A: It's {name:Jo Li}", "B: hi {name:jo}!"]
    write(tmp_path / "voices.txt", [*lines, "? home", "A: where?", "B: york"])
    (speaker,) = read_written(tmp_path)
    fact, chat = speaker.past
    assert fact.time < chat.time
    assert speaker.topics[speaker.new[0].digest] == speaker.topics[fact.digest] == {"home"}
    assert (speaker.details["It's Jo Li"], speaker.details["hi jo!"]) == ([(5, 10, 0)], [(3, 5, 0)])


@pytest.mark.parametrize("folder", ["first", "second", "details"])
def test_the_shipped_voices_hold_no_broken_mark(folder):
    texts = [text for speaker in read_written(VOICES / folder) for text in speaker.details]
    assert len(texts) > 1000
    assert not [text for text in texts if "{name:" in text or "{number:" in text]


def test_measures():
    assert recalls("aaab", "aabb") == pytest.approx({"a": 2 / 3, "b": 1})
    assert calibration_error([1.0, 0.9, 0.55, 0.55], [True, False, True, True]) == pytest.approx((0.9 + 0.9) / 4)
    assert auroc([3, 2], [2, 1]) == 0.875


def test_written_opinions_come_in_pairs_and_validate_on_other_sentences():
    train, valid = (written_opinions(split, 300) for split in ("train", "val"))
    assert not {opinion.text for opinion in train} & {opinion.text for opinion in valid}
    for first, second in zip(train[::2], train[1::2], strict=True):
        assert first.text == second.text
        assert (", but " if first.label != second.label else ", and ") in first.text
    assert {opinion.label for opinion in train} == {"negative", "positive"}


def test_joined_labels_keep_a_real_name_and_all_their_texts():
    task = Task.from_rows("", [(f"{label}{n}", label) for label in "abcdefgh" for n in range(4)])
    source = Source(format="intents", path="", ways=(8, 8), shots=(2, 2), joined=0.7)
    episodes = [TaskSet(source, [task], None).episode(random.Random(seed), 8) for seed in range(10)]
    for episode in episodes:
        hosts = {(text[0], label) for text, (label,) in (episode.support | episode.queries).items()}
        assert len(hosts) == 8
        assert all((label, label) in hosts for _, label in hosts)
    assert min(len(set(episode.support.values())) for episode in episodes) < 6
