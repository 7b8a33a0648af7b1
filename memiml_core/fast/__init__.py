"""Faster forms of a trained model. Each is derived from it when it loads, and checked against it."""
