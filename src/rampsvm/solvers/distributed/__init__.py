"""The linear engine on a Dask cluster: workers keep their rows, and only sums come back."""
