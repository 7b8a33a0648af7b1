"""`memiml predict`"""

import heapq
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import TypeAdapter, ValidationError

from memiml_app.cli.sending import batches
from memiml_app.cli.terminal import (
    AsJson,
    Encoding,
    Key,
    Sheet,
    Task,
    TextColumn,
    Url,
    connected,
    note,
    progress,
    say,
    show_json,
    show_table,
)
from memiml_app.client import DEFAULT_URL, Client, ReplyOptions
from memiml_app.files.sources import Row, Source
from memiml_app.files.tables import TEXT, Table, as_text, find_table, naming
from memiml_app.files.writing import check_destination, write_rows
from memiml_core.types.errors import InvalidInputError
from memiml_core.types.examples import Kind, Text, describe_errors
from memiml_core.types.predictions import LabelPrediction, ReplyPrediction

Prediction = LabelPrediction | ReplyPrediction

_FIELDS: dict[Kind, tuple[str, ...]] = {
    "classification": ("label", "confidence", "abstain"),
    "multilabel": ("labels", "confidence", "abstain"),
    "dialogue": ("reply",),
}
_TEXT: TypeAdapter[str] = TypeAdapter(Text)


def predict(
    task: Task,
    texts: Annotated[list[str] | None, typer.Argument(help="Texts to label or reply to.", metavar="[TEXT]...")] = None,
    source: Annotated[Path | None, typer.Option("--input", "-i", help="A file of texts instead.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The input's rows, with the answers.")] = None,
    review: Annotated[Path | None, typer.Option(help="Also write the least certain rows here, to correct.")] = None,
    review_rows: Annotated[int, typer.Option(min=1, help="How many.")] = 30,
    suggestions: Annotated[int, typer.Option("--suggestions", "-n", min=1, help="Distinct replies to a text.")] = 1,
    evidence: Annotated[bool, typer.Option("--evidence", help="Show the memories behind each text's answer.")] = False,
    text_column: TextColumn = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    url: Url = DEFAULT_URL,
    api_key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Label texts or reply to them: a few given here, or a file of any length."""
    with connected(url, api_key) as client:
        if bool(texts) == bool(source) or bool(source) != bool(output) or (review and not source):
            raise InvalidInputError("Give either some texts, or --input FILE and --output FILE.")
        if not (source and output):
            answer = client.predict(task, texts or (), **ReplyOptions(n=suggestions, evidence=evidence))
            return show_json(answer) if as_json else show_predictions(texts or (), answer.predictions)
        destinations = [output, *([review] if review else [])]
        for path in destinations:
            check_destination(path)
        if len({path.resolve() for path in (source, *destinations)}) <= len(destinations):
            raise InvalidInputError("--input, --output and --review must be different files.")
        with naming(file := Source.at(source)):
            column = TEXT._replace(named=text_column)
            table = find_table(file, [column], sheet, encoding)
            job = _FileJob(client, task, table, table.column(column) or 0)
        summary = job.write(output, review, review_rows)
    if as_json:
        return show_json(summary)
    say(f"Wrote {summary['rows']:,} rows to {output}.")
    if summary["abstained"]:
        note(f"{summary['abstained']:,} are unlike the task's examples, and are marked `abstain`.")
    if review:
        separator = " --label-separator ';'" * (job.kind == "multilabel")
        note(f"Correct the labels in {review}, then run: memiml teach {task} {review}{separator}")
    return show_table(["label", "rows"], summary["labels"].items()) if summary["labels"] else None


def show_predictions(texts: Sequence[str], predictions: Sequence[Prediction]) -> None:
    pairs = list(zip(texts, predictions, strict=True))
    if labelled := [(text, own) for text, own in pairs if isinstance(own, LabelPrediction)]:
        rows = (
            (t, p.label or "; ".join(p.labels or ()), f"{p.confidence:.0%}", "yes" * p.abstain) for t, p in labelled
        )
        show_table(["text", "label", "confidence", "abstain"], rows)
    for prediction in predictions:
        if isinstance(prediction, ReplyPrediction):
            say("\n".join(prediction.replies or [prediction.reply]))
        show_evidence(prediction)


def show_evidence(prediction: Prediction) -> None:
    if prediction.evidence:
        rows = ((e.text, e.label or "; ".join(e.labels or ()), f"{e.distance:.2f}", e.id) for e in prediction.evidence)
        show_table(["memory", "label" * isinstance(prediction, LabelPrediction), "distance", "example"], rows)


class _FileJob:
    def __init__(self, client: Client, task: str, table: Table, text_at: int) -> None:
        """Reads the table once, to check and count its rows."""
        self._client, self._task, self._table, self._text_at = client, task, table, text_at
        self._total = 0
        for row in table.rows():
            self._total += 1
            try:
                _TEXT.validate_python(self._text(row) or "none")
            except ValidationError as error:
                raise InvalidInputError(f"{row.place}: {describe_errors(error.errors())}") from None
        self.kind = client.task(task).kind

    def write(self, output: Path, review: Path | None, review_rows: int) -> dict[str, Any]:
        fields, header = _FIELDS[self.kind], self._table.header
        if review and self.kind == "dialogue":
            raise InvalidInputError("--review is for labels, and this is a dialogue task.")
        prefix = ""
        while {prefix + field for field in fields} & {name.lower() for name in header}:
            prefix += "predicted_"
        labels, abstained = Counter[str](), 0
        doubtful: dict[str, LabelPrediction] = {}

        def least_certain() -> dict[str, LabelPrediction]:
            return dict(heapq.nsmallest(review_rows, doubtful.items(), key=lambda item: item[1].confidence))

        def rows() -> Iterator[list[Any]]:
            nonlocal abstained, doubtful
            for row, prediction in self._answered():
                if isinstance(prediction, LabelPrediction):
                    labels.update([prediction.label] if prediction.label else prediction.labels)
                    abstained += prediction.abstain
                    doubtful[self._text(row)] = prediction
                    doubtful = least_certain() if len(doubtful) > 4 * review_rows else doubtful
                yield [*row.cells, *_cells(prediction, fields)]

        write_rows(output, [*header, *(prefix + field for field in fields)], rows(), self._table.grid)
        if review:
            chosen = ([text, *_cells(prediction, fields)] for text, prediction in least_certain().items())
            write_rows(review, ["text", *fields], chosen, self._table.grid)
        return {
            "output": str(output),
            "rows": self._total,
            "labels": dict(labels.most_common()),
            "abstained": abstained,
        }

    def _answered(self) -> Iterator[tuple[Row, Prediction | None]]:
        """Two requests are in flight, so that the service need not wait for the file."""
        pending: deque[Future[list[tuple[Row, Prediction | None]]]] = deque()
        size = 16 if self.kind == "dialogue" else 256
        with ThreadPoolExecutor(2) as pool, progress() as bars:
            bar = bars.add_task("Predicting", total=self._total)
            for batch in batches(self._table.rows(), size, lambda row: len(self._text(row))):
                pending.append(pool.submit(self._answer, batch))
                if len(pending) == 2:
                    yield from (done := pending.popleft().result())
                    bars.advance(bar, len(done))
            for future in pending:
                yield from future.result()

    def _answer(self, rows: Sequence[Row]) -> list[tuple[Row, Prediction | None]]:
        """A row with no text keeps its place, and gets no answer."""
        texts = list(dict.fromkeys(filter(None, map(self._text, rows))))
        answers: Sequence[Prediction] = self._client.predict(self._task, texts).predictions if texts else ()
        by_text = dict(zip(texts, answers, strict=True))
        return [(row, by_text.get(self._text(row))) for row in rows]

    def _text(self, row: Row) -> str:
        return as_text(row.cells[self._text_at])


def _cells(prediction: Prediction | None, fields: Iterable[str]) -> list[Any]:
    values = (getattr(prediction, field, None) for field in fields)
    return [round(value, 4) if isinstance(value, float) else value for value in values]
