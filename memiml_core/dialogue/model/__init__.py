"""The generators' networks, and their fast forms."""
