"""Training and evaluation of dialogue generators."""
