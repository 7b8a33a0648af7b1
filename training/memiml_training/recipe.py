"""A recipe: the TOML file that says which model to train, on what, and for how long."""

import tomllib
from pathlib import Path
from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from memiml_core.config import ClassifierConfig, Frozen, GeneratorConfig
from memiml_core.errors import InvalidInputError

SHIPPED_RECIPES = Path(__file__).parent / "recipes"


class Schedule(Frozen):
    """One stage's Adam updates: a short warm-up to `rate`, then a cosine decay."""

    steps: NonNegativeInt
    rate: PositiveFloat
    batch: PositiveInt = 1
    """Episodes whose gradients are averaged into one update."""
    validate_every: PositiveInt = 200
    checkpoint_every: PositiveInt = 50


class MetaSchedule(Schedule):
    second_order: bool = False
    """Whether the outer gradient flows through the inner loop's gradients."""


class Source(Frozen):
    """A data set, and the shape of the episodes drawn from it."""

    format: Literal["arsc", "arsc_domains", "fdu_mtl", "intents", "huffpost", "goemotions"]
    path: str
    """Relative to the data folder."""
    weight: float = Field(1.0, ge=0)
    """How often episodes come from it. At 0 it is only validated on."""
    ways: tuple[PositiveInt, PositiveInt] = (2, 2)
    shots: tuple[PositiveInt, PositiveInt] = (5, 5)


class KeySchedule(Schedule):
    sources: tuple[Source, ...] = Field(min_length=1)
    max_tokens: PositiveInt = 160
    """Longer training texts lose their middle."""
    scale: PositiveFloat = 10.0
    """Multiplies the cosines in the loss."""
    anchor: float = Field(4.0, ge=0)
    """The weight of the loss that holds embeddings near the pretrained ones."""


class EpisodeSchedule(MetaSchedule):
    sources: tuple[Source, ...] = Field(min_length=1)
    queries: PositiveInt = 48


class ClassifierRecipe(Frozen):
    seed: int = 0
    model: ClassifierConfig
    held_out_domains: tuple[str, ...] = ()
    """Review domains kept out of training, for validation."""
    keys: KeySchedule
    meta: EpisodeSchedule


class GeneratorRecipe(Frozen):
    seed: int = 0
    model: GeneratorConfig
    path: str = "personachat"
    """The Persona-Chat folder, relative to the data folder."""
    keys: Schedule
    values: Schedule
    language_model: Schedule
    meta: MetaSchedule


Recipe = ClassifierRecipe | GeneratorRecipe


def read_recipe(name: str) -> Recipe:
    """Reads a recipe from a path, or a shipped one by its name."""
    shipped = {path.stem: path for path in SHIPPED_RECIPES.glob("*.toml")}
    path = shipped.get(name, Path(name))
    try:
        fields = tomllib.loads(path.read_text(encoding="utf-8"))
        is_generator = fields.get("model", {}).get("method") == "generator"
        return (GeneratorRecipe if is_generator else ClassifierRecipe).model_validate(fields)
    except OSError as error:
        raise InvalidInputError(
            f"Cannot read the recipe {name}: {error.strerror}. Give a file, or one of {sorted(shipped)}."
        ) from error
    except (tomllib.TOMLDecodeError, ValidationError) as error:
        raise InvalidInputError(f"The recipe {name} is invalid: {error}") from error
