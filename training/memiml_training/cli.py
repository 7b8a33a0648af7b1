"""The `memiml-train` command."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from memiml_core.types.errors import MemimlError
from memiml_training.engine.recipe import VoiceRecipe, read_recipe
from memiml_training.engine.tables import markdown_table

# Each command imports torch itself, so that --help and a wrong recipe do not wait for it.
app = typer.Typer(
    help="Train θ and ω into a bundle, and measure it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

RecipeName = Annotated[str, typer.Argument(help="A TOML file, or a shipped recipe's name.")]
Data = Annotated[Path, typer.Option(help="The folder that holds the data sets.")]
Work = Annotated[Path, typer.Option(help="For checkpoints and caches. Running again resumes from them.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Precision = Annotated[Literal["auto", "fp32", "bf16"], typer.Option(help="auto is bf16 where it is fast.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]


class Part(StrEnum):
    keys = "keys"
    theta = "theta"
    omega = "omega"


@app.command()
def fit(
    recipe: Annotated[str, typer.Argument(help="A recipe's file or name, or a .jsonl file of your own tasks.")],
    data: Data = Path("data"),
    output: Annotated[Path | None, typer.Option(help="The bundle's folder.", show_default="bundles/NAME")] = None,
    start: Annotated[str | None, typer.Option(help="A bundle to start from: a folder, or a shipped name.")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Meta-training steps.", show_default="the recipe's")] = None,
    work: Work = Path("runs"),
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Train a bundle from a recipe, or on your own tasks."""
    with _clear_errors():
        is_own = recipe.lower().endswith((".jsonl", ".ndjson", ".json"))
        parsed = None if is_own else read_recipe(recipe)
        from memiml_training.engine import ranks
        from memiml_training.engine.stages import Run
        from memiml_training.fit import fit
        from memiml_training.own_recipe import recipe_for

        parsed = parsed or recipe_for(Path(recipe), start)
        meta = parsed.meta.model_copy(update={"steps": steps or parsed.meta.steps})
        parsed = parsed.model_copy(update={"start": start or parsed.start, "meta": meta})
        folder = output or Path("bundles", parsed.model.name)
        with ranks.joined(device) as rank_device:
            fit(parsed, data, folder, Run(work, parsed.seed, rank_device, precision))
            if not ranks.is_first():
                return
    typer.echo(f"Wrote {folder}. Serve it with: memiml serve --bundle {folder}")
    if is_own:
        typer.echo(f"Compare it first: memiml-train compare {recipe} {parsed.start} {folder}")


@app.command()
def compare(
    tasks: Annotated[Path, typer.Argument(help="A .jsonl file of your own tasks.")],
    bundles: Annotated[list[str], typer.Argument(help="Bundles' folders, or shipped models' names.")],
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Score bundles on the tasks that `fit` holds out of a file."""
    with _clear_errors():
        from memiml_core import load_bundle
        from memiml_training.evaluation.comparison import score_held_out

        table = {bundle: score_held_out(load_bundle(bundle, device), tasks) for bundle in bundles}
    typer.echo(json.dumps(table, indent=2) if as_json else markdown_table("bundle", table))


@app.command()
def evaluate(
    bundle: Annotated[str, typer.Argument(help="A bundle's folder, or a shipped model's name.")],
    data: Data = Path("data"),
    benchmark: Annotated[list[str] | None, typer.Option(help="Repeatable. See docs/training.md.")] = None,
    split: Annotated[Literal["valid", "test"], typer.Option(help="Tune on valid; report test.")] = "test",
    untrained: Annotated[list[Part] | None, typer.Option(help="Leave a part at its initial values.")] = None,
    dialogues: Annotated[
        int | None, typer.Option(min=1, help="Dialogues a speaker to score.", show_default="all")
    ] = None,
    speakers: Annotated[int | None, typer.Option(min=2, help="Speakers to score.", show_default="all")] = None,
    replies: Annotated[int | None, typer.Option(min=1, help="Replies to score.", show_default="all")] = None,
    cache: Annotated[Path | None, typer.Option(help="A folder that keeps a classifier's keys between runs.")] = None,
    judge: Annotated[str | None, typer.Option(help="The entailment model to tune for C-score.")] = None,
    work: Work = Path("runs"),
    device: Device = "auto",
    precision: Annotated[Literal["auto", "fp32"], typer.Option(help="As for `memiml serve`.")] = "auto",
    as_json: AsJson = False,
) -> None:
    """Run the meta-test through the code that serves."""
    with _clear_errors():
        from memiml_core.models import choose_device
        from memiml_core.runtime.bundle import Bundle
        from memiml_training.evaluation.evaluate import Evaluation

        parts: list[Any] = [part.value for part in untrained or ()]
        table = Evaluation(data, benchmark or (), split, parts, dialogues, speakers, cache, judge, work, replies).of(
            Bundle.open(bundle), choose_device(device), precision
        )
    typer.echo(json.dumps(table, indent=2) if as_json else markdown_table("benchmark", table))


@app.command()
def ablate(
    recipe: RecipeName,
    data: Data = Path("data"),
    output: Annotated[Path, typer.Option(help="The folder for the tables and plots.")] = Path("ablations"),
    seeds: Annotated[int, typer.Option(min=1)] = 3,
    trained: Annotated[str | None, typer.Option(help="A bundle of this recipe, to take stage one from.")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Meta-training steps.", show_default="the recipe's")] = None,
    work: Work = Path("runs"),
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Train a model with each of its parts removed, and compare."""
    with _clear_errors():
        parsed = read_recipe(recipe)
        from memiml_core.models import choose_device
        from memiml_training.engine.stages import Run
        from memiml_training.evaluation.ablation.study import run_study
        from memiml_training.evaluation.ablation.voices import ablate_voice

        run = Run(work, parsed.seed, choose_device(device), precision)
        if isinstance(parsed, VoiceRecipe):
            typer.echo(ablate_voice(parsed, data, output, run, steps, trained))
        else:
            typer.echo(run_study(parsed, data, output, run, seeds, steps, trained))


@contextmanager
def _clear_errors() -> Iterator[None]:
    try:
        yield
    except (MemimlError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from None
