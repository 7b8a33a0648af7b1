"""Offline training of θ and ω, and their evaluation."""
