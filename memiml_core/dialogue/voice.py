"""Learns a voice from its dialogues and facts: the exchanges to quote, the token memory, and θ′."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize
from torch.utils.weak import WeakIdKeyDictionary

from memiml_core.dialogue.decoding.conditioned import ConditionedModel
from memiml_core.dialogue.decoding.decoder import Reply
from memiml_core.dialogue.decoding.engine import Engine
from memiml_core.dialogue.decoding.guard import standing_in
from memiml_core.dialogue.learner import DialogueLearner, Prepared
from memiml_core.dialogue.model.language_model import Voice
from memiml_core.dialogue.model.network import Columns, VoiceNetwork
from memiml_core.dialogue.prompt.exchanges import Exchange, cue_of, last_turn, passing_exchanges, without_repeats
from memiml_core.dialogue.prompt.layout import PromptBuilder, Quote, Transcript
from memiml_core.dialogue.prompt.privacy import private_words
from memiml_core.dialogue.prompt.quoting import by_priority, within_budget
from memiml_core.dialogue.remembering import encode_exchanges, features_of, remembered
from memiml_core.method.memory import Memory, Neighbours, Slot
from memiml_core.runtime.learner import Features, in_order, joined
from memiml_core.runtime.state import TaskState
from memiml_core.types.examples import Dialogue, Example, Fact, Kind, Message
from memiml_core.types.steps import Steps, collect, gather

_EARLIER_TURNS_WEIGHT = 0.35
_SURE_NOTES = 2
_PREFIX = "tokens."
_REMEMBERED: Any = WeakIdKeyDictionary()
"""Each example's exchanges, for as long as its features live. A service keeps those between a task's writes."""


class Retrieved(NamedTuple):
    key: Tensor
    quotes: list[Quote]
    """The likeliest to help first."""
    rows: dict[Quote, tuple[float, int]]
    """For those from the memory: the squared distance and the row."""


class VoiceLearner(DialogueLearner):
    def __init__(self, network: VoiceNetwork, fingerprint: str) -> None:
        engine = Engine(network.theta.model, network.infer, network.next_tokens, network.config.plausibility)
        super().__init__(network.config.name, fingerprint, network.keys, engine, network.theta.confidence)
        self.network = network
        self.builder = PromptBuilder(self.model.tokenizer, network.config.context_tokens)

    def encode(self, example: Example) -> Steps[Features]:
        assert isinstance(example, Dialogue | Fact)
        return features_of(self.keys, self._support_states, self.network.theta.tagger, example)

    def extend(self, examples: Sequence[Any], features: Sequence[Features]) -> Steps[dict[int, Features]]:
        """Gives token slots to the latest dialogues that lack them. The backbone is too slow to read an archive."""
        read = yield from collect(self.read_closely(examples, features))
        missing = [(row, windows) for row, windows in read if _PREFIX + "tokens" not in features[row]]
        slots = yield from gather((self._token_slots(windows) for _, windows in missing), width=4, cost=3072)
        return {row: features[row] | found for (row, _), found in zip(missing, slots, strict=True)}

    def read_closely(
        self, examples: Sequence[Dialogue | Fact], features: Sequence[Features]
    ) -> Iterator[tuple[int, list[Transcript]]]:
        """The latest dialogues until the inner loop's budget is spent, each as its windows within that budget."""
        room = budget = self.network.config.inner_loop.budget
        for row in reversed(in_order(examples)):
            if room > 0 and isinstance(examples[row], Dialogue):
                exchanges = (exchange for exchange, _ in remembered(examples[row], features[row]))
                windows, size = [], 0
                for window in self.builder.windows(exchanges):
                    windows.append(window)
                    if (size := size + len(window.ids)) >= budget:
                        break
                room -= size
                yield row, windows

    def write_memory(self, examples: Sequence[Dialogue | Fact], features: Sequence[Features]) -> Steps[TaskState]:
        """The exchanges to search, facts first, and the words that the guard needs. The examples come oldest first."""
        latest: dict[tuple[bool, Exchange], tuple[int, str]] = {}
        names, order = [], 0
        for example, found in zip(examples, features, strict=True):
            if (lines := _REMEMBERED.get(found["details"])) is None:
                lines = _REMEMBERED[found["details"]] = yield from collect(remembered(example, found))
            identity, is_said = example.identity, isinstance(example, Dialogue)
            for exchange, private in lines:
                latest[is_said, exchange] = order, identity
                names += private
                order += 1
            yield None
        # A full memory keeps its facts, then the latest exchanges.
        kept = sorted(latest, key=lambda entry: (entry[0], -latest[entry][0]))[: self.network.config.memory.capacity]
        orders = torch.tensor([latest[entry][0] for entry in kept], device=self.device)
        yield None
        slots = [Slot(latest[entry][1], entry[1].text, (), entry[1].cue) for entry in kept]
        yield None
        memory = Memory(slots, normalize(self._stack(features, "keys")[orders]), orders=orders)
        yield None
        lines = [slot.text for slot in slots]
        words = {"standing": (yield from standing_in(lines)), "private": (yield from private_words(names, lines))}
        facts = torch.tensor(sum(not is_said for is_said, _ in kept))
        return TaskState("dialogue", memory, {"facts": facts}, words=words)

    def _learn(self, kind: Kind, examples: Sequence[Dialogue | Fact], features: Sequence[Features]) -> Steps[TaskState]:
        state = yield from self.write_memory(examples, features)
        read = [features[row] for row, _ in (yield from collect(self.read_closely(examples, features)))]
        slots = [{n.removeprefix(_PREFIX): c for n, c in found.items() if n.startswith(_PREFIX)} for found in read]
        if read:
            state.weights.update((yield from self.adapt_to(slots, [found["keys"] for found in read])))
        return state

    def adapt_to(
        self, dialogues: Sequence[Columns], keys: Sequence[Tensor], second_order: bool = False
    ) -> Steps[dict[str, Tensor]]:
        """θ′ and the token memory, from some dialogues' slots and their exchanges' keys. The latest comes first."""
        dialogues, keys, numbered, offset = dialogues[::-1], keys[::-1], [], 0
        for columns, exchange_keys in zip(dialogues, keys, strict=True):
            numbered.append({name: c.to(self.device) for name, c in columns.items()})
            numbered[-1]["lines"] = numbered[-1]["lines"] + offset
            offset += len(exchange_keys)
        user = yield from self.network.adapt(numbered, second_order)
        return user | {"exchange_keys": torch.cat([k.to(self.device) for k in keys]).float()}

    def prepare(self, state: TaskState, context: Sequence[Message], notes: Sequence[str] = ()) -> Steps[Prepared]:
        config, context = self.network.config, without_repeats(context)
        key, offered, rows = yield from self.retrieve(state, context, notes)
        quotes = within_budget(self.builder, offered, config.most_quotes, config.quote_tokens)
        found = sorted(rows[quote] for quote in quotes if quote in rows)
        read = Neighbours(
            torch.tensor([[row for _, row in found]]), torch.tensor([[distance for distance, _ in found]])
        )
        prompt = self.builder.prompt(quotes, context)
        voice = Voice(state.weights, state.weights["exchange_keys"] @ key) if "rows" in state.weights else None
        return Prepared(ConditionedModel(self.engine, prompt, voice), key, read)

    def merits(self, replies: Sequence[Reply]) -> list[float]:
        merits: list[float] = self.network.theta.critic(torch.stack([reply.summary for reply in replies])).tolist()
        return merits

    def retrieve(self, state: TaskState, context: Sequence[Message], notes: Sequence[str] = ()) -> Steps[Retrieved]:
        """What a reply could draw on: the memory, the notes, and what was said before the prompt's part of the talk."""
        # "And you?" is about whatever came just before it.
        earlier = context[: -len(last_turn(context))]
        keys = yield from self.keys_of([cue_of(part) for part in (context, earlier) if part])
        key = normalize(keys[0] + _EARLIER_TURNS_WEIGHT * keys[1:].sum(0), dim=0)
        rows = {}
        if memory := state.memory:
            facts = int(state.weights["facts"])
            for is_fact, among in ((True, range(facts)), (False, range(facts, len(memory.slots)))):
                read = memory.read(key[None], self.network.config.memory.neighbours, among)
                orders = memory.columns["orders"][read.rows[0]].tolist()
                for row, distance, order in zip(
                    read.rows[0].tolist(), read.squared_distances[0].tolist(), orders, strict=True
                ):
                    rows[Quote(Exchange(memory.slots[row].cue, memory.slots[row].text), is_fact, order)] = distance, row
        distances = {quote: distance for quote, (distance, _) in rows.items()}
        if passing := self._passing(context, notes):
            keys, _ = yield from encode_exchanges(self.keys, self._support_states, [q.exchange for q in passing])
            distances |= dict(zip(passing, (2 - 2 * keys @ key).tolist(), strict=True))
        nearest = sorted(distances, key=distances.__getitem__)
        # A note is given for this very reply, so some are quoted however far they seem.
        noted = [quote for quote in nearest if quote.is_fact and quote not in rows][:_SURE_NOTES]
        return Retrieved(key, noted + by_priority([quote for quote in nearest if quote not in noted]), rows)

    def _passing(self, context: Sequence[Message], notes: Sequence[str]) -> list[Quote]:
        """What only this request holds. It is later than all that is stored, and this partner's own."""
        noted, said = passing_exchanges(context[: len(context) - self.builder.shown(context)], notes)
        both = [(exchange, True) for exchange in noted] + [(exchange, False) for exchange in said]
        return [Quote(exchange, is_fact, order) for order, (exchange, is_fact) in enumerate(both, start=2**40)]

    def _token_slots(self, windows: Sequence[Transcript]) -> Steps[Features]:
        parts = []
        for window in windows:
            parts.append(self.network.project((yield from self.network.observe(window))))
        return {_PREFIX + name: c.half() if c.is_floating_point() else c for name, c in joined(parts).items()}
