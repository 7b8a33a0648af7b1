"""Amazon reviews: ARSC (Yu et al. 2018) and FDU-MTL (Liu, Qiu and Huang 2017)."""

from collections.abc import Collection, Iterable
from pathlib import Path

from memiml_training.datasets.labelled import BenchmarkTask, Row, Splits, Task, read_lines

THRESHOLDS = ("t2", "t4", "t5")
"""A review is positive in task `tN` when it has at least N stars."""
_LABELS = {"1": "positive", "-1": "negative", "0": "negative"}


def arsc_test_tasks(folder: Path, support: str = "train") -> list[BenchmarkTask]:
    """The meta-test: each target domain's three tasks, with their fixed supports unless another file is named."""
    names = [f"{domain}.{threshold}" for domain in _targets(folder) for threshold in THRESHOLDS]
    return [BenchmarkTask(n, _rows(folder / f"{n}.{support}"), _rows(folder / f"{n}.test")) for n in names]


def read_arsc(folder: Path, held_out: Collection[str]) -> Splits:
    """The source domains' binary tasks."""
    tasks = [
        (domain, Task.from_rows(f"{domain}.{threshold}", labels.items()))
        for domain, by_threshold in _source_labels(folder).items()
        for threshold, labels in by_threshold.items()
    ]
    return _split(tasks, held_out)


def read_arsc_levels(folder: Path, held_out: Collection[str]) -> Splits:
    """One task a domain, labelled by overlapping ranges of stars. Even the best model must often be unsure."""
    tasks = []
    for domain, by_threshold in _source_labels(folder).items():
        rows = [
            (text, f"{name[1]} {label[0]}") for name, labels in by_threshold.items() for text, label in labels.items()
        ]
        tasks.append((domain, Task.from_rows(domain, rows)))
    return _split(tasks, held_out)


def read_arsc_domains(folder: Path, held_out: Collection[str]) -> Splits:
    """Reviews labelled by product type, so that a model learns not to assume that labels are sentiments."""
    rows = [(text, domain) for domain, labels in _source_labels(folder).items() for text in labels["t4"]]
    return Splits(
        [Task.from_rows("domains", [row for row in rows if row[1] not in held_out])],
        [Task.from_rows("domains", [row for row in rows if row[1] in held_out])],
    )


def read_fdu_mtl(folder: Path, held_out: Collection[str]) -> Splits:
    tasks = []
    for domain in sorted({path.name.partition(".")[0] for path in folder.glob("*.task.train")}):
        lines = [line for part in ("train", "test") for line in read_lines(folder / f"{domain}.task.{part}")]
        fields = (line.partition("\t") for line in lines)
        tasks.append((domain, Task.from_rows(domain, [(text, _LABELS[label]) for label, _, text in fields])))
    return _split(tasks, held_out)


def read_fdu_domains(folder: Path, held_out: Collection[str]) -> Splits:
    """Reviews labelled by product type. Half of each type are negative, so sentiment is at its most distracting."""
    tasks = read_fdu_mtl(folder, held_out).train
    return Splits(
        [Task("domains", {task.name: [t for texts in task.texts.values() for t in texts] for task in tasks})], []
    )


def read_fdu_opinions(folder: Path, held_out: Collection[str]) -> Splits:
    """Reviews labelled by sentiment and product type together, as complaints and praise are sorted by their subject."""
    tasks = read_fdu_mtl(folder, held_out).train
    return Splits([Task("opinions", {f"{x} {task.name}": task.texts[x] for task in tasks for x in task.texts})], [])


def _targets(folder: Path) -> list[str]:
    return [line.strip() for line in read_lines(folder / "workspace.target.list")]


def _rows(path: Path) -> list[Row]:
    fields = (line.rpartition("\t") for line in read_lines(path))
    return [(text, _LABELS[label.strip()]) for text, _, label in fields if text.strip()]


def _source_labels(folder: Path) -> dict[str, dict[str, dict[str, str]]]:
    """domain -> threshold -> text -> label, less every review that also occurs in a target domain."""
    targets = _targets(folder)
    reserved = {text for domain in targets for path in folder.glob(f"{domain}.t?.*") for text, _ in _rows(path)}
    domains = [line.strip() for line in read_lines(folder / "workspace.filtered.list")]
    return {
        domain: {
            threshold: {
                text: label
                for path in sorted(folder.glob(f"{domain}.{threshold}.*"))
                for text, label in _rows(path)
                if text not in reserved
            }
            for threshold in THRESHOLDS
        }
        for domain in domains
        if domain not in targets
    }


def _split(tasks: Iterable[tuple[str, Task]], held_out: Collection[str]) -> Splits:
    splits = Splits([], [])
    for domain, task in tasks:
        (splits.valid if domain in held_out else splits.train).append(task)
    return splits
