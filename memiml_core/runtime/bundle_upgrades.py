"""Converts a bundle of an earlier format as it loads. Its files stay as they are."""

from typing import Any

from torch import Tensor

_RENAMED_IN_2 = {"ruler.weight": "ordinal_projection.weight"}


def upgrade_config(fields: Any) -> Any:
    if isinstance(fields, dict) and fields.get("format") == 1 and isinstance(fields.get("model"), dict):
        fields["model"].pop("brevity_penalty", None)
        if fields["model"].get("method") in ("classifier", "dmin"):
            fields["model"]["guided"] = False
    return fields


def upgrade_weights(format: int, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    return {_RENAMED_IN_2.get(name, name): weight for name, weight in weights.items()} if format == 1 else weights
