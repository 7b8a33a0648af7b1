"""Invented speakers, with questions that their lines do and do not answer. `biographies.toml` has the material."""

import random
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from memiml_core.types.examples import Dialogue, Fact, Message
from memiml_training.dialogue.interviews import Question, phrase
from memiml_training.dialogue.styles import contracted

_PERSONAL = re.compile(r"\b(i|my|me|mine|we|our|im|ive)\b")


class Biography(NamedTuple):
    support: list[Dialogue | Fact]
    questions: list[Question]


class _Subject(NamedTuple):
    topic: dict[str, str]
    it: str
    """What a topic with `about` is about, as synonyms."""


class Biographer:
    def __init__(self, lines: Iterable[str]) -> None:
        """Of the real `lines`, those that tell nothing of their speaker serve as small talk."""
        material = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
        self._words, self._topics, self._courtesies = material["words"], material["topics"], material["courtesies"]
        self._chatter = [line for line in dict.fromkeys(lines) if not _PERSONAL.search(line)] or ["that is nice ."]
        self._remarks = [line for line in self._chatter if len(line) < 30 and line[-1] in ".!"] or ["oh ."]

    def invent(self, rng: random.Random, facts: int, unknown: int, chatter: int) -> Biography:
        """A question about each of the speaker's `facts`, and `unknown` more about things that they never said."""
        subjects = self._subjects(rng, facts + unknown)
        support: list[Dialogue | Fact] = []
        questions = []
        for number, subject in enumerate(subjects):
            answers = {}
            if number < facts:
                example, line, clause = self._tell(rng, subject)
                support.append(example)
                answers[line] = clause
            # Having asked the same question is not knowing its answer.
            if chatter and rng.random() < 0.2:
                support.append(_said(f"{self._fill(rng, subject, 'asks')} ?"))
            theirs = None if "about" in subject.topic else self._fill(rng, subject, "says")
            questions.append(Question(phrase(rng, self._fill(rng, subject, "asks"), theirs), answers))
        support += [_said(rng.choice(self._chatter)) for _ in range(chatter)]
        return Biography(support, rng.sample(questions, len(questions)))

    def courtesy(self, rng: random.Random) -> Question:
        subject = _Subject(rng.choice(self._courtesies), "")
        return Question(self._fill(rng, subject, "cues"), stock_reply=self._fill(rng, subject, "replies"))

    def _subjects(self, rng: random.Random, count: int) -> list[_Subject]:
        """Subjects that cannot answer each other's questions. Near misses, such as two relatives' jobs, are common."""
        names = list(self._topics)
        weights = [len(topic["asks"]) ** 0.7 * (2 if "about" in topic else 1) for topic in self._topics.values()]
        chosen: dict[tuple[str, str], _Subject] = {}
        name = ""
        while len(chosen) < count:
            if not (name and "about" in self._topics[name] and rng.random() < 0.35):
                name = rng.choices(names, weights)[0]
            topic = self._topics[name]
            it = _choose(rng, self._words[topic["about"]]) if "about" in topic else ""
            group = topic.get("group")
            chosen.setdefault((group, "") if group else (name, it), _Subject(topic, it))
        return rng.sample(list(chosen.values()), count)

    def _tell(self, rng: random.Random, subject: _Subject) -> tuple[Dialogue | Fact, str, str]:
        """An example that states a fact, its line, and the clause that answers with it."""
        template = _choose(rng, subject.topic["says"])
        slots, how = re.findall(r"\{(?!it\})(\w+)\}", template), rng.random()
        if len(slots) == 1 and how < 0.1 and len(word := self._expand(rng, f"{{{slots[0]}}}", "")) < 20:
            question = f"{self._fill(rng, subject, 'asks')} ?"
            if question.startswith("wh") and template.endswith("}") and subject.topic["says"].startswith(template):
                messages = Message(role="user", content=question), Message(role="assistant", content=f"{word} .")
                return Dialogue(messages=messages), f"{word} .", word
        clause = self._expand(rng, template, subject.it)
        if how < 0.45:
            line = clause + rng.choice([" .", " .", ""])
            return Fact(fact=line), line, clause
        before, after = (f" {rng.choice(self._remarks)} " * (rng.random() < 0.4) for _ in range(2))
        if not after and rng.random() < 0.25:
            after = rng.choice([" what about you ?", " and you ?", " it is great .", " i know , right ?"])
        line = " ".join(f"{before}{clause} {rng.choice('..!')}{after}".split())
        return _said(line), line, clause

    def _fill(self, rng: random.Random, subject: _Subject, field: str) -> str:
        return self._expand(rng, _choose(rng, subject.topic[field]), subject.it)

    def _expand(self, rng: random.Random, template: str, it: str) -> str:
        text = template.replace("{it}", rng.choice(it.split("/")))
        while "{" in text:
            text = re.sub(r"\{(\w+)\}", lambda slot: _choose(rng, self._words[slot[1]]).split("/")[0], text)
        text = re.sub(r"a/n (?=[aeiou])", "an ", text).replace("a/n", "a")
        return contracted(text) if rng.random() < 0.4 else text


def _choose(rng: random.Random, choices: str) -> str:
    return rng.choice(choices.split(" | "))


def _said(line: str) -> Dialogue:
    return Dialogue(messages=(Message(role="assistant", content=line),))
