"""What every model offers: adapt to a support set, then predict.

`adapt` and `predict` run at once. The service drives the same steps (`encode`, `learn`, `answer`) through
its scheduler, and stores what they return.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import itemgetter
from pathlib import Path
from typing import Any, Generic, TypeVar

import torch
from pydantic import BaseModel, TypeAdapter, ValidationError
from torch import Tensor

from memiml_core.method.keys import KeyNetwork, Tokens
from memiml_core.method.memory import Memory, Neighbours
from memiml_core.runtime.state import Memo, TaskState
from memiml_core.runtime.state_files import dump_state, parse_state
from memiml_core.runtime.whole_files import replacing
from memiml_core.tables.frames import Predictions, examples_of, in_place, queries_of
from memiml_core.types.errors import InvalidInputError, TaskConflictError
from memiml_core.types.examples import Example, Kind, Message, Messages, Text, describe_errors
from memiml_core.types.predictions import Evidence, Options
from memiml_core.types.steps import Steps, call, gather, in_batches, run
from memiml_core.types.support_sets import kind_of, support_set

P = TypeVar("P")
M = TypeVar("M", bound=BaseModel)
Features = dict[str, Tensor]
"""What the frozen networks make of one example. It depends on nothing else, so it can be stored."""
Query = str | Sequence[Message]

_TEXT: TypeAdapter[str] = TypeAdapter(Text)
_MESSAGES: TypeAdapter[tuple[Message, ...]] = TypeAdapter(Messages)
_CALL_TOKENS = 1400
_EXAMPLES_AT_ONCE = 48


class Learner(ABC, Generic[P]):
    kinds: tuple[Kind, ...]
    """The kinds of task that it serves."""

    def __init__(self, name: str, fingerprint: str, keys: KeyNetwork) -> None:
        self.name = name
        self.fingerprint = fingerprint
        """Changes whenever stored features and states stop being valid."""
        self.keys = keys
        self.device: torch.device = keys.centre.device

    def adapt(self, examples: Iterable[Example | Mapping[str, Any]] | Any, labels: Any = None) -> TaskState:
        """Learns a task from its examples, from a DataFrame of them, or from texts and their `labels`.

        Dialogues and facts with no `time` count as said in the order given.
        """
        support = support_set(examples_of(examples, labels), stamp=True)
        self.check(support)
        kind = kind_of(support) if support else self.kinds[0]
        return run(self.learn(kind, support, run(self.encode_all(support))))

    def predict(
        self, state: TaskState, queries: Iterable[Query | Sequence[Mapping[str, str]]] | Any, **options: Any
    ) -> Predictions[P]:
        """One prediction for each query: a text, or for dialogue a list of messages. See `Options`.

        The queries may be an array, a Series or a DataFrame. A missing one gets None.
        """
        found = queries_of(queries)
        with _explained():
            checked = [(_TEXT if isinstance(q, str) else _MESSAGES).validate_python(q) for q in found if q is not None]
        return in_place(queries, found, run(self.answer(state, checked, validated(Options, **options))))

    def save_state(self, state: TaskState, path: str | Path) -> None:
        """Writes a state that this model made. It holds the examples' texts."""
        with replacing(Path(path)) as file:
            file.write(dump_state(state, self.fingerprint))

    def load_state(self, path: str | Path) -> TaskState:
        """Reads a state that this same model saved."""
        return parse_state(Path(path).read_bytes(), self.fingerprint, self.device)

    def check(self, examples: Sequence[Example]) -> list[int]:
        """Refuses examples that this model cannot learn from. Returns the rows of any that it barely reads."""
        if examples and (kind := kind_of(examples)) not in self.kinds:
            raise TaskConflictError(f"The model {self.name!r} does not serve {kind} tasks.")
        return []

    def learn(self, kind: Kind, examples: Sequence[Example], features: Sequence[Features]) -> Steps[TaskState]:
        """Writes the memory and runs the inner loop. `in_order` replaces the given order."""
        return (yield from self.extend_and_learn(kind, examples, features))[0]

    def extend_and_learn(
        self, kind: Kind, examples: Sequence[Example], features: Sequence[Features], memo: Memo | None = None
    ) -> Steps[tuple[TaskState, dict[int, Features]]]:
        """`learn`, also giving what `extend` made, for a caller that stores features.

        A caller that learns a task after each change to it passes the same `memo` each time. That only saves work.
        """
        if not examples:
            return TaskState(kind), {}
        fuller = yield from self.extend(examples, features)
        order = in_order(examples)
        examples, features = [examples[i] for i in order], [fuller.get(i, features[i]) for i in order]
        yield None
        return (yield from self._learn_again(kind, examples, features, memo)), fuller

    def encode_all(self, examples: Sequence[Example]) -> Steps[list[Features]]:
        return gather(map(self.encode, examples), _EXAMPLES_AT_ONCE, _CALL_TOKENS)

    def extend(self, examples: Sequence[Example], features: Sequence[Features]) -> Steps[dict[int, Features]]:
        """By row, fuller features that only some of a task's examples need. `learn` makes any that it is not given."""
        yield None
        return {}

    @abstractmethod
    def encode(self, example: Example) -> Steps[Features]:
        """An example's features. They must not vary by a bit with its batch, or rounding could flip an eviction."""

    @abstractmethod
    def answer(self, state: TaskState, queries: Sequence[Query], options: Options) -> Steps[list[P]]: ...

    @abstractmethod
    def _learn(self, kind: Kind, examples: Sequence[Any], features: Sequence[Features]) -> Steps[TaskState]: ...

    def _learn_again(
        self, kind: Kind, examples: Sequence[Any], features: Sequence[Features], memo: Memo | None
    ) -> Steps[TaskState]:
        """`_learn`. A model overrides it if some stages can be kept in a memo."""
        return self._learn(kind, examples, features)

    def _query_keys(self, inputs: Sequence[Tokens]) -> Steps[Tensor]:
        """Keys for query texts, in calls that a scheduler can merge with other requests'."""
        if len(inputs) == 1:
            return (yield from call(self.keys.rows, inputs, len(inputs[0])))[0][None]
        order = sorted(range(len(inputs)), key=lambda row: len(inputs[row]))
        keys: list[Tensor] = []
        for batch in in_batches((inputs[row] for row in order), len, _CALL_TOKENS):
            keys += yield from call(self.keys.rows, batch, sum(map(len, batch)))
        return torch.stack([key for _, key in sorted(zip(order, keys, strict=True), key=itemgetter(0))])

    def _support_states(self, inputs: Sequence[Tokens]) -> Steps[list[Tensor]]:
        """Token states for one example's texts. They share a batch with others only where that changes nothing."""
        states: list[Tensor] = []
        for batch in in_batches(inputs, len, _CALL_TOKENS):
            if self.keys.exported:
                states += yield from call(self.keys.states, batch, sum(map(len, batch)))
            else:
                states += self.keys.states(batch)
                yield None
        return states

    def _stack(self, features: Sequence[Features], name: str) -> Tensor:
        return torch.cat([columns[name].cpu() for columns in features]).to(self.device).float()


