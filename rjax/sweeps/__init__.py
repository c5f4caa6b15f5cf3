"""Comparisons of methods on shared splits and noise."""
