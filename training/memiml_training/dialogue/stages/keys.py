"""Stage one: a message should find the exchanges that a reply draws on, and the tagger a partner's details."""

import random
import re
from collections import defaultdict
from collections.abc import Sequence

from torch import Tensor
from torch.nn.functional import softplus

from memiml_core.dialogue.model.tagger import THRESHOLD, DetailTagger
from memiml_core.dialogue.prompt.exchanges import Exchange, cue_of, sentences
from memiml_core.dialogue.prompt.privacy import KINDS, Detail
from memiml_core.dialogue.remembering import ExchangeBatch
from memiml_core.method.keys import KeyNetwork
from memiml_core.types.examples import Message
from memiml_training.dialogue.episodes import Curriculum, Episode
from memiml_training.dialogue.marks import Marked, kinds_of, marked_in, tagging_loss
from memiml_training.engine.encoding import centre_keys, encode
from memiml_training.engine.recipe import Schedule
from memiml_training.engine.stages import Figures, Run, trainable

_SCALE, _ANCHOR = 15.0, 2.0
_ANCHORED_CUES, _ANCHORS_A_STEP = 2000, 4
_UNMARKED_EXCHANGES = 8
_GREETED_BY_NAME = re.compile(r"(?:@\w+ )*(?:Hi|Hey|Hello)(?: there)?,? (?!There|Again)([A-Z][a-z]+) ?[,.!-]")


