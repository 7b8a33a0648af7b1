"""Readers of data sets in their original formats."""
