"""What a bundle's `config.json` says about its model."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt


class Frozen(BaseModel):
    """An immutable model that rejects unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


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
    gamma: float = Field(0.01, ge=0)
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


class ClassifierConfig(MethodConfig):
    method: Literal["classifier"] = "classifier"


class GeneratorConfig(MethodConfig):
    method: Literal["generator"] = "generator"
    language_model: BackboneConfig
    value_size: PositiveInt = 256
    head_rank: PositiveInt = 64
    context_tokens: PositiveInt = 128
    """The most recent tokens of a conversation that a reply is conditioned on."""
    quote_lines: bool = True
    """Whether the lines that a query retrieves also enter the prompt as text."""


ModelConfig = Annotated[ClassifierConfig | GeneratorConfig, Field(discriminator="method")]
