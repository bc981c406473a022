"""Fitting and predicting on Dask input, whose rows stay on the workers."""
