"""Kernel values and their weighted sums, for dense, sparse and user-supplied kernels."""
