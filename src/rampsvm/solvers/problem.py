"""The one problem that every engine solves, and the one record of a solution.

    minimise   ½ β'Kβ - Σ mα + ½ Σ dα²,   where β = sα
    such that  0 ≤ α ≤ C  and  Σ β = Δ

The model is f(x) = Σ β k(·, x) + b, where b is the equality's multiplier. A row's *violation* is
u = m - s·f(x). As in LIBSVM, other SVMs differ only in these data:

    C-SVC           s = y; m = 1
    ε-SVR           each row twice, with s = ±1 and m = ±y - ε
    one class       s = +1; m = 0; Δ = nu × the number of rows
    smoothed hinge  d = smoothing/C, which rounds the hinge's corner up to u = smoothing
    squared hinge   d = 1/(2C), and no upper bound
"""

from dataclasses import dataclass

import numpy as np

from rampsvm.runtime.arrays import Floats, Indices, Matrix

_MOST_DIAGONAL = 1e6  # a row of less cost hardly counts, and its steps would be lost in rounding


def smoothing_diagonal(smoothing: float, cost: Floats) -> Floats | None:
    if not smoothing:
        return None
    return np.where(cost > 0, smoothing / np.maximum(cost, smoothing / _MOST_DIAGONAL), 0.0)


@dataclass(eq=False)
class DualProblem:
    """Row `i` is `X[index[i]]`. The rows are in random order, so the first are a fair sample.

    The engines' thresholds take scores to be of size 1, so scale the margins to that.
    """

    X: Matrix  # anything that the kernel takes
    index: Indices
    sign: Floats  # s, ±1
    cost: Floats  # C; 0 holds a row out, and infinity makes its margin hard
    margin: Floats  # m
    diagonal: Floats | None = None  # d
    total: float = 0.0  # Δ

    @classmethod
    def hinge(
        cls, X: Matrix, index: Indices, sign: Floats, cost: Floats, smoothing: float = 0.0
    ) -> "DualProblem":
        return cls(X, index, sign, cost, np.ones(len(sign)), smoothing_diagonal(smoothing, cost))

    @property
    def is_plain(self) -> bool:
        """Whether most multipliers end at a bound, and a sample of the rows is a like problem."""
        return self.diagonal is None and self.total == 0

    def subset(self, rows: Indices | slice, cost_factor: float = 1.0) -> "DualProblem":
        """Of a plain problem."""
        cost = cost_factor * self.cost[rows]
        return DualProblem(self.X, self.index[rows], self.sign[rows], cost, self.margin[rows])


@dataclass(frozen=True, kw_only=True, eq=False)
class Solution:
    """f(x) is `intercept` plus the sum over `support` of sign × multiplier × k(row, x)."""

    support: Indices
    multipliers: Floats
    intercept: float
    coef: Floats | None = None  # w, for a linear kernel

    def dense(self, n_rows: int) -> Floats:
        """Every row's multiplier."""
        alpha = np.zeros(n_rows)
        alpha[self.support] = self.multipliers
        return alpha
