"""The part that each training row plays in a fitted model."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from rampsvm.runtime.arrays import Floats, Mask
from rampsvm.theory.kkt import past_kink

if TYPE_CHECKING:
    import pandas as pd

ROLES = ("beyond margin", "on margin", "inside margin", "misclassified", "outlier")


@dataclass(frozen=True, eq=False)
class Roles:
    """One entry for each row, whose violation is u = 1 - y·f(x).

    Attributes
    ----------
    role : "beyond margin" (u < 0), "on margin" (u = 0 to within the tolerance), "inside margin"
        (0 < u ≤ 1), "misclassified" (u > 1) or "outlier" (u ≥ μ, and dropped from the fit).
    slack : max(u, 0).
    multiplier : α, which is positive exactly for the support vectors.
    """

    role: NDArray[np.str_]
    slack: Floats
    multiplier: Floats

    @property
    def is_support(self) -> Mask:
        return self.multiplier > 0

    @property
    def counts(self) -> dict[str, int]:
        """How many rows have each role."""
        return {role: int(np.count_nonzero(self.role == role)) for role in ROLES}

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        role = pd.Categorical(self.role, categories=ROLES, ordered=True)
        return pd.DataFrame({"role": role, "slack": self.slack, "multiplier": self.multiplier})

    def __repr__(self) -> str:
        return f"Roles({', '.join(f'{role}: {count}' for role, count in self.counts.items())})"


def assign_roles(score: Floats, sign: Floats, alpha: Floats, *, mu: float, tol: float) -> Roles:
    """The roles of one binary problem's rows, from their scores f(x), signs and multipliers."""
    violation = 1.0 - sign * score
    level = (violation >= -tol).astype(np.intp) + (violation > tol) + (violation > 1)
    level[past_kink(violation, mu, tol) & (alpha == 0)] = ROLES.index("outlier")
    return Roles(np.array(ROLES)[level], np.maximum(violation, 0.0), alpha)
