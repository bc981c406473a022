"""What a certificate checks of each row."""

import math
from dataclasses import dataclass

import numpy as np

from rampsvm.runtime.arrays import Floats, Mask
from rampsvm.solvers.rows import Rows
from rampsvm.theory.kkt import KKTSums, examine, row_residuals


@dataclass(frozen=True)
class Conditions:
    """The KKT conditions of the dual as it stands. A search for another loss has its own."""

    mu: float = math.inf  # the violation at which the loss stops growing

    def cost(self, rows: Rows) -> Floats:
        return rows.cost

    def multipliers(self, rows: Rows) -> Floats:
        return rows.alpha

    def examine(self, rows: Rows, tol: float) -> KKTSums:
        return examine(
            rows.score,
            rows.sign,
            rows.alpha,
            rows.cost,
            margin=rows.margin,
            diagonal=rows.diagonal,
            mu=self.mu,
            tol=tol,
            first_row=rows.first_row,
        )

    def undecided(self, rows: Rows, violation: Floats, error: Floats, tol: float) -> Mask:
        """The rows whose verdict could change if each violation were off by its `error`."""
        residuals = row_residuals(violation, self.multipliers(rows), self.cost(rows), self.mu)
        return (np.abs(violation) <= error + tol) & (residuals + error > tol)


DUAL = Conditions()
