"""Made-up turns that teach a model to answer direct questions from its memory, and not to invent.

Persona-Chat rewards stating some fact whether or not the memory holds it. In an interview the right
answer is a clause that the prompt quotes, or else no fact at all.
"""

import random
import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from memiml_training.dialogue.topics import TOPICS, Topic

_CLAUSE_END = re.compile(r" ?[.,!?]+ ?| (?:but|so|because) ")
_OPENINGS = ("", "", "", "", "so , ", "hi ! ", "by the way , ", "nice . ", "tell me , ", "cool ! ")
_RETURNS = ("", "", "", " what about you ?", " how about you ?", " and you ?")
_EVASIONS = (
    "i would rather not say . what about you ?",
    "good question . how about you ?",
    "hmm , that is hard to say . what about you ?",
    "let me get back to you on that . how about you ?",
)


class Statement(NamedTuple):
    """A clause that states a personal fact, and the line that it came from."""

    line: str
    clause: str
    topic: Topic
    subject: str

    def question(self, rng: random.Random) -> str:
        return rng.choice(_OPENINGS) + rng.choice(self.topic.questions).format(x=self.subject)

    def answers(self, other: "Statement") -> bool:
        return self.topic is other.topic and self.subject == other.subject

    def might_be_in(self, lines: Iterable[str]) -> bool:
        hint = self.topic.hint.replace("{x}", self.subject)
        return any(re.search(hint, line) for line in lines)


@cache
def statements(line: str) -> tuple[Statement, ...]:
    found = []
    for clause in _CLAUSE_END.split(line):
        for topic in TOPICS:
            if (match := topic.statement.search(clause)) and not re.search(r"\b(you|if|wish)\b", clause):
                subject = next(filter(None, match.groupdict().values()), "")
                start = re.search(r"\b(i|my|we)\b", clause)
                found.append(Statement(line, clause[start.start() if start else 0 :].strip(), topic, subject))
    return tuple(found)


class Interviewer:
    def __init__(self, lines: Iterable[str]) -> None:
        """`lines` are many speakers' lines, from which questions about other people's facts are made."""
        self._known = [statement for line in lines for statement in statements(line)]

    def subjects(self, rng: random.Random, lines: Sequence[str], count: int) -> list[Statement]:
        """What to ask about: mostly the speaker's own facts, and some that may be only other people's."""
        own = [statement for line in lines for statement in statements(line)]
        drawn = rng.sample(own, min(len(own), 2 * count)) + rng.sample(self._known, min(len(self._known), 1))
        if rng.random() < 0.5:
            drawn += rng.sample(self._known, min(len(self._known), 1))
        by_topic = list({id(statement.topic): statement for statement in reversed(drawn)}.values())
        return rng.sample(by_topic, min(len(by_topic), count))

    def ask(self, rng: random.Random, subject: Statement) -> str:
        """The question, sometimes after the partner's own answer to it, which the reply must not adopt."""
        theirs = [s for s in rng.sample(self._known, min(len(self._known), 200)) if s.answers(subject)]
        if not theirs or rng.random() < 0.6:
            return subject.question(rng)
        return f"{theirs[0].clause} . " + rng.choice(["what about you ?", *[subject.question(rng)] * 3])

    def answer(self, rng: random.Random, subject: Statement, quoted: Sequence[str]) -> str | None:
        """The reply that the quoted lines justify, or None where the patterns cannot tell."""
        for line in quoted:
            for statement in statements(line):
                if statement.answers(subject):
                    return f"{statement.clause} ." + rng.choice(_RETURNS)
        return None if subject.might_be_in(quoted) else rng.choice(_EVASIONS)
