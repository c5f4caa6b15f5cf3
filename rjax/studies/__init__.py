"""Pure computations built on the methods: sweeps, the S explorer, outliers and repair."""
