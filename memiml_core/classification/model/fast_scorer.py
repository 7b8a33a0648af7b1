"""The default classifier's scoring as an ONNX graph. For one query, torch's call overhead exceeds the arithmetic."""

import logging
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from memiml_core.backbones.graphs import Traceable, export, session
from memiml_core.classification.fitting.support import Support
from memiml_core.classification.model.across_tasks import Stacked, stack, unstack
from memiml_core.classification.model.imitating import ImitatingClassifier
from memiml_core.classification.model.network import Queries
from memiml_core.method.memory import Slot
from memiml_core.types.examples import Kind
from memiml_core.types.steps import run

_BY_LABEL = ("head", "ordinal_centroids", "sentiments", "prior", "value_rows", "value_bias", "absent", "term_logits")
_AXES = dict.fromkeys(_BY_LABEL, ("labels",)) | {
    "distances": ("slots",),
    "neighbours": ("slots",),
    "values": ("slots", "labels"),
}
_log = logging.getLogger("memiml")


def export_scoring(network: ImitatingClassifier) -> None:
    """Sets `network.exported`, if the graphs agree with `score` on tasks of other shapes than they were traced with."""
    scorers = {kind: _scorer(network, kind) for kind in network.kinds}
    for kind, scorer in scorers.items():
        example = _example(network, kind, [(2, 1), (4, 9)])
        if not torch.allclose(scorer(example), network.score(*unstack(kind, example)), atol=1e-4):
            _log.warning("The scoring graph differs from the model, so it is not used.")
            return
    network.exported.update(scorers.items())


def _example(network: ImitatingClassifier, kind: Kind, shapes: Sequence[tuple[int, int]]) -> Stacked:
    """A query to a random task for each pair of ways and shots."""
    tasks, generator = [], torch.Generator().manual_seed(0)
    for ways, shots in shapes:
        keys = normalize(torch.randn(ways * shots + 1, network.keys.size, generator=generator))
        slots = [Slot("", "", (str(row % ways),)) for row in range(ways * shots)]
        state = run(network.fit(Support.of(kind, slots, keys[1:])))
        tasks.append((state, Queries.of(state, [""], keys[:1], network.config.memory.neighbours)))
    return stack(tasks, network.scoring_weights)


def _scorer(network: ImitatingClassifier, kind: Kind) -> Callable[[Stacked], Tensor]:
    example = _example(network, kind, [(3, 2), (2, 1)])
    varying = {name: dict(enumerate(("queries", *_AXES.get(name, ())))) for name in example}

    def score(*inputs: Tensor) -> Tensor:
        return network.score(*unstack(kind, dict(zip(example, inputs, strict=True))))

    weights = torch.nn.ModuleList([network.theta, network.omega])
    graph = session(export(Traceable(weights, score), example, varying), threads=1)
    used = [given.name for given in graph.get_inputs()]
    return lambda stacked: torch.from_numpy(graph.run(None, {name: stacked[name].numpy() for name in used})[0])
