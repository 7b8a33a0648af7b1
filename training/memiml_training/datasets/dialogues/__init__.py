"""Readers of conversations. Each returns speakers: a past to teach, and new conversations to predict from it."""
