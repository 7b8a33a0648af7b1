"""The classifiers' networks, and their fast forms."""
