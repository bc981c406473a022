"""Compilation, threads, time limits and array types: what every layer needs."""
