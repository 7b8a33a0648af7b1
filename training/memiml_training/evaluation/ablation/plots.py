"""A study's plots."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from memiml_training.engine.stages import Figures


def accuracies(results: Mapping[str, Sequence[Figures]], path: Path) -> None:
    """Each variant's accuracy less the first's, one panel a benchmark."""
    reference = next(iter(results.values()))
    figure, panels = _figure(len(reference[0]), width=1.5, height=1.2 + 0.25 * len(results))
    for panel, benchmark in zip(panels, reference[0], strict=True):
        values = [[figures[benchmark] for figures in runs] for runs in results.values()]
        gaps = [np.mean(by_seed) - np.mean(values[0]) for by_seed in values]
        panel.barh(list(results), gaps, xerr=[np.std(by_seed) for by_seed in values])
        panel.axvline(0, color="black", linewidth=0.5)
        panel.set_title(benchmark, fontsize=8)
    panels[0].invert_yaxis()
    figure.supxlabel(f"Accuracy less that of {next(iter(results))}, in points")
    figure.savefig(path, dpi=90)


def update_gaps(histories: Mapping[str, Sequence[Sequence[Figures]]], path: Path) -> None:
    """The paper's Figure 2: query loss before and after adapting, over meta-training."""
    figure, panels = _figure(len(histories), width=3, height=3.5)
    for panel, (name, runs) in zip(panels, histories.items(), strict=True):
        steps = [figures["step"] for figures in runs[0]]
        for curve in sorted(runs[0][0].keys() - {"step"}):
            losses = np.mean([[figures[curve] for figures in history] for history in runs], axis=0)
            colour = "C0" if curve.startswith("training") else "C3"
            panel.plot(steps, losses, "--" if curve.endswith("before") else "-", color=colour, label=curve)
        panel.set(title=name, xlabel="Meta-training step")
    panels[0].set_ylabel("Query loss")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    figure.savefig(path, dpi=90)


def _figure(panels: int, width: float, height: float) -> tuple[Any, Any]:
    figure = Figure(figsize=(3 + width * panels, height), layout="constrained")
    return figure, figure.subplots(1, panels, sharey=True, squeeze=False)[0]
