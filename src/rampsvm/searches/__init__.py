"""Problems that are solved as a sequence of duals: ramp loss, hard margins and budgets."""
