"""Measuring a generator: perplexity, overlap with real replies, consistency, and ablations."""
