"""A recipe: the TOML file that says which model to train, on what, and for how long."""

import tomllib
from pathlib import Path
from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from memiml_core.types.config import AnyLabellerConfig, Frozen, GeneratorConfig, VoiceConfig
from memiml_core.types.errors import InvalidInputError

SHIPPED_RECIPES = Path(__file__).parents[1] / "recipes"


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

    format: Literal[
        "arsc",
        "arsc_levels",
        "arsc_domains",
        "fdu_mtl",
        "fdu_domains",
        "fdu_opinions",
        "intents",
        "intent_pairs",
        "huffpost",
        "goemotions",
        "goemotions_multilabel",
        "vader",
        "umsab",
        "sgd",
        "nlupp_hotels",
        "tasks",
        "multilabel_tasks",
    ]
    """The last two read a JSON Lines file of one's own tasks."""
    path: str
    """Relative to the data folder."""
    weight: float = Field(default=1.0, ge=0)
    """How often episodes come from it. At 0 it is only validated on."""
    ways: tuple[PositiveInt, PositiveInt] = (2, 2)
    shots: tuple[PositiveInt, PositiveInt] = (5, 5)
    per_label: PositiveInt | None = None
    """Uses at most this many texts of each label in each task."""
    domains: tuple[str, ...] = ()
    """Trains on these review domains alone, even if the recipe holds them out."""
    words: PositiveInt | None = None
    """Cuts each text to its first words, which makes tasks of short, less decisive texts."""
    keywords: bool = False
    """Replaces the labels by words that the texts contain."""
    broad: bool = False
    """Merges each episode's labels at random into a few broad ones."""
    joined: float = Field(default=0, ge=0, lt=1)
    """Up to this share of an episode's labels each join another, whose name then covers only part of its texts."""
    uneven: float = Field(default=0, ge=0, le=1)
    """The share of episodes whose labels have very different numbers of examples."""
    natural: float = Field(default=0, ge=0, le=1)
    """How far the queries' label shares move from equal towards the task's own."""

    @property
    def multilabel(self) -> bool:
        return self.format in ("intent_pairs", "goemotions_multilabel", "nlupp_hotels", "multilabel_tasks")


class KeySchedule(Schedule):
    sources: tuple[Source, ...] = Field(min_length=1)
    objective: Literal["prototypes", "masked-lm"] = "prototypes"
    max_tokens: PositiveInt = 160
    """Longer training texts lose their middle."""
    scale: PositiveFloat = 10.0
    """Multiplies the cosines in the prototype loss."""
    anchor: float = Field(default=4.0, ge=0)
    """The weight of the loss that holds embeddings near the pretrained ones."""


class AspectSchedule(Schedule):
    path: str = "mams"
    """Relative to the data folder."""


class CalibrationSchedule(Schedule):
    episodes: PositiveInt = 40
    """Of each source."""
    penalty: float = Field(default=0.02, ge=0)
    """On the squares of the weights."""


class Hints(Frozen):
    """The shares of a guided model's episodes that come with label names, or with unlabelled texts."""

    names: float = Field(default=0.6, ge=0, le=1)
    wrong_names: float = Field(default=0.09, ge=0, le=1)
    """Names that are changed round, or arbitrary. The remaining episodes have none."""
    no_examples: float = Field(default=0.25, ge=0, le=1)
    """Of the episodes with true names, those in which all or some labels have no example."""
    pile: float = Field(default=0.55, ge=0, le=1)
    pile_size: tuple[PositiveInt, PositiveInt] = (80, 320)
    skewed: float = Field(default=0.4, ge=0, le=1)
    """Of the piles, those with up to nine times as many texts of one label as of another."""
    off_subject: float = Field(default=0.3, ge=0, le=1)
    """Of the piles, those mixed with texts of another source."""


class EpisodeSchedule(MetaSchedule):
    hints: Hints = Hints()
    sources: tuple[Source, ...] = Field(min_length=1)
    queries: PositiveInt = 48
    validation_episodes: PositiveInt = 40
    omega_rate: PositiveFloat = 1e-2
    """The rate of ω's global optimisation."""
    scalar_rate: PositiveFloat = 1e-2
    """The rate of θ's scales and gates, which have further to move than its matrices."""


class _Recipe(Frozen):
    seed: int = 0
    half_weights: bool = True
    """Saves the bundle in 16 bits."""
    start: str | None = None
    """A bundle whose weights training starts from: a folder, or a shipped model's name."""


