"""Comparisons that show what each part of a classifier adds."""
