"""Which kernel, with its numbers settled."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

NAMES = ("linear", "poly", "rbf", "laplacian", "blend", "sigmoid", "precomputed")
# With r = γ|x - z|₂ and s = γ|x - z|₁, the blend is the mean of exp(-s/3), exp(-r) and exp(-r²).
# The L1 distance is about three times the L2 distance where ten or so columns matter.
L1_SHARE = 1 / 3


@dataclass(frozen=True)
class Kernel:
    function: str | Callable[[Any, Any], Any]  # one of NAMES, or k(X, Z) -> matrix
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    @property
    def has_gamma(self) -> bool:
        return self.is_formula and self.function != "linear"

    @property
    def is_stationary(self) -> bool:
        """Whether it depends on x - z alone."""
        return self.function in ("rbf", "laplacian", "blend")

    @property
    def is_bounded(self) -> bool:
        return self.is_stationary or self.function == "sigmoid"

    @property
    def is_formula(self) -> bool:
        """Whether we evaluate it from features, rather than the user."""
        return isinstance(self.function, str) and self.function != "precomputed"

    def scale_gamma(self, n_features: int, variance: float) -> float:
        """gamma="scale", which gives the same kernel in any unit of the features."""
        if not variance > 1e-300:
            return 1.0
        if self.function == "laplacian":
            return 1 / (n_features * math.sqrt(variance))
        if self.function == "blend":
            return 1 / math.sqrt(2 * n_features * variance)
        return 1 / (n_features * variance)
