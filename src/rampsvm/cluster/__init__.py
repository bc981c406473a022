"""Fitting on Dask input: workers keep their rows, and only sums come back."""
