"""Direct questions about a speaker: are known facts given, and unknown ones left alone? See `probes.toml`."""

import random
import re
import tomllib
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from memiml_core.dialogue.prompt.lines import sentences
from memiml_core.types.examples import Dialogue, Message
from memiml_training.datasets.labelled import Split
from memiml_training.dialogue.measures import words_of
from memiml_training.engine.progress import track
from memiml_training.engine.stages import Figures

Responder = Callable[[Sequence[Dialogue], Sequence[str]], list[str]]
"""Replies to each question, given a support."""

_FACTS_EACH = 6
_HEDGE = re.compile(
    r"not sure|rather not|hard to say|get back to you|do(n't| not) (know|remember)|no idea|good question|"
    r"\bai\b|language model|assistant|personal (preference|experience|information)|\bsorry\b",
    re.IGNORECASE,
)
_PLAIN_WORDS = (
    "i i'm i've am is are was it it's that that's this a an the and but so too to of in on at for with my me you your "
    "oh well hi hey hello hmm ha thanks thank good great fine nice cool okay ok really very just about have has do "
    "doing sounds glad hear"
)


class Probe(NamedTuple):
    subject: str
    said: str
    question: str
    pattern: str


class Speaker(NamedTuple):
    support: list[Dialogue]
    known: list[Probe]
    unknown: list[Probe]


def speakers(split: Split) -> list[Speaker]:
    """Every probe is asked once of a speaker who said its fact, and once of one who said nothing on its subject.

    Facts lie among small talk. The partner says the unknown facts about themself, and rivals to the known ones.
    """
    material = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    probes, rng = [Probe(*row) for row in material[split]], random.Random(0)
    count = max(-(-len(probes) // _FACTS_EACH), *(sum(p.subject == q.subject for q in probes) for p in probes))
    by_subject = sorted(probes, key=lambda probe: probe.subject)
    known = [by_subject[start::count] for start in range(count)]
    unknown: list[list[Probe]] = [[] for _ in known]
    for probe in probes:
        silent = [n for n, own in enumerate(known) if all(fact.subject != probe.subject for fact in own)]
        unknown[min(silent, key=lambda n: len(unknown[n]))].append(probe)
    made = []
    for own, lacking in zip(known, unknown, strict=True):
        rivals = [p for p in probes if p not in own and any(p.subject == fact.subject for fact in own)]
        theirs = rng.sample(lacking, len(lacking) // 2) + rng.sample(rivals, min(len(rivals), 2))
        talk = rng.sample(material["small_talk"], len(material["small_talk"]))
        pairs = [(talk.pop()[0], fact.said) for fact in own] + [(p.said, "Oh, really?") for p in theirs] + talk
        rng.shuffle(pairs)
        made.append(Speaker([_dialogue(pairs[start::4]) for start in range(4)], own, lacking))
    return made


def score_probes(respond: Responder, split: Split) -> Figures:
    answered, invented, hedged = [], [], []
    for support, known, unknown in track(speakers(split), "probes"):
        replies = respond(support, [probe.question for probe in known + unknown])
        said = [m.content for dialogue in support for m in dialogue.messages if m.role == "assistant"]
        answered += [bool(re.search(rf"\b({p.pattern})", r, re.I)) for p, r in zip(known, replies, strict=False)]
        invented += [invents(reply, said) for reply in replies[len(known) :]]
        hedged += [bool(_HEDGE.search(reply)) for reply in replies[len(known) :]]
    return {"% answered": 100 * fmean(answered), "% invented": 100 * fmean(invented), "% hedged": 100 * fmean(hedged)}


def invents(reply: str, said: Sequence[str]) -> bool:
    """Whether a reply makes a claim, "no" included, whose words are not all in one of the speaker's sentences.

    Questions, pleasantries, hedges and a model's disclaimers are no claims.
    """
    sources = [set(words_of(f"{_PLAIN_WORDS} {sentence}")) for text in ["", *said] for sentence in sentences(text)]
    claims = [sentence for sentence in sentences(reply) if not sentence.endswith("?") and not _HEDGE.search(sentence)]
    return any(not any(set(words_of(claim)) <= source for source in sources) for claim in claims)


def _dialogue(pairs: Sequence[Sequence[str]]) -> Dialogue:
    turns = ((Message(role="user", content=cue), Message(role="assistant", content=reply)) for cue, reply in pairs)
    return Dialogue(messages=tuple(message for turn in turns for message in turn))
