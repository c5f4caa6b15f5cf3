"""Choosing a method's options by gradient."""
