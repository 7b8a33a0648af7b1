"""The rules that a task's examples obey together."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic import ValidationError

from memiml_core.types.errors import InvalidInputError
from memiml_core.types.examples import (
    EXAMPLE,
    MAX_DESCRIPTION_LENGTH,
    MAX_LABELS,
    Declaration,
    Dialogue,
    Example,
    Fact,
    Judged,
    Kind,
    Labelled,
    MultiLabelled,
    Unlabelled,
    describe_errors,
)
from memiml_core.types.labels import Spellings
from memiml_core.types.steps import Steps, run


def kind_of(examples: Sequence[Example], joining: Kind | None = None) -> Kind:
    """The kind of a valid support set. Declarations and unlabelled texts alone can be `joining` a multi-label task."""
    decisive = next((example for example in examples if not isinstance(example, Declaration | Unlabelled)), None)
    if decisive:
        return decisive.kind
    return "multilabel" if joining == "multilabel" else "classification"


def support_set(rows: Iterable[Example | Mapping[str, Any]], *, stamp: bool = False) -> list[Example]:
    """Validates examples that belong together. Each id comes back once, in the order first given.

    An unlabelled text that is also given with a label is left out. With `stamp`, dialogues and facts without a time
    get the present one, a microsecond apart in the order given.
    """
    return run(check_support(rows, stamp=stamp))


def check_support(rows: Iterable[Example | Mapping[str, Any]], *, stamp: bool = False) -> Steps[list[Example]]:
    """`support_set`, with a pause after each row."""
    rows, now = list(rows), datetime.now(UTC)
    first: dict[str, tuple[int, Example]] = {}
    spellings, kinds = Spellings(), dict[Kind, int]()
    for row, fields in enumerate(rows):
        try:
            example = EXAMPLE.validate_python(fields)
        except ValidationError as error:
            raise InvalidInputError(describe_errors(error.errors(), f"examples[{row}]")) from None
        yield from example.work_out_digest()
        if stamp and isinstance(example, Dialogue | Fact) and example.time is None:
            example = example.model_copy(update={"time": now - timedelta(microseconds=len(rows) - row)})
        kinds = _narrowed(kinds, example, row)
        other, twin = first.setdefault(identity := example.identity, (row, example))
        if twin is not example:
            first[identity] = other, _one_of(twin, example, other, row)
        for label in example.label_set:
            spellings.add(label, f"examples[{row}]")
        yield None
    if len(spellings) > MAX_LABELS:
        raise InvalidInputError(f"examples: {len(spellings)} labels, where a task can have {MAX_LABELS}.")
    taught = {example.text for _, example in first.values() if isinstance(example, Judged)}
    return [e for _, e in first.values() if not (isinstance(e, Unlabelled) and e.unlabelled in taught)]


def relabel_all(examples: Sequence[Example], names: Mapping[str, str]) -> Steps[list[Example]]:
    """`relabelled` for a whole task. Where two labels' declarations merge, the one left has both descriptions."""
    kept: dict[str, Example] = {}
    moved: list[tuple[Example, Example]] = []
    for example in examples:
        renamed = relabelled(example, names)
        if isinstance(renamed, Declaration) and renamed.identity != example.identity:
            moved.append((example, renamed))
        else:
            kept[renamed.identity] = renamed
        yield None
    for example, renamed in moved:
        other = kept.setdefault(renamed.identity, renamed)
        if isinstance(other, Declaration) and other.label_set == renamed.label_set:
            both = " ".join(dict.fromkeys(filter(None, (other.words, renamed.words))))
            if len(both) <= MAX_DESCRIPTION_LENGTH:
                kept[other.identity] = other.model_copy(update={"description": both})
                continue
        # It cannot have the new label's id, so it takes one that declaring the old label again will not replace.
        id = f"{example.identity}-{renamed.digest}"
        kept[id] = renamed.model_copy(update={"id": id})
    return list(kept.values())


def relabelled(example: Example, names: Mapping[str, str]) -> Example:
    """The example with those of its labels replaced that `names` has. A declaration's default id follows its label."""
    if isinstance(example, MultiLabelled):
        return example.model_copy(update={"labels": tuple(dict.fromkeys(names.get(x, x) for x in example.labels))})
    if not isinstance(example, Labelled | Declaration):
        return example
    renamed = example.model_copy(update={"label": names.get(example.label, example.label)})
    return renamed.model_copy(update={"id": renamed.default_id}) if example.id == example.default_id else renamed


def _narrowed(kinds: dict[Kind, int], example: Example, row: int) -> dict[Kind, int]:
    """The kinds of task that the rows so far could belong to, each with the row that last narrowed them."""
    fitting: tuple[Kind, ...] = (example.kind,)
    if isinstance(example, Declaration | Unlabelled):
        fitting += ("multilabel",)
    if kinds and not (fitting := tuple(kind for kind in fitting if kind in kinds)):
        kind, other = next(iter(kinds.items()))
        raise _clash(other, row, f"are of different kinds, {kind} and {example.kind}. A task has one kind")
    return kinds if len(fitting) == len(kinds) else dict.fromkeys(fitting, row)


def _one_of(earlier: Example, later: Example, earlier_row: int, later_row: int) -> Example:
    """The one to keep of two examples with the same id."""
    for plain, judged in ((earlier, later), (later, earlier)):
        if isinstance(plain, Unlabelled) and isinstance(judged, Judged) and plain.unlabelled == judged.text:
            return judged
    if isinstance(earlier, Declaration) and isinstance(later, Declaration) and earlier.id is later.id is None:
        if earlier.description and later.description and earlier.description != later.description:
            raise _clash(earlier_row, later_row, "describe one label differently. Keep one of them")
        return earlier if earlier.description else later
    if earlier.label_set != later.label_set:
        raise _clash(earlier_row, later_row, "have the same text or id but different labels. Keep one of them")
    if earlier.content() != later.content():
        raise _clash(earlier_row, later_row, "have the same id but different content. Give each its own id")
    if isinstance(earlier, Dialogue | Fact) and isinstance(later, Dialogue | Fact) and later.seconds > earlier.seconds:
        return later
    return earlier


def _clash(first: int, second: int, problem: str) -> InvalidInputError:
    return InvalidInputError(f"examples[{first}] and examples[{second}] {problem}.")
