"""The linear engine on a Dask cluster. Workers keep their rows; orders go out and sums come back."""
