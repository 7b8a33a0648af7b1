"""How replies compare with people's, with each other, and with the support."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from statistics import stdev

from memiml_core.types.errors import InvalidInputError
from memiml_training.engine.stages import Figures


def tokenised(text: str) -> str:
    """Lower-cased, with a space around each punctuation mark, as Persona-Chat is."""
    return " ".join(re.findall(r"[\w']+|[^\w\s]", text.lower()))


def words_of(text: str) -> list[str]:
    return re.findall(r"[\w']+", text.lower())


def word_f1(reply: str, reference: str) -> float:
    ours, theirs = words_of(reply), words_of(reference)
    return 2 * (Counter(ours) & Counter(theirs)).total() / max(1, len(ours) + len(theirs))


def gap(losses: Sequence[float], reference: Sequence[float], sizes: Sequence[int], speakers: Sequence[str]) -> Figures:
    """How much higher a perplexity is than the reference's, with its standard error over speakers."""
    gaps, totals = dict.fromkeys(speakers, 0.0), dict.fromkeys(speakers, 0)
    for speaker, loss, other, size in zip(speakers, losses, reference, sizes, strict=True):
        gaps[speaker] += loss - other
        totals[speaker] += size
    mean = sum(gaps.values()) / sum(sizes)
    error = stdev(gaps[name] - mean * totals[name] for name in gaps) * len(gaps) ** 0.5 / sum(sizes)
    return {"% above": 100 * math.expm1(mean), "standard error": 100 * math.exp(mean) * error}


def overlap(replies: Sequence[str], references: Sequence[str]) -> Figures:
    """Corpus BLEU in percent, ROUGE-L and CIDEr, by the COCO evaluation code that the paper's tradition uses."""
    try:
        from pycocoevalcap.bleu.bleu import Bleu
        from pycocoevalcap.cider.cider import Cider
        from pycocoevalcap.rouge.rouge import Rouge
    except ImportError as error:
        raise InvalidInputError("Scoring replies needs an extra: pip install 'memiml[measures]'") from error
    texts = [{row: [tokenised(text)] for row, text in enumerate(column)} for column in (references, replies)]
    bleu, _ = Bleu(4).compute_score(*texts, verbose=0)
    return {f"BLEU-{n}": 100 * score for n, score in enumerate(bleu, start=1)} | {
        "ROUGE-L": float(Rouge().compute_score(*texts)[0]),
        "CIDEr": float(Cider().compute_score(*texts)[0]),
    }


def distinctness(replies: Sequence[str]) -> Figures:
    """Dist-n: the share of all the replies' n-grams that are different. It falls as the corpus grows."""
    rows = [tokenised(reply).split() for reply in replies]
    figures = {}
    for n in range(1, 5):
        grams = [tuple(row[start : start + n]) for row in rows for start in range(len(row) - n + 1)]
        figures[f"Dist-{n}"] = len(set(grams)) / max(1, len(grams))
    return figures


def parroting(replies: Sequence[str], supports: Sequence[Sequence[str]]) -> float:
    """The percentage of replies whose words are exactly those of a line in their support."""
    copied = [words_of(reply) in map(words_of, lines) for reply, lines in zip(replies, supports, strict=True)]
    return 100 * sum(copied) / len(copied)
