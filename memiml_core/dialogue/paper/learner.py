"""Learns a voice as the paper does: a memory of lines with their values, and θ′."""

from collections.abc import Sequence

from torch import Tensor

from memiml_core.dialogue.decoding.conditioned import ConditionedModel
from memiml_core.dialogue.decoding.engine import Engine
from memiml_core.dialogue.decoding.guard import standing_in
from memiml_core.dialogue.learner import DialogueLearner, Prepared
from memiml_core.dialogue.model.confidence import Confidence
from memiml_core.dialogue.paper.network import GeneratorNetwork
from memiml_core.dialogue.paper.quoting import choose_lines
from memiml_core.dialogue.paper.transcript import LINE_LENGTH, RetrievedLine, question_of
from memiml_core.dialogue.prompt.exchanges import Exchange, cue_of, exchanges_of
from memiml_core.method.keys import Tokens
from memiml_core.method.memory import Memory, Slot
from memiml_core.runtime.learner import Features, joined
from memiml_core.runtime.state import TaskState
from memiml_core.types.examples import Dialogue, Example, Fact, Kind, Message
from memiml_core.types.steps import Steps, collect

_LINES_AT_ONCE = 64


class PaperLearner(DialogueLearner):
    def __init__(self, network: GeneratorNetwork, fingerprint: str) -> None:
        confidence = Confidence().requires_grad_(False)
        engine = Engine(network.theta.model, network.infer)
        super().__init__(network.config.name, fingerprint, network.keys, engine, confidence)
        self.network, self.default_beams = network, network.config.beams

    def encode(self, example: Example) -> Steps[Features]:
        assert isinstance(example, Dialogue | Fact)
        lines, parts = (yield from collect(exchanges_of(example, LINE_LENGTH))), []
        for start in range(0, len(lines), _LINES_AT_ONCE):
            parts.append((yield from self.slots_of(lines[start : start + _LINES_AT_ONCE])))
        return {name: column.half() for name, column in joined(parts).items()}

    def slots_of(self, lines: Sequence[Exchange]) -> Steps[Features]:
        """Each line's key, its cue's key, and its value. ω maps the second to the third."""
        inputs = [*map(self.passage, lines), *(self.keys.windows(cue or text)[-1] for cue, text in lines)]
        states = [tokens.detach() for tokens in (yield from self._support_states(inputs))]
        keys, cues = self.keys.pool(states).detach().split(len(lines))
        return {"keys": keys, "cues": cues, "values": self.network.theta.values(states[: len(lines)])}

    def write_memory(self, examples: Sequence[Dialogue | Fact], features: Sequence[Features]) -> Steps[Memory]:
        candidates: list[tuple[Slot, bool]] = []
        for example in examples:
            identity, is_fact = example.identity, isinstance(example, Fact)
            candidates += [(Slot(identity, text, cue=cue), is_fact) for cue, text in exchanges_of(example, LINE_LENGTH)]
            yield None
        # A line that is said often takes one slot, a fact's if there is one.
        facts_last = sorted(enumerate(candidates), key=lambda entry: entry[1][1])
        rows = sorted({(s.text, question_of(Exchange(s.cue, s.text))): row for row, (s, _) in facts_last}.values())
        return (
            yield from Memory.write(
                self.network.config.memory.capacity,
                [candidates[row][0] for row in rows],
                pinned=[index for index, row in enumerate(rows) if candidates[row][1]],
                **{name: self._stack(features, name)[rows] for name in ("keys", "cues", "values")},
            )
        )

    def _learn(self, kind: Kind, examples: Sequence[Dialogue | Fact], features: Sequence[Features]) -> Steps[TaskState]:
        memory = yield from self.write_memory(examples, features)
        user = yield from self.network.adapt(reversed(examples))
        return TaskState(
            "dialogue", memory, dict(user), words={"standing": (yield from standing_in([s.text for s in memory.slots]))}
        )

    def prepare(self, state: TaskState, context: Sequence[Message], notes: Sequence[str] = ()) -> Steps[Prepared]:
        key = yield from self.keys_of([cue_of(context)])
        nearest, value, read = None, None, []
        if state.memory:
            nearest, value = self.network.recall(state.memory, key)
            slots = (state.memory.slots[row] for row in nearest.rows[0].tolist())
            exchanges = (Exchange(slot.cue, slot.text) for slot in slots)
            read = list(map(RetrievedLine, exchanges, (1 - nearest.squared_distances[0] / 2).tolist()))

        def cosines(lines: Sequence[Exchange]) -> Steps[Tensor]:
            return (yield from self._query_keys([self.passage(line) for line in lines])) @ key[0]

        quotes, hints = yield from choose_lines(self.network.config, read, notes, context, cosines)
        prompt = self.network.theta.model.prompt_builder.prompt(quotes, context, hints)
        model = ConditionedModel(self.engine, prompt, value=value, user=state.weights)
        return Prepared(model, key[0], nearest)

    def passage(self, line: Exchange) -> Tokens:
        """The input by which a query finds a line."""
        return self.keys.windows(f"{question_of(line)} {line.text}".strip(), self.keys.config.line_prefix)[0]
