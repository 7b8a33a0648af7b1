"""What a bundle's `config.json` says about its model."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator
from pydantic_core import PydanticCustomError


class Frozen(BaseModel):
    """An immutable model that rejects unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Posted(Frozen):
    """A model of callers' input. Each unknown field makes an error of its own, so a flood of them is refused first."""

    @model_validator(mode="before")
    @classmethod
    def _is_small(cls, fields: object) -> object:
        if isinstance(fields, dict) and len(fields) > 100:
            raise PydanticCustomError("fields", "Has over 100 fields, nearly all of them unknown")
        return fields


class BackboneConfig(Frozen):
    name: str
    """A Hugging Face model id, or a local folder."""
    revision: str | None = None
    lora_rank: PositiveInt = 16


class KeyConfig(Frozen):
    backbone: BackboneConfig
    query_prefix: str = ""
    line_prefix: str = ""
    """Marks a remembered dialogue line, for encoders that tell queries from passages."""
    window: PositiveInt = 500
    """Tokens of text that one forward pass reads."""
    pooling: Literal["mean", "cls"] = "mean"
    readout_size: NonNegativeInt = 0
    """Learned features that are appended to the encoder's embedding."""


class MemoryConfig(Frozen):
    capacity: PositiveInt = 2048
    neighbours: PositiveInt = 10
    """N, the slots that a query reads."""


class ImitationConfig(Frozen):
    """The value predictor and its local adaptation (Eq. 3)."""

    hidden: PositiveInt = 256
    steps: NonNegativeInt = 5
    rate: PositiveFloat = 0.5
    gamma: float = Field(default=0.01, ge=0)
    bandwidth: PositiveFloat = 0.2
    """Neighbours are weighted by softmax(-distance² / bandwidth). A large value gives the paper's mean."""


class InnerLoopConfig(Frozen):
    """Eq. 2. Step sizes are meta-learned; `rate` is where they start."""

    steps: NonNegativeInt = 5
    rate: PositiveFloat = 1.0
    budget: PositiveInt = 2048
    """How much of a large support the loop reads: examples for a classifier, tokens for dialogue."""


class MethodConfig(Frozen):
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$")
    keys: KeyConfig
    memory: MemoryConfig = MemoryConfig()
    imitation: ImitationConfig = ImitationConfig()
    inner_loop: InnerLoopConfig = InnerLoopConfig()

    @property
    def backbones(self) -> list[BackboneConfig]:
        return [self.keys.backbone]


class LabellerConfig(MethodConfig):
    """What every classification method is told."""

    language: str | None = None
    """The one language that the encoder reads, as an ISO 639-1 code. None if it reads many."""
    max_tokens: PositiveInt = 8000
    """How much of a long text is read."""
    guided: bool = True
    """Whether θ learns from label names and unlabelled texts, and emoji are spelled out. Format 1 had neither."""
    share_weight: float = Field(default=0.25, ge=0, le=1)
    """How far a label's share of the examples and the pile moves its score. At 1 it is Bayes' rule."""
    whitening: bool = True
    """Whether each task gets a metric of its own. Without it keys are compared as they are, as in the paper."""
    whitening_prior: PositiveFloat = 1000
    """How many examples it takes for a task's own spread to weigh as much as the plain Euclidean metric."""


class ClassifierConfig(LabellerConfig):
    """MemIML on frozen keys."""

    method: Literal["classifier"] = "classifier"
    adapter_size: PositiveInt = 128
    """Read only if it is not `guided`."""
    beta: float | None = Field(default=None, ge=0, le=1)
    """The base model's share in Eq. 5. None lets θ set it for each query."""


class FineTunedConfig(LabellerConfig):
    """MemIML as in the paper: the inner loop adapts every weight of a second copy of the encoder."""

    method: Literal["fine-tuned"] = "fine-tuned"
    guided: Literal[False] = False
    beta: float = Field(default=0.2, ge=0, le=1)


class DminConfig(LabellerConfig):
    """Dynamic Memory Induction Networks (Geng et al. 2020)."""

    method: Literal["dmin"] = "dmin"
    base_classes: PositiveInt
    """The rows of W_base: one for each label that the supervised stage meets."""
    capsules: PositiveInt = 4
    iterations: PositiveInt = 3
    dynamic_memory: bool = True
    query_induction: bool = True


class TokenMemoryConfig(Frozen):
    key_size: PositiveInt = 128
    neighbours: PositiveInt = 32
    reader: Literal["imitation", "vote", "none"] = "imitation"
    """`vote` is the neighbours' weighted vote, with no ω or local adaptation."""


class DialogueConfig(MethodConfig):
    """What every generator is told."""

    language_model: BackboneConfig
    head_rank: PositiveInt = 64
    context_tokens: PositiveInt = 128
    """The most recent tokens of a conversation that a reply is conditioned on."""

    @property
    def backbones(self) -> list[BackboneConfig]:
        return [self.keys.backbone, self.language_model]


class VoiceConfig(DialogueConfig):
    """The generator with quoted exchanges and memory imitation at each token."""

    method: Literal["voice"] = "voice"
    tuned_layers: PositiveInt | None = None
    """How many of the language model's top layers have LoRA weights. By default all."""
    most_quotes: PositiveInt = 8
    quote_tokens: PositiveInt = 256
    token_memory: TokenMemoryConfig = TokenMemoryConfig()
    plausibility: float = Field(default=0, ge=0, le=1, repr=False)
    """Holds written tokens near θ's own choices. No weight depends on it, so it is left out of a run's lineage."""


class GeneratorConfig(DialogueConfig):
    """The paper's generator, with a value for each whole line."""

    method: Literal["generator"] = "generator"
    architecture: Literal["causal", "encoder-decoder"] = "causal"
    adapts: Literal["head", "lora"] = "head"
    """The weights of the inner loop. With `lora`, tasks cannot share a forward pass."""
    beams: int = Field(default=1, ge=1, le=8)
    """For requests that neither sample nor give their own number."""
    value_size: PositiveInt = 256
    quote_lines: bool = True
    """Whether the lines that a query retrieves also enter the prompt as text."""
    most_quotes: PositiveInt | None = None
    """How many of them do. By default all."""
    hints: NonNegativeInt = 0
    """After a question, how many of the nearest stand right before the reply, each marked with how near it is."""
    question_bonus: float = 0
    """Added to a question's cosines when serving. The key network finds new questions further from their answers
    than the ones that it trained on."""

    @property
    def quote_count(self) -> int:
        return (self.most_quotes or self.memory.neighbours) if self.quote_lines else 0


AnyLabellerConfig = ClassifierConfig | FineTunedConfig | DminConfig
ModelConfig = Annotated[AnyLabellerConfig | GeneratorConfig | VoiceConfig, Field(discriminator="method")]
