"""Puts a task's answers beside the texts in a file."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from pydantic import TypeAdapter, ValidationError

from memiml_app.files.grids.base import Row
from memiml_app.files.grids.formats import grids_of
from memiml_app.files.headers import find_table
from memiml_app.files.layouts.labelled import PICKED
from memiml_app.files.options import ReadOptions
from memiml_app.files.output.cells import Added, Answered
from memiml_app.files.output.labelled import check_ending, write_labelled, write_review
from memiml_app.files.output.review_rows import Candidates, Choose
from memiml_app.files.sources import Source, TextFile, naming
from memiml_app.files.writing import check_replaceable, replacing_unedited
from memiml_core.tables.columns import ASPECT, TEXT, as_text
from memiml_core.tables.remarks import Remark
from memiml_core.types.errors import InvalidInputError
from memiml_core.types.examples import Kind, Text, describe_errors
from memiml_core.types.predictions import LabelPrediction, ReplyPrediction

Prediction = LabelPrediction | ReplyPrediction

_ANSWERS: dict[Kind, dict[str, type]] = {
    "classification": {"label": str},
    "multilabel": {"labels": list},
    "dialogue": {"reply": str},
}
_TEXT: TypeAdapter[str] = TypeAdapter(Text)


@dataclass(frozen=True)
class Destinations:
    output: Path
    review: Path | None = None
    review_rows: int = 30
    overwrite: bool = False
    choose: Choose | None = None
    """Picks the rows to review. By default they are the least certain."""

    def check(self, source: Path) -> None:
        paths = [self.output, *([self.review] if self.review else [])]
        is_input = any(path.exists() and path.samefile(source) for path in paths)
        if is_input or len({path.resolve() for path in paths}) < len(paths):
            raise InvalidInputError("--input, --output and --review must be different files.")
        for path in paths:
            check_ending(path, source if path == self.output else None)
            check_replaceable(path, self.overwrite)


class FileToLabel:
    def __init__(self, source: Source, how: ReadOptions, aspect: str | None = None) -> None:
        """Reads the table once, to check and count its rows. An `aspect` takes the place of any column of them."""
        with naming(source):
            file, column = TextFile(source, how.encoding), TEXT._replace(named=how.text_column)
            self._table = table = find_table(source, grids_of(file), [column], how)
            self._text_at, self.total = table.text_at(column), 0
            aspect_at = None if aspect else table.column(ASPECT._replace(named=how.aspect_column))
            self._aspect, self._aspect_at = aspect, None if aspect_at == self._text_at else aspect_at
            source.findings.use_columns(text_column=self._text_at, aspect_column=self._aspect_at)
            for row in table.rows():
                self.total += 1
                try:
                    _TEXT.validate_python(self._text(row) or "none")
                except ValidationError as error:
                    raise InvalidInputError(f"{row.place}: {describe_errors(error.errors())}") from None
        self.notes = file.notes if table.grid.text else []
        if table.guessed_text_at is not None and not how.text_column:
            self.notes.append(f"Texts are from the column {table.header[self._text_at]!r}.")
        if self._aspect_at is not None:
            self.notes.append(f"Each text is judged on the aspect in the column {table.header[self._aspect_at]!r}.")
        if not table.skip:
            self.notes.append(Remark("The first row is read as a text.", "header", "If it is a header, give {flag}."))

    def texts(self) -> Iterator[tuple[Answered, str]]:
        """Each row, as yet with no answer, and its text, which may be empty."""
        return ((Answered(number, row, []), self._text(row)) for number, row in self._table.numbered_rows())

    def aspect_of(self, row: Row) -> str | None:
        return self._aspect if self._aspect_at is None else as_text(row.cells[self._aspect_at]) or None

    def write(
        self,
        predictions: Iterable[tuple[Answered, Prediction | None]],
        kind: Kind,
        to: Destinations,
        scored_labels: Sequence[str] = (),
    ) -> dict[str, Any]:
        """Takes the rows of `texts` with their predictions. Returns a summary."""
        with replacing_unedited(to.output, to.overwrite) as file:
            summary, names, chosen = self.write_to(file, predictions, kind, to, scored_labels)
        if to.review:
            has_aspects = bool(self._aspect) or self._aspect_at is not None
            chosen = [
                answered._replace(cells=[*answered.cells, *[self.aspect_of(answered.row)] * has_aspects, "yes"])
                for answered in chosen
            ]
            names += [*["aspect"] * has_aspects, PICKED]
            with replacing_unedited(to.review, to.overwrite) as file:
                write_review(file, to.review, self._table, self._text_at, names, chosen, self.notes)
        return summary

    def write_to(
        self,
        file: IO[bytes],
        predictions: Iterable[tuple[Answered, Prediction | None]],
        kind: Kind,
        to: Destinations,
        scored_labels: Sequence[str] = (),
    ) -> tuple[dict[str, Any], list[str], list[Answered]]:
        """Writes the output to an open file. Returns the summary, the answers' headings, and the rows to review."""
        fields = _ANSWERS[kind] | {"confidence": float, "abstain": bool}
        types = fields | {f"score_{label}": float for label in scored_labels}
        prefix, taken = "", {name.casefold() for name in self._table.header}
        while any((prefix + name).casefold() in taken for name in types):
            prefix += "predicted_"
        labels, abstained = Counter[str](), 0
        candidates = Candidates(to.review_rows, to.choose)

        def rows() -> Iterator[Answered]:
            nonlocal abstained
            for answered, prediction in predictions:
                values = [getattr(prediction, name, None) for name in fields]
                values += [getattr(prediction, "scores", {}).get(label) for label in scored_labels]
                answered = answered._replace(cells=[round(v, 4) if isinstance(v, float) else v for v in values])
                abstained += bool(prediction and prediction.abstain)
                if isinstance(prediction, LabelPrediction):
                    labels.update([prediction.label] if prediction.label else prediction.labels)
                    candidates.add(self._text(answered.row), prediction.confidence, answered)
                yield answered

        added = Added({prefix + name: of for name, of in types.items()}, rows())
        write_labelled(file, to.output, self._table, added, self.notes)
        summary = {
            "output": str(to.output),
            "rows": self.total,
            "labels": dict(labels.most_common()),
            "abstained": abstained,
        }
        return summary, list(types), candidates.chosen()

    def _text(self, row: Row) -> str:
        return as_text(row.cells[self._text_at])
