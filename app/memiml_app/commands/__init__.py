"""The `memiml` commands that call a running service. None imports torch."""
