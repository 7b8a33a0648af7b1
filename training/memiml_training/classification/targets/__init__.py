"""Measures what names, a pile, aspects and the choice of texts to label add, on sets that no model trained on."""
