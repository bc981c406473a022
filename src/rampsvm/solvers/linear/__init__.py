"""Engines for the linear kernel: Newton's method for tall data, coordinate descent for wide."""
