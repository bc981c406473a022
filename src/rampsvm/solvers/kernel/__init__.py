"""The kernel engine: sequential minimal optimisation of the dual, whole or in working sets."""
