"""Personalised reply generation."""