def joined(parts: Sequence[Mapping[str, Tensor]]) -> Features:
    """The rows of several parts' columns, one part after another."""
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def in_order(examples: Sequence[Example]) -> list[int]:
    """The examples' rows, oldest first. Hashes break ties, so that the order of posting makes no difference."""
    return sorted(
        range(len(examples)),
        key=lambda i: (getattr(examples[i], "seconds", 0), examples[i].digest, examples[i].identity),
    )


def validated(model: type[M], **fields: Any) -> M:
    with _explained():
        return model(**fields)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise InvalidInputError(describe_errors(error.errors())) from None


def evidence(state: TaskState, memory: Memory, reading: Neighbours) -> list[list[Evidence]]:
    """The slots that each query read."""
    distances = reading.squared_distances.clamp(min=0).sqrt().tolist()
    return [
        [
            Evidence(
                id=slot.id,
                text=slot.text,
                cue=slot.cue or None if state.kind == "dialogue" else None,
                aspect=slot.cue or None if state.kind != "dialogue" else None,
                label=slot.labels[0] if state.kind == "classification" else None,
                labels=list(slot.labels) if state.kind == "multilabel" else None,
                distance=distance,
            )
            for slot, distance in zip((memory.slots[row] for row in rows), nearest, strict=True)
        ]
        for rows, nearest in zip(reading.rows.tolist(), distances, strict=True)
    ]