class KeyStage:
    def __init__(
        self, run: Run, network: KeyNetwork, tagger: DetailTagger, curriculum: Curriculum, splice: bool = False
    ) -> None:
        """With `splice`, real text gets details too. Otherwise the tagger learns that what looks real has none."""
        self._splice, self._marked_lines = splice, list[tuple[str, Sequence[Detail]]]()
        self._run, self._network, self._tagger, self._curriculum = run, network, tagger, curriculum
        self._values: dict[int, list[str]] = defaultdict(list)
        for speaker in dict.fromkeys(e.speaker for _, episodes in curriculum.training for e in episodes):
            for text, details in (speaker.details or {}).items():
                self._marked_lines += [(text, details)] * bool(details)
                for start, end, kind in details:
                    self._values[kind].append(text[start:end])

    def fit(self, name: str, schedule: Schedule, centre: bool) -> None:
        run, network = self._run, self._network
        plan = self._curriculum.plan(schedule.steps * schedule.batch)
        cues = [network.windows(_cue(episode.excerpts[0].messages))[-1] for episode in plan[:_ANCHORED_CUES]]
        if centre:
            centre_keys(run, network, cues)
        starting = encode(run, network, cues)

        def loss(number: int, rng: random.Random) -> Tensor:
            # Holding some keys near where they started keeps them good for subjects that no training voice has.
            rows = [rng.randrange(len(cues)) for _ in range(_ANCHORS_A_STEP)]
            with run.autocast():
                drift: Tensor = 1 - (network([cues[row] for row in rows]) * starting[rows]).sum(1).mean()
            scores, relevant, logits, kinds = self._outputs(plan[number], rng)
            return _ranking_loss(scores, relevant) + tagging_loss(logits, kinds) / 50 + _ANCHOR * drift

        weights = trainable(keys=network, tagger=self._tagger)
        run.stage(name, schedule, weights, loss, self._validate, lambda weight: 0.1 if "centre" in weight else 1.0)

    def _outputs(self, episode: Episode, rng: random.Random | None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Each query's scores for the past exchanges and which are relevant; each word's logits and its kind."""
        speaker, network = episode.speaker, self._network
        marked = marked_in(speaker, speaker.past)
        if self._splice and speaker.details is None:
            marked = [self._with_details(rng, each) for each in marked]
        if rng:
            marked = [self._varied(rng, each) for each in marked]
            marked = marked if speaker.details else rng.sample(marked, min(len(marked), _UNMARKED_EXCHANGES))
        queries = [excerpt for excerpt in episode.excerpts if excerpt.topics]
        cues = [network.windows(_cue(query.messages))[-1] for query in queries]
        batch = ExchangeBatch(network, [each.exchange for each in marked] or [Exchange("", "Hello.")])
        with self._run.autocast():
            states = network.states([*batch.inputs, *cues])
        keys = batch.keys(states[: len(batch.inputs)])[: len(marked)]
        scores = _SCALE * (network.pool(states[len(batch.inputs) :]) if cues else keys[:0]) @ keys.T
        relevant = [[bool(query.topics & each.topics) for each in marked] for query in queries]
        kinds = [kind for each, encoded in zip(marked, batch.encoded, strict=False) for kind in kinds_of(each, encoded)]
        logits = self._tagger(batch.encoded, states[: len(batch.encoded)])[: len(kinds)]
        return scores, scores.new_tensor(relevant).view(scores.shape).bool(), logits, logits.new_tensor(kinds).long()

    def _with_details(self, rng: random.Random | None, marked: Marked) -> Marked:
        """A real exchange with the name that it greets marked, or at times with a written line's details set in it."""
        cue, text = marked.exchange
        if greeted := _GREETED_BY_NAME.match(text):
            return Marked(marked.exchange, ((), [Detail(*greeted.span(1), KINDS.index("name"))]))
        if marked.details is None or rng is None or rng.random() < 0.6:
            return marked
        line, details = rng.choice(self._marked_lines)
        pieces = sentences(text)
        place = rng.randint(0, len(pieces))
        offset = sum(len(piece) + 1 for piece in pieces[:place])
        moved = [Detail(start + offset, end + offset, kind) for start, end, kind in details]
        return Marked(Exchange(cue, " ".join([*pieces[:place], line, *pieces[place:]])), ((), moved))

    def _varied(self, rng: random.Random, marked: Marked) -> Marked:
        """The exchange with other details of the same kinds, so that the tagger goes by context and not by rote."""
        if not marked.details:
            return marked
        is_lower, texts, all_details = rng.random() < 0.15, [], []
        for text, details in zip(marked.exchange, marked.details, strict=True):
            written, done, moved = "", 0, []
            for start, end, kind in details:
                value = rng.choice(self._values[kind]) if rng.random() < 0.7 else text[start:end]
                value = re.sub(r"\d", lambda _: str(rng.randrange(10)), value)
                written += text[done:start]
                moved.append(Detail(len(written), len(written) + len(value), kind))
                written, done = written + value, end
            written += text[done:]
            texts.append(written.lower() if is_lower and len(written.lower()) == len(written) else written)
            all_details.append(moved)
        return Marked(Exchange(*texts), tuple(all_details), marked.topics)

    def _validate(self) -> Figures:
        found, flagged, is_private = [], [], []
        for episode in (episode for episodes in self._curriculum.validation.values() for episode in episodes):
            scores, relevant, logits, kinds = self._outputs(episode, None)
            ranks = scores.argsort(1, descending=True).argsort(1)
            found += (ranks < relevant.sum(1, keepdim=True))[relevant].tolist()
            flagged += (logits.softmax(1)[kinds >= 0, 0] < 1 - THRESHOLD).tolist()
            is_private += (kinds[kinds >= 0] > 0).tolist()
        caught = sum(map(min, flagged, is_private))
        return {
            "% relevant at the top": 100 * sum(found) / max(1, len(found)),
            "% of private words found": 100 * caught / max(1, sum(is_private)),
            "% of found words private": 100 * caught / max(1, sum(flagged)),
        }


def _cue(messages: Sequence[Message]) -> str:
    """What the last reply answers."""
    return cue_of(messages[: max((turn for turn, m in enumerate(messages) if m.role == "user"), default=0) + 1])


def _ranking_loss(scores: Tensor, relevant: Tensor) -> Tensor:
    """Every relevant exchange, an outdated one too, should come before all the others."""
    others = scores.masked_fill(relevant, -1e4).logsumexp(1, keepdim=True)
    return (softplus(others - scores) * relevant).sum() / relevant.sum().clamp(min=4)
