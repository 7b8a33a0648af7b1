"""Scores a task against examples that it was not taught."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from memiml_core.classification.learner import ClassificationLearner
from memiml_core.classification.reporting.figures import Counts
from memiml_core.classification.reporting.outcomes import Outcome
from memiml_core.classification.reporting.verdicts import verdict
from memiml_core.runtime.state import TaskState
from memiml_core.types.errors import TaskConflictError
from memiml_core.types.examples import Example, Judged
from memiml_core.types.labels import fold_label
from memiml_core.types.predictions import Options
from memiml_core.types.reports import Report
from memiml_core.types.steps import Steps
from memiml_core.types.support_sets import relabelled

_AT_ONCE = 64


def evaluate(
    learner: ClassificationLearner, state: TaskState, examples: Sequence[Example], taught: Collection[str] = ()
) -> Steps[Report]:
    """Predicts each example as a query would be. `taught` has the digests of any that the task was taught."""
    spellings = {fold_label(label): label for label in state.labels}
    by_aspect: dict[str | None, list[Judged]] = defaultdict(list)
    for row, example in enumerate(examples):
        names = {label: spellings.setdefault(fold_label(label), label) for label in example.label_set}
        if not isinstance(example := relabelled(example, names), Judged) or example.kind != state.kind:
            field = "labels" if state.kind == "multilabel" else "label"
            raise TaskConflictError(f"examples[{row}]: this is a {state.kind} task, so give `text` and `{field}`.")
        by_aspect[example.aspect].append(example)
        yield None
    outcomes, unseen = list[Outcome](), list[bool]()
    for aspect, group in by_aspect.items():
        for start in range(0, len(group), _AT_ONCE):
            part = group[start : start + _AT_ONCE]
            predictions = yield from learner.answer(state, [e.text for e in part], Options(aspect=aspect, top_k=1))
            outcomes += (new := list(map(Outcome.of, part, predictions)))
            unseen += [outcome.is_right for outcome in new if outcome.example.digest not in taught]
    counts = yield from Counts.of(outcomes)
    headline, multilabel, overlap = counts.plain_headline(), state.kind == "multilabel", len(outcomes) - len(unseen)
    caveats = []
    if overlap:
        rest = f": the others score {sum(unseen) / len(unseen):.0%} in accuracy" if unseen else ""
        caveats.append(f"The task was taught {overlap:,} of these, which flatters it{rest}.")
    if unknown := sorted(counts.taught.keys() - set(state.labels)):
        caveats.append(f"The task lacks {len(unknown):,} of these labels, such as {unknown[0]!r}.")
    per_label = Counter(dict.fromkeys(state.labels, 0))
    per_label.update(counts.taught)
    fields = counts.fields(headline, per_label, multilabel) | verdict(counts, headline, multilabel, caveats)
    return Report(**fields | {"overlap": overlap, "conclusive": fields["conclusive"] and 2 * overlap < len(outcomes)})
