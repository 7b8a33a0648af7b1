"""Measuring and comparing bundles."""
