"""A bundle: the folder that training writes and serving reads.

`config.json` names the backbones and holds the checksums of the weight files. These hold only what was
trained: `keys.safetensors`, `theta.safetensors` and `omega.safetensors`. `README.md` is the model card.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import safetensors.torch
import torch
from pydantic import ValidationError
from torch import Tensor, nn

from memiml_core.runtime.bundle_upgrades import upgrade_config, upgrade_weights
from memiml_core.runtime.tensor_files import serialise
from memiml_core.types.config import Frozen, ModelConfig
from memiml_core.types.errors import BundleError
from memiml_core.types.examples import describe_errors

FORMAT = 2
SHIPPED = Path(__file__).parents[1] / "bundles"
Part = Literal["keys", "theta", "omega"]


class Manifest(Frozen):
    format: Literal[1, 2]
    model: ModelConfig
    sha256: dict[Part, str]


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, source: str | Path) -> "Bundle":
        """A bundle by its folder, or a shipped one by its name. Only the config is read."""
        folder = SHIPPED / source if isinstance(source, str) and source in shipped_names() else Path(source)
        try:
            fields = json.loads((folder / "config.json").read_bytes())
            if isinstance(fields, dict) and isinstance(found := fields.get("format"), int) and found > FORMAT:
                raise BundleError(f"The bundle {folder} has format {found}; this MemIML reads {FORMAT}. Upgrade it.")
            return cls(folder, Manifest.model_validate(upgrade_config(fields)))
        except OSError as error:
            raise BundleError(
                f"{folder} is not a bundle: cannot read its config.json ({error.strerror}). Give a folder that "
                f"`memiml-train fit` wrote, or one of {shipped_names()}."
            ) from error
        except ValueError as error:
            cause = describe_errors(error.errors()) if isinstance(error, ValidationError) else error
            raise BundleError(f"The bundle {folder} has an invalid config.json: {cause}") from error

    def weights(self, part: Part) -> dict[str, Tensor]:
        path = self.folder / f"{part}.safetensors"
        try:
            content = path.read_bytes()
        except OSError as error:
            raise BundleError(f"Cannot read {path}: {error.strerror}. Copy the bundle again.") from error
        if hashlib.sha256(content).hexdigest() != self.manifest.sha256.get(part):
            raise BundleError(f"{path} is corrupt: it does not match its checksum. Copy the bundle again.")
        return upgrade_weights(self.manifest.format, safetensors.torch.load(content))

    def load_into(self, module: nn.Module, part: Part) -> None:
        weights, wanted = self.weights(part), trained_weights(module)
        if {name: w.shape for name, w in weights.items()} != {name: w.shape for name, w in wanted.items()}:
            raise BundleError(f"{self.folder / part}.safetensors does not hold the weights of the model described.")
        for name, weight in weights.items():
            wanted[name].data.copy_(weight)


def write_bundle(folder: Path, config: ModelConfig, parts: Mapping[Part, nn.Module], dtype: torch.dtype) -> Bundle:
    """The config is written last, so an interrupted write fails its checksums."""
    folder.mkdir(parents=True, exist_ok=True)
    checksums = {}
    for part, module in parts.items():
        content = serialise({name: weight.to(dtype) for name, weight in trained_weights(module).items()})
        (folder / f"{part}.safetensors").write_bytes(content)
        checksums[part] = hashlib.sha256(content).hexdigest()
    manifest = Manifest(format=2, model=config, sha256=checksums)
    (folder / "config.json").write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
    return Bundle(folder, manifest)


def trained_weights(module: nn.Module) -> dict[str, nn.Parameter]:
    return {name: parameter for name, parameter in module.named_parameters() if parameter.requires_grad}


def shipped_names() -> list[str]:
    return sorted(path.parent.name for path in SHIPPED.glob("*/config.json"))
