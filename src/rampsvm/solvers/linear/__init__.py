"""Engines for the linear kernel: Newton's method for tall data, coordinate descent for wide."""

from rampsvm.solvers.linear.choice import linear_solver

__all__ = ["linear_solver"]
