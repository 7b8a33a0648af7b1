"""The rows of the table that `versus.py` prints."""
