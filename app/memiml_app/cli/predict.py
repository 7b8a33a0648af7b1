"""`memiml predict`"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from memiml_app import limits
from memiml_app.cli.terminal import (
    BATCH_BYTES,
    AsJson,
    AspectColumn,
    Encoding,
    Header,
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
from memiml_app.client import DEFAULT_URL, Client
from memiml_app.files.labelling import Destinations, FileToLabel, Prediction
from memiml_app.files.options import ReadOptions
from memiml_app.files.output.cells import Answered
from memiml_app.files.sources import Source
from memiml_app.http.schemas import PredictResponse
from memiml_core.types.errors import InvalidInputError
from memiml_core.types.predictions import Evidence, LabelPrediction, ReplyPrediction
from memiml_core.types.steps import in_batches

_RANKED_LENGTH = 5000

Candidates = Annotated[
    list[str] | None, typer.Option("--candidate", metavar="TEXT", help="A reply to rank. Repeatable.")
]


def predict(
    task: Task,
    texts: Annotated[list[str] | None, typer.Argument(help="Texts to label or reply to.", metavar="[TEXT]...")] = None,
    source: Annotated[Path | None, typer.Option("--input", "-i", help="A file of texts instead.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The input, with the answers added.")] = None,
    review: Annotated[Path | None, typer.Option(help="Also write the rows most worth correcting here.")] = None,
    review_rows: Annotated[int, typer.Option(min=1, help="How many.")] = 30,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace those files even if edited.")] = False,
    scores: Annotated[bool, typer.Option("--scores", help="Also give each label's score.")] = False,
    suggestions: Annotated[int, typer.Option("--suggestions", "-n", min=1, help="Distinct replies to a text.")] = 1,
    candidates: Candidates = None,
    evidence: Annotated[bool, typer.Option("--evidence", help="Show the memories behind each text's answer.")] = False,
    aspect: Annotated[str | None, typer.Option(help="Judge the texts on this aspect.")] = None,
    aspect_column: AspectColumn = None,
    text_column: TextColumn = None,
    header: Header = None,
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
        ask = partial(_ask, client, task, candidates)
        if not (source and output):
            answer = ask(texts or (), n=suggestions, evidence=evidence, aspect=aspect)
            return show_json(answer) if as_json else show_predictions(texts or (), answer.predictions, scores)
        choose = partial(_worth_labelling, client, task) if review else None
        (destinations := Destinations(output, review, review_rows, overwrite, choose)).check(source)
        how = ReadOptions(
            text_column=text_column, aspect_column=aspect_column, header=header, sheet=sheet, encoding=encoding
        )
        file, info = FileToLabel(Source.at(source), how, aspect), client.task(task)
        if (is_dialogue := info.kind == "dialogue") and (review or scores or aspect or aspect_column):
            raise InvalidInputError("--review, --scores and aspects are for labels, and this is a dialogue task.")
        predictions = _predictions(file, ask if scores or is_dialogue else partial(ask, top_k=1), is_dialogue)
        summary = file.write(predictions, info.kind, destinations, sorted(info.labels) if scores else ())
    for message in dict.fromkeys(file.notes):
        note(message)
    if as_json:
        return show_json(summary)
    say(f"Wrote {summary['rows']:,} rows to {output}.")
    if summary["abstained"]:
        reason = "have no reply worth suggesting" if is_dialogue else "are unlike the task's examples"
        note(f"{summary['abstained']:,} {reason}, and are marked `abstain`.")
    if review:
        separator = " --label-separator ';'" * (info.kind == "multilabel")
        note(f"Correct the labels in {review}, then run: memiml teach {task} {review}{separator}")
    return show_table(["label", "rows"], summary["labels"].items()) if summary["labels"] else None


def _ask(
    client: Client, task: str, candidates: Sequence[str] | None, texts: Sequence[str], **options: Any
) -> PredictResponse:
    if not candidates:
        return client.predict(task, texts, **options)
    options["candidates"] = candidates  # A request ranks them for one text.
    answers = [client.predict(task, [text], **options) for text in texts]
    return answers[-1].model_copy(update={"predictions": [answer.predictions[0] for answer in answers]})


def _worth_labelling(client: Client, task: str, texts: Sequence[str], wanted: int) -> list[int]:
    """The service ranks as many as it will in one request. If more are wanted, they follow unranked."""
    sent = [text[:_RANKED_LENGTH] for text in texts[: limits.TEXTS_PER_REQUEST]]
    ranked = dict.fromkeys(int(each.id) for each in client.next(task, min(wanted, limits.SUGGESTIONS), texts=sent))
    return list(ranked | dict.fromkeys(range(len(texts)) if wanted > limits.SUGGESTIONS else ()))[:wanted]


def _predictions(
    file: FileToLabel, ask: Callable[..., PredictResponse], is_dialogue: bool
) -> Iterator[tuple[Answered, Prediction | None]]:
    """Two requests are in flight, so that the service need not wait for the file."""

    def answer(rows: Sequence[tuple[Answered, str]]) -> list[tuple[Answered, Prediction | None]]:
        queries = [(None if is_dialogue else file.aspect_of(answered.row), text) for answered, text in rows]
        answers: dict[tuple[str | None, str], Prediction] = {}
        for aspect in dict.fromkeys(aspect for aspect, text in queries if text):  # A row with no text gets no answer.
            asked = list(dict.fromkeys(query for query in queries if query[0] == aspect and query[1]))
            found: Sequence[Prediction] = ask([text for _, text in asked], aspect=aspect).predictions
            answers |= zip(asked, found, strict=True)
        return [(answered, answers.get(query)) for (answered, _), query in zip(rows, queries, strict=True)]

    pending: deque[Future[list[tuple[Answered, Prediction | None]]]] = deque()
    with ThreadPoolExecutor(2) as pool, progress() as bars:
        bar = bars.add_task("Predicting", total=file.total)
        for batch in in_batches(file.texts(), lambda row: len(row[1]), BATCH_BYTES, 16 if is_dialogue else 256):
            pending.append(pool.submit(answer, batch))
            if len(pending) == 2:
                yield from (done := pending.popleft().result())
                bars.advance(bar, len(done))
        for future in pending:
            yield from future.result()


def show_predictions(texts: Sequence[str], predictions: Sequence[Prediction], scores: bool) -> None:
    pairs = zip(texts, predictions, strict=True)
    if labelled := [(text, prediction) for text, prediction in pairs if isinstance(prediction, LabelPrediction)]:
        scored = sorted(labelled[0][1].scores) if scores else []
        rows = (
            (text, _labels(p), f"{p.confidence:.0%}", "yes" * p.abstain, *(f"{p.scores[x]:.0%}" for x in scored))
            for text, p in labelled
        )
        show_table(["text", "label", "confidence", "abstain", *scored], rows)
    for prediction in predictions:
        if isinstance(prediction, ReplyPrediction):
            say("\n".join(prediction.replies or [prediction.reply]))
        show_details(prediction)


def show_details(prediction: Prediction) -> None:
    """A reply's confidence goes to standard error, so that a script reads the replies alone."""
    is_reply = isinstance(prediction, ReplyPrediction)
    if isinstance(prediction, ReplyPrediction):
        shares = ", ".join(f"{share:.0%}" for share in prediction.confidences or [prediction.confidence])
        note(f"(confidence {shares}{'; abstain: better not suggested' * prediction.abstain})")
        if prediction.candidates:
            show_table(["candidate", "score"], ((each.text, f"{each.score:.2f}") for each in prediction.candidates))
    if prediction.evidence:
        rows = ((e.text, e.cue if is_reply else _labels(e), f"{e.distance:.2f}", e.id) for e in prediction.evidence)
        show_table(["memory", "cue" if is_reply else "label", "distance", "example"], rows)


def _labels(labelled: LabelPrediction | Evidence) -> str:
    return labelled.label or "; ".join(labelled.labels or ())
