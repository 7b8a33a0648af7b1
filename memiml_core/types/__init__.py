"""The data types that every layer shares. None imports torch."""
