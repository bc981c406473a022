"""The mathematics, in plain float64 NumPy. Nothing here knows a solver."""
