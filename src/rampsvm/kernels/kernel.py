"""Which kernel, with its numbers settled."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

NAMES = ("linear", "poly", "rbf", "sigmoid", "precomputed")


@dataclass(frozen=True)
class Kernel:
    function: str | Callable[[Any, Any], Any]  # one of NAMES, or k(X, Z) -> matrix
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    @property
    def has_gamma(self) -> bool:
        return self.function in ("rbf", "poly", "sigmoid")

    @property
    def is_bounded(self) -> bool:
        return self.function in ("rbf", "sigmoid")

    @property
    def is_formula(self) -> bool:
        """Whether we evaluate it from features, rather than the user."""
        return isinstance(self.function, str) and self.function != "precomputed"