class ClassifierRecipe(_Recipe):
    model: AnyLabellerConfig = Field(discriminator="method")
    held_out_domains: tuple[str, ...] = ()
    """Review domains kept out of training, for validation."""
    keys: KeySchedule | str
    """Stage one, or the bundle whose key network to take."""
    supervised: Schedule | None = None
    """DMIN's first stage."""
    aspects: AspectSchedule | None = None
    """Without it, a guided model finds an aspect's clauses by their cosines alone."""
    calibration: CalibrationSchedule | None = None
    """Fits a guided model's confidence to the validation splits of `meta`'s sources."""
    meta: EpisodeSchedule


class GeneratorRecipe(_Recipe):
    """For the paper's generator."""

    model: GeneratorConfig
    path: str = "personachat"
    """The Persona-Chat folder, or a JSON Lines file of tasks, relative to the data folder."""
    keys: Schedule
    values: Schedule
    language_model: Schedule
    meta: MetaSchedule


class SpeakerSource(Frozen):
    """Some of a data set's speakers."""

    format: Literal[
        "written",
        "personachat",
        "cmu_dog",
        "persuasion",
        "diplomacy",
        "casino",
        "topical_chat",
        "realtalk",
        "customer_care",
        "sgd",
        "ubuntu_irc",
        "tasks",
    ]
    """`tasks` is a JSON Lines file of one's own. Of `realtalk` only the chats for tuning are read."""
    path: str | None = None
    """Relative to the data folder, or for `written` to the voices that ship. By default, the format's name."""
    weight: float = Field(default=1.0, ge=0)
    """How often episodes come from it. At 0 it is only validated on."""
    part: tuple[float, float] = (0, 1)
    """Takes the speakers whose names hash into this range, so that stages can have different ones."""
    speakers: PositiveInt | None = None
    """Takes at most this many."""
    episode_words: PositiveInt = 200
    """How much new conversation shares one set of quotes. Serving quotes for each reply, which costs far more."""


class SpeakerSchedule(MetaSchedule):
    sources: tuple[SpeakerSource, ...] = ()


class PreferenceSchedule(SpeakerSchedule):
    path: str
    """Graded replies to written voices. Relative to the voices that ship."""
    graded_share: float = Field(default=0.85, gt=0, le=1)
    """Of the episodes. The others come from `sources`, and keep the model used to real talk."""


class ConfidenceSchedule(Schedule):
    path: str = "judged.jsonl"
    """Graded replies to written voices that no other stage trains on. Relative to the voices that ship."""
    voices: PositiveInt | None = None
    """Takes at most this many."""


class VoiceRecipe(_Recipe):
    model: VoiceConfig
    keys: SpeakerSchedule | str
    """Stage one, or the bundle whose key network and tagger to take."""
    language_model: SpeakerSchedule
    details: SpeakerSchedule | None = None
    """More of the `keys` stage, for the tagger's sake. It can be changed without training the language model again."""
    real_details: SpeakerSchedule | None = None
    """The same once more, with written details set into the real sources' text."""
    preferences: PreferenceSchedule | None = None
    ownership: SpeakerSchedule | None = None
    """For the tagger alone. It hardly moves the keys."""
    practice: PreferenceSchedule | None = None
    """More of the `preferences` stage, on the final keys. Give it the kinds of conversation that go wrong."""
    meta: SpeakerSchedule
    confidence: ConfidenceSchedule | None = None
    compile: bool = False
    """Runs the language model's layers through `torch.compile`, which needs a C++ compiler."""


Recipe = ClassifierRecipe | GeneratorRecipe | VoiceRecipe
_RECIPES: dict[object, type[Recipe]] = {"generator": GeneratorRecipe, "voice": VoiceRecipe}


def read_recipe(name: str) -> Recipe:
    """Reads a recipe from a path, or a shipped one by its name."""
    shipped = {path.stem: path for path in SHIPPED_RECIPES.glob("*.toml")}
    path = shipped.get(name, Path(name))
    try:
        fields = tomllib.loads(path.read_text(encoding="utf-8"))
        return _RECIPES.get(fields.get("model", {}).get("method"), ClassifierRecipe).model_validate(fields)
    except OSError as error:
        raise InvalidInputError(
            f"Cannot read the recipe {name}: {error.strerror}. Give a file, or one of {sorted(shipped)}."
        ) from error
    except (tomllib.TOMLDecodeError, ValidationError) as error:
        raise InvalidInputError(f"The recipe {name} is invalid: {error}") from error
