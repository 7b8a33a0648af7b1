"""The `memiml` command. Only `serve` and `download` import torch."""
