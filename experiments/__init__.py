"""Scripts over the library. Run each from the repository root: python -m experiments.NAME."""
