"""What to label next, as callers see it."""

from collections.abc import Collection, Sequence

from memiml_core.classification.choosing import CANDIDATES
from memiml_core.classification.learner import ClassificationLearner
from memiml_core.runtime.learner import Features, in_order
from memiml_core.runtime.state import TaskState
from memiml_core.types.examples import Example, Unlabelled
from memiml_core.types.predictions import LabelPrediction, Suggestion
from memiml_core.types.steps import Steps, collect


def from_pile(
    learner: ClassificationLearner,
    state: TaskState,
    examples: Sequence[Example],
    features: Sequence[Features],
    limit: int,
) -> Steps[list[Suggestion]]:
    """A text that the pile has under several ids comes once."""
    first: dict[str | int, int] = {}
    for row in sorted(range(len(examples)), key=lambda row: examples[row].identity):
        first.setdefault(examples[row].words if isinstance(examples[row], Unlabelled) else row, row)
    distinct = [examples[row] for row in first.values()]
    chosen = yield from learner.worth_labelling(state, distinct, [features[row] for row in first.values()], limit)
    return [_suggestion(distinct[row], guess) for row, guess in chosen]


def from_texts(
    learner: ClassificationLearner, state: TaskState, texts: Sequence[str], taught: Collection[str], limit: int
) -> Steps[list[Suggestion]]:
    """Each one's id is its first position in `texts`."""
    places = {text: place for place, text in reversed(list(enumerate(texts))) if text not in taught}
    pile = yield from collect(Unlabelled(id=str(place), unlabelled=text) for text, place in places.items())
    weighed = [pile[row] for row in in_order(pile)[: max(CANDIDATES, limit)]]
    return (yield from from_pile(learner, state, weighed, (yield from learner.encode_all(weighed)), limit))


def _suggestion(example: Example, guess: LabelPrediction | None) -> Suggestion:
    return Suggestion(
        id=example.identity,
        text=example.words,
        label=max(guess.scores, key=guess.scores.__getitem__) if guess else None,
        labels=guess.labels if guess else None,
        confidence=guess.confidence if guess else 0,
    )
