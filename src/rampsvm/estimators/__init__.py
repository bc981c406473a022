"""The scikit-learn estimators: they validate, call the solvers and store the result."""
