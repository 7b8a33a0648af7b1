"""Gives a table back with the answers beside it."""
