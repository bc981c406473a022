"""The kernel engine: working-set decomposition of the dual."""
