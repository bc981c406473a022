"""What the ramp loss adds to each row: whether it is kept, and its cost when it is."""

from dataclasses import dataclass

import numpy as np

from rampsvm.runtime.arrays import Floats, Indices, Mask
from rampsvm.searches.duplicates import duplicates_of
from rampsvm.solvers.conditions import DUAL, Conditions
from rampsvm.solvers.rows import Rows
from rampsvm.theory.kkt import KKTSums, examine, past_kink

SYMMETRIC_MU = 2.0  # the kink is then at the other class's margin


class RampRows:
    """An attachment of `Rows`, whose own `cost` is `net_cost` if a row is kept and otherwise 0.

    At the symmetric μ the losses of two twins of equal cost sum to a constant. Taking that cost
    from both leaves the same problem, smaller and without their tie on the kink.
    """

    def __init__(self, rows: Rows, mu: float) -> None:
        self.full_cost = self.net_cost = rows.cost
        self.kept = np.ones(len(rows.cost), dtype=bool)
        self.last_score = np.zeros(len(rows.cost))  # when `kept` was last chosen by the scores
        self.cancelled: Floats | None = None
        self.saved: dict[str, Mask] = {}
        if mu == SYMMETRIC_MU and (twin := duplicates_of(rows).twin) is not None:
            self.cancelled = np.where(twin >= 0, np.minimum(rows.cost, rows.cost[twin]), 0.0)
            self.net_cost = rows.cost - self.cancelled


@dataclass(frozen=True)
class RampConditions(Conditions):
    """The ramp loss's own KKT conditions, on the problem as the caller stated it."""

    def cost(self, rows: Rows) -> Floats:
        return rows.attached(RampRows).full_cost

    def multipliers(self, rows: Rows) -> Floats:
        """With the cancelled twins put back."""
        ramp = rows.attached(RampRows)
        if ramp.cancelled is None:
            return rows.alpha
        both_inside = (np.abs(rows.score) < 1) & (ramp.cancelled > 0)
        at_cost = both_inside & (rows.alpha == ramp.net_cost)
        return np.where(at_cost, ramp.full_cost, rows.alpha + both_inside * ramp.cancelled)

    def examine(self, rows: Rows, tol: float) -> KKTSums:
        twin, share = duplicates_of(rows)
        lines = rows.score, rows.sign, self.multipliers(rows), self.cost(rows)
        return examine(
            *lines,
            mu=self.mu,
            tol=tol,
            diagonal=rows.diagonal,
            twin=twin,
            share=share,
            first_row=rows.first_row,
        )

    def undecided(self, rows: Rows, violation: Floats, error: Floats, tol: float) -> Mask:
        undecided = super().undecided(rows, violation, error, tol)
        # The row nearest the kink sets `max_step`, however far from it that is.
        distance = np.where(self.cost(rows) > 0, np.abs(violation - self.mu), np.inf)
        undecided |= distance - error <= (distance + error).min() + tol
        twin = duplicates_of(rows).twin
        return undecided if twin is None else undecided | ((twin >= 0) & undecided[twin])


def conditions_at(mu: float) -> Conditions:
    return DUAL if mu == np.inf else RampConditions(mu)


def dropped_rows(rows: Rows, mu: float, tol: float) -> Indices:
    """The outliers of a finished fit, numbered within their block."""
    if mu == np.inf:
        return np.empty(0, np.intp)
    conditions = RampConditions(mu)
    unused = (conditions.multipliers(rows) == 0) & (conditions.cost(rows) > 0)
    return np.flatnonzero(past_kink(rows.violation, mu, tol) & unused)
