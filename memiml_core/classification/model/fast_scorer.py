"""A single query's recall and scoring as ONNX graphs. For one query, torch's call overhead exceeds the arithmetic."""

import logging
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from memiml_core.backbones.exported.compiled import as_bytes, as_tensor, compiled
from memiml_core.backbones.exported.graphs import Traceable, export, session
from memiml_core.classification.fitting.familiarity import with_familiarity
from memiml_core.classification.fitting.support import Support
from memiml_core.classification.model.across_tasks import Stacked, stack, unstack
from memiml_core.classification.model.imitating import ImitatingClassifier
from memiml_core.classification.model.network import Queries
from memiml_core.classification.single_queries import SingleQueries, SingleQuery
from memiml_core.method.memory import Slot
from memiml_core.types.examples import Kind
from memiml_core.types.steps import run

Function = Callable[[Stacked], Sequence[Tensor]]
Shapes = Sequence[tuple[int, int]]
"""The ways and shots of some tasks."""

_TRACED, _CHECKED = [(3, 2), (2, 1)], [(2, 1), (4, 9), (3, 3)]
_log = logging.getLogger("memiml")


def export_scoring(singles: SingleQueries, identity: object) -> None:
    """Gives a classifier its graphs, if they agree with it on tasks of other shapes than they were traced with.

    `identity` stands for its config and weights.
    """
    network = singles.network
    weights = nn.ModuleList([network.theta, network.omega])

    def to_score(kind: Kind, shapes: Shapes) -> Stacked:
        neighbours, queries = network.config.memory.neighbours, _random_queries(network, kind, shapes)
        tasks = [(state, Queries.of(state, [text], key[None], neighbours)) for state, text, key in queries]
        return stack(tasks, network.scoring_weights)

    def score(kind: Kind, stacked: Stacked) -> list[Tensor]:
        return [network.score(*unstack(kind, stacked))]

    def to_recall(shapes: Shapes) -> Stacked:
        return singles.stack(_random_queries(network, "classification", shapes))

    singles.exported = _graph(("recall", identity), weights, singles.recall, to_recall)
    graphs = {k: _graph((k, identity), weights, partial(score, k), partial(to_score, k)) for k in network.kinds}
    if all(graphs.values()):
        network.exported.update({kind: partial(_first_output, graph) for kind, graph in graphs.items() if graph})


def _graph(
    name: object, weights: nn.Module, function: Function, inputs: Callable[[Shapes], Stacked]
) -> Function | None:
    def build() -> dict[str, Tensor]:
        example, check = inputs(_TRACED), inputs(_CHECKED)
        varying = {name: {axis: f"{name}_{axis}" for axis in range(x.ndim)} for name, x in example.items()}
        traced = Traceable(weights, lambda *given: tuple(function(dict(zip(example, given, strict=True)))))
        expected = {f"output_{number}": output for number, output in enumerate(function(check))}
        graph = as_tensor(export(traced, example, varying))
        return {name: tensor.clone() for name, tensor in (check | expected).items()} | {"graph": graph}

    parts = compiled(name, (), build)
    graph = session(as_bytes(parts["graph"]), threads=1)
    used = [given.name for given in graph.get_inputs()]

    def run_graph(stacked: Stacked) -> list[Tensor]:
        return list(map(torch.from_numpy, graph.run(None, {name: stacked[name].numpy() for name in used})))

    if all(torch.allclose(found, parts[f"output_{n}"], atol=1e-4) for n, found in enumerate(run_graph(parts))):
        return run_graph
    _log.warning("A scoring graph differs from the model, so it is not used.")
    return None


def _first_output(graph: Function, stacked: Stacked) -> Tensor:
    return graph(stacked)[0]


def _random_queries(network: ImitatingClassifier, kind: Kind, shapes: Shapes) -> list[SingleQuery]:
    queries, generator = [], torch.Generator().manual_seed(0)
    for ways, shots in shapes:
        keys = normalize(torch.randn(ways * shots + 1, network.keys.size, generator=generator))
        slots = [Slot("", f"text {row}", (str(row % ways),)) for row in range(ways * shots)]
        support = Support.of(kind, slots, keys[1:])
        state = with_familiarity(run(network.fit(support)), network.keys, support, network.config.guided)
        queries.append(SingleQuery(state, f"a text {shots}", keys[0]))
    return queries
