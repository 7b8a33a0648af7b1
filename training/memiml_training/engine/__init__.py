"""Recipes, and the machinery that runs their stages."""
