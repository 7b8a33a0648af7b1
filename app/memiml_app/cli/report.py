"""`memiml tasks report`"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from memiml_app.cli.terminal import (
    AsJson,
    AspectColumn,
    Encoding,
    Header,
    Key,
    LabelColumn,
    LabelNames,
    LabelSeparator,
    Sheet,
    SkipUnlabelled,
    Task,
    TextColumn,
    Url,
    connected,
    note,
    read_options,
    say,
    show_json,
    show_table,
)
from memiml_app.client import DEFAULT_URL, Client, ServiceError
from memiml_app.files.examples import read_examples, with_places
from memiml_app.files.options import ReadOptions
from memiml_app.files.sources import Source
from memiml_core.types.errors import InvalidInputError
from memiml_core.types.examples import Judged
from memiml_core.types.reports import Interval, Mistake, Report

_SHOWN_MISTAKES, _SHOWN_LENGTH = 20, 100
_COVERAGES = (0.25, 0.5, 0.75, 0.9, 1)


def report(
    context: typer.Context,
    task: Task,
    against: Annotated[Path | None, typer.Option(help="Score it against this labelled file instead.")] = None,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    aspect_column: AspectColumn = None,
    label_separator: LabelSeparator = None,
    label_names: LabelNames = None,
    skip_unlabelled: SkipUnlabelled = False,
    header: Header = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    url: Url = DEFAULT_URL,
    api_key: Key = None,
    as_json: AsJson = False,
) -> None:
    """How well the task should do on new texts, its commonest mistakes, and examples that look mislabelled."""
    with connected(url, api_key) as client:
        found = _evaluate(client, task, against, read_options(context)) if against else client.report(task)
    show_json(found) if as_json else _show(found)


def _evaluate(client: Client, task: str, path: Path, how: ReadOptions) -> Report:
    info = client.task(task)
    found = read_examples(Source.at(path), how, info.labels, info.kind)
    for message in found.notes:
        note(message)
    if not (rows := [row for row, example in enumerate(found.examples) if isinstance(example, Judged)]):
        raise InvalidInputError(f"{path} has no texts with labels.")
    try:
        return client.evaluate(task, [found.examples[row] for row in rows])
    except ServiceError as error:
        raise ServiceError(with_places(str(error), [found.places[row] for row in rows]), error.status) from None


def _show(found: Report) -> None:
    say(f"{found.verdict}\n")
    figures = [
        ("F1", found.f1, found.f1_interval),
        ("precision", found.precision, None),
        ("recall", found.recall, None),
        ("accuracy" if found.f1 is None else "exactly right", found.accuracy, found.accuracy_interval),
        ("balanced accuracy", found.balanced_accuracy if found.f1 is None else None, found.balanced_accuracy_interval),
    ]
    shown = ((name, _share(value), _span(interval)) for name, value, interval in figures if value is not None)
    show_table(["measure", "value", "90% interval"], shown)
    _section(
        ["label", "examples", "recall", "90% interval", "precision"],
        [
            (x, f.examples, _share(f.accuracy), _span(f.accuracy_interval), _share(f.precision))
            for x, f in found.labels.items()
        ],
    )
    for heading, mistakes in (("missed", found.missed), ("wrongly given", found.extra)):
        _section([heading, "times", "such as"], [(m.label, m.count, _instance(m)) for m in mistakes[:_SHOWN_MISTAKES]])
    confusions = found.confusions[:_SHOWN_MISTAKES] if found.f1 is None else []
    _section(
        ["label", "taken for", "times", "such as"], [(c.label, c.predicted, c.count, _instance(c)) for c in confusions]
    )
    if found.conclusive:
        points = dict.fromkeys(next(p for p in found.coverage if p.coverage >= least) for least in _COVERAGES)
        _section(
            ["confidence at least", "answered", "right"],
            [(f"{p.confidence:.3f}", _share(p.coverage), _share(p.precision)) for p in points],
        )
    _section(
        ["perhaps mislabelled", "label", "predicted"],
        [(s.text, "; ".join(s.labels), "; ".join(s.predicted)) for s in found.mislabelled],
    )
    _section(["taught with different labels", "labels"], [(c.text, "; ".join(c.labels)) for c in found.contradictions])


def _section(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    if rows:
        say("")
        show_table(header, rows)


def _instance(mistake: Mistake) -> str:
    text = " ".join(mistake.examples[0].text.split())
    return text if len(text) <= _SHOWN_LENGTH else f"{text[: _SHOWN_LENGTH - 1]}…"


def _share(value: float | None) -> str:
    return "" if value is None else f"{value:.0%}"


def _span(interval: Interval | None) -> str:
    return f"{interval[0]:.0%} to {interval[1]:.0%}" if interval else ""
