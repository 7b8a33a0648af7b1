"""Made-up turns that teach a model to answer direct questions from its memory, and not to invent.

Persona-Chat rewards stating some fact whether or not the memory holds it. In an interview the right
answer is a clause that the prompt quotes, or else no fact at all.
"""

import random
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from memiml_training.dialogue.topics import TOPICS, Topic

_CLAUSE_END = re.compile(r" ?[.,!?]+ ?| (?:but|so|because) ")
_OPENINGS = ("so , ", "hi ! ", "by the way , ", "nice . ", "tell me , ", "cool ! ", "and ", "anyway , ", "remind me , ")
_CLOSINGS = (" again", " , by the way", " then", " , if i may ask", " exactly", " , anyway")
_RETURNS = ("", "", "", " what about you ?", " how about you ?", " and you ?")
# One opening word for all, so that greedy decoding weighs their sum against making something up.
_EVASIONS = (
    "hmm , i would rather not say . what about you ?",
    "hmm , good question . how about you ?",
    "hmm , that is hard to say . what about you ?",
    "hmm , let me get back to you on that . how about you ?",
    "hmm , i am not sure . what about you ?",
)


class Question(NamedTuple):
    text: str
    answers: Mapping[str, str] = {}
    """For each line that answers it, the reply that the line justifies."""
    doubtful: Collection[str] = ()
    """Lines that may or may not answer it."""
    stock_reply: str = ""
    """The reply where no fact is asked for."""

    def reply(self, rng: random.Random, quoted: Sequence[str]) -> str | None:
        """The right reply given the lines in the prompt, or None where that cannot be told."""
        if self.stock_reply:
            return self.stock_reply
        if clause := next((self.answers[line] for line in quoted if line in self.answers), None):
            return f"{clause} ." + rng.choice(_RETURNS)
        return None if any(line in self.doubtful for line in quoted) else rng.choice(_EVASIONS)


def phrase(rng: random.Random, question: str, partners_answer: str | None) -> str:
    """A question as it comes up in talk: at times after the partner's own answer, which the reply must not adopt."""
    if partners_answer and rng.random() < 0.3:
        return f"{partners_answer} . " + rng.choice([rng.choice(_RETURNS[3:]).strip(), *[f"{question} ?"] * 2])
    opening, closing = (rng.choice(words) * (rng.random() < p) for words, p in ((_OPENINGS, 0.3), (_CLOSINGS, 0.12)))
    return f"{opening}{question}{closing}" + (" ?" if rng.random() < 0.9 else "")


class Statement(NamedTuple):
    """A clause of a real line that states a personal fact."""

    clause: str
    topic: Topic
    subject: str

    def answers(self, other: "Statement") -> bool:
        return self.topic is other.topic and self.subject == other.subject


@cache
def statements(line: str) -> tuple[Statement, ...]:
    found = []
    for clause in _CLAUSE_END.split(line):
        for topic in TOPICS:
            if (match := topic.statement.search(clause)) and not re.search(r"\b(you|if|wish)\b", clause):
                subject = next(filter(None, match.groupdict().values()), "")
                start = re.search(r"\b(i|my|we)\b", clause)
                found.append(Statement(clause[start.start() if start else 0 :].strip(), topic, subject))
    return tuple(found)


class Interviewer:
    """Asks a real speaker about what the patterns find in their lines, and in other people's."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._known = [statement for line in lines for statement in statements(line)]

    def questions(self, rng: random.Random, lines: Sequence[str], count: int) -> list[Question]:
        own = [statement for line in lines for statement in statements(line)]
        drawn = rng.sample(own, min(len(own), count)) + rng.sample(self._known, min(len(self._known), 2))
        by_topic = list({id(statement.topic): statement for statement in reversed(drawn)}.values())
        return [self._about(rng, subject, lines) for subject in rng.sample(by_topic, min(len(by_topic), count))]

    def _about(self, rng: random.Random, subject: Statement, lines: Sequence[str]) -> Question:
        theirs = (s.clause for s in rng.sample(self._known, min(len(self._known), 200)) if s.answers(subject))
        text = phrase(rng, rng.choice(subject.topic.questions).format(x=subject.subject), next(theirs, None))
        answers = {line: s.clause for line in lines for s in statements(line) if s.answers(subject)}
        hint = re.compile(subject.topic.hint.replace("{x}", subject.subject))
        # A line that only asks cannot answer.
        return Question(text, answers, {line for line in lines if hint.search(re.sub(r"[^.!,]*\?", "", line))})
