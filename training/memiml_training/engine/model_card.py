"""A bundle's README.md, and its loss curves."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from memiml_training.engine.recipe import ClassifierRecipe, Recipe, VoiceRecipe
from memiml_training.engine.stages import Figures
from memiml_training.engine.tables import markdown_table

History = Mapping[str, Sequence[Figures]]


def write_model_card(folder: Path, recipe: Recipe, history: History) -> None:
    if isinstance(recipe, ClassifierRecipe):
        sources = recipe.meta.sources + (() if isinstance(recipe.keys, str) else recipe.keys.sources)
        paths = sorted({source.path for source in sources if source.weight})
        paths += [recipe.aspects.path, "model-written phrases"] if recipe.aspects else []
    elif isinstance(recipe, VoiceRecipe):
        stages = [stage for stage in (recipe.keys, recipe.language_model, recipe.meta) if not isinstance(stage, str)]
        speakers = [source for stage in stages for source in stage.sources if source.weight]
        paths = sorted({"model-written voices" if s.format == "written" else s.path or s.format for s in speakers})
    else:
        paths = [recipe.path]
    backbones = " and ".join(f"`{backbone.name}`" for backbone in recipe.model.backbones)
    sections = [
        f"# {recipe.model.name}",
        f"A MemIML bundle of the method `{recipe.model.method}`, written by `memiml-train fit`. It holds only the "
        f"trained weights, and builds on {backbones}.",
        f"## Data\n\n{', '.join(f'`{path}`' for path in paths)}"
        + (f", after whatever trained the bundle `{recipe.start}` that it started from" if recipe.start else "")
        + ". Each set's own terms apply. Weights can retain training text, and erasing a task does not reach them.",
        "## Validation\n\nMeasured during training, on held-out data.\n\n![Loss curves](curves.png)",
    ]
    trained = {stage: reports for stage, reports in history.items() if len(reports) > 1}
    for stage, reports in trained.items():
        rows = {f"{figures['step']:.0f}": {k: v for k, v in figures.items() if k != "step"} for figures in reports}
        sections.append(f"### {stage}\n\n{markdown_table('step', rows)}")
    sections.append(f"## Recipe\n\n```json\n{json.dumps(recipe.model_dump(exclude_defaults=True), indent=1)}\n```\n")
    card = "\n\n".join(sections)
    for path in (Path(name) for name in (*paths, recipe.start or "") if Path(name).is_absolute()):
        card = card.replace(str(path), path.name)  # A bundle may be shared, and this machine's folders are private.
    (folder / "README.md").write_text(card, encoding="utf-8")
    _plot(folder / "curves.png", trained or history)


def _plot(path: Path, history: History) -> None:
    """For each stage, its losses above its other figures."""
    figure = Figure(figsize=(1 + 3.5 * len(history), 6), layout="constrained")
    panels = figure.subplots(2, max(1, len(history)), squeeze=False, sharex="col")
    for (losses, others), (stage, reports) in zip(panels.T, history.items(), strict=False):
        for name in [name for name in reports[-1] if name != "step"]:
            points = [(figures["step"], figures[name]) for figures in reports if name in figures]
            panel = losses if "loss" in name else others
            panel.plot(*zip(*points, strict=True), marker=".", label=name)
            panel.legend(fontsize=7)
        losses.set_title(stage)
        others.set_xlabel("Step")
    figure.savefig(path, dpi=80)
