"""Engines for the hinge problem with per-row costs, and the searches written on them."""
