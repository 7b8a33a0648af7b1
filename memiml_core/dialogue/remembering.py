"""Turns a voice's examples into the exchanges that it is remembered by: their keys, and their partners' details."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from memiml_core.dialogue.model.tagger import DetailTagger, EncodedExchange
from memiml_core.dialogue.prompt.exchanges import Exchange, exchanges_of
from memiml_core.dialogue.prompt.privacy import KINDS, Detail, completed, redacted
from memiml_core.method.keys import KeyNetwork, Tokens
from memiml_core.runtime.learner import Features
from memiml_core.types.examples import Dialogue, Fact
from memiml_core.types.steps import Steps, collect

Encode = Callable[[Sequence[Tokens]], Steps[list[Tensor]]]
"""Gives the key network's token states."""

_EXCHANGES_AT_ONCE = 32
_IN_WORDS = (KINDS.index("name"), KINDS.index("address"))


class ExchangeBatch:
    """The key network's inputs for some exchanges: each whole, then each cue alone."""

    def __init__(self, network: KeyNetwork, exchanges: Sequence[Exchange]) -> None:
        self._network, self._exchanges = network, exchanges
        self.encoded = [EncodedExchange.of(network, exchange) for exchange in exchanges]
        self._cues = list(dict.fromkeys(cue for cue, _ in exchanges if cue))
        self.inputs = [e.ids for e in self.encoded] + [network.windows(cue)[-1] for cue in self._cues]

    def keys(self, states: Sequence[Tensor]) -> Tensor:
        """A key is the sum of the line's and the cue's, so that a message finds it by either."""
        count = len(self.encoded)
        lines = [tokens[e.line_start :] for e, tokens in zip(self.encoded, states, strict=False)]
        pooled = self._network.pool([*lines, *states[count:]])
        rows = [count + self._cues.index(cue) if cue else row for row, (cue, _) in enumerate(self._exchanges)]
        return normalize(pooled[:count] + pooled[rows])


def encode_exchanges(
    network: KeyNetwork, encode: Encode, exchanges: Sequence[Exchange], tagger: DetailTagger | None = None
) -> Steps[tuple[Tensor, list[list[Detail]]]]:
    """The exchanges' keys and, given a tagger, the details in each of their texts."""
    keys, details = [], list[list[Detail]]()
    for start in range(0, len(exchanges), _EXCHANGES_AT_ONCE):
        batch = ExchangeBatch(network, exchanges[start : start + _EXCHANGES_AT_ONCE])
        states = yield from encode(batch.inputs)
        with torch.no_grad():
            keys.append(batch.keys(states))
            details += tagger.details(batch.encoded, states[: len(batch.encoded)]) if tagger else ()
    return torch.cat(keys), details


def features_of(network: KeyNetwork, encode: Encode, tagger: DetailTagger, example: Dialogue | Fact) -> Steps[Features]:
    """`keys` has a row for each exchange. A row of `details` is a text's number, then a `Detail` of it."""
    exchanges, is_fact = (yield from collect(exchanges_of(example))), isinstance(example, Fact)
    keys, tagged = yield from encode_exchanges(network, encode, exchanges, None if is_fact else tagger)
    details = [] if is_fact else (yield from completed(exchanges, tagged))
    rows = [(number, *detail) for number, found in enumerate(details) for detail in found]
    return {"keys": keys.half(), "details": torch.tensor(rows, dtype=torch.int32).view(-1, 4)}


def remembered(example: Dialogue | Fact, features: Features) -> Iterator[tuple[Exchange, list[str]]]:
    """Each exchange without its partner's details, with those of the details that are names or addresses."""
    details = defaultdict(list)
    for number, *detail in features["details"].tolist():
        details[number].append(Detail(*detail))
    for row, exchange in enumerate(exchanges_of(example)):
        sides = [(text, details.get(2 * row + side, ())) for side, text in enumerate(exchange)]
        names = [text[start:end] for text, found in sides for start, end, kind in found if kind in _IN_WORDS]
        yield Exchange(*(redacted(text, found) for text, found in sides)), names
