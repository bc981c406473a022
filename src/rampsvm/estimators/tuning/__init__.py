"""Choosing C, γ and μ by cross-validation."""
