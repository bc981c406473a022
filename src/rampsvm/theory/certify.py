"""Check anybody's linear solution against the optimality conditions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.optimize import lsq_linear

from rampsvm.runtime.arrays import Floats, Indices, Mask, Matrix
from rampsvm.runtime.cached import cached_property
from rampsvm.theory.certificate import Certificate
from rampsvm.theory.gram import gram_factor
from rampsvm.theory.hyperplane import check_linear_function
from rampsvm.theory.inputs import (
    check_per_row,
    check_positive,
    check_rows,
    check_signs,
    dense,
    row_costs,
)
from rampsvm.theory.kkt import ROUNDING, examine, kink_band, twins_are_convex

_MOST_SUSPECTS = 1000  # rows outside the tolerance whose multipliers may be varied


def certify(
    X: Any,
    y: ArrayLike,
    coef: Any,
    intercept: ArrayLike,
    *,
    C: float = 1.0,
    mu: float = 2.0,
    sample_weight: ArrayLike | None = None,
    multipliers: ArrayLike | None = None,
    tol: float = 1e-3,
) -> Certificate:
    """Check f(x) = <coef, x> + intercept as a solution of the ramp-loss problem.

    Parameters
    ----------
    X, y : the training rows, dense or sparse, and two labels of which the greater is +1.
    coef, intercept : w and b, or a binary linear model's `coef_` and `intercept_`.
    C, mu, sample_weight : the problem. `mu=inf` is the hinge loss, and `C=inf` a hard margin.
    multipliers : α for each row (the paper's -λ). By default, `recover_multipliers` finds them.
    tol : for each row's KKT violation in score units, and for the relative errors of
        w = Σ αyx and Σ yα = 0.

    Returns
    -------
    A `Certificate`. Its `is_p_stationary_at(step)` answers for one proximal step.
    """
    point = _Proposal.checked(X, y, coef, intercept, C, mu, sample_weight, tol)
    if multipliers is None:
        return point.certificate(point.recover())
    alpha = check_per_row("multipliers", multipliers, len(point.sign))
    outside = np.flatnonzero((alpha < -ROUNDING * alpha.max()) | (alpha > point.cost * (1 + tol)))
    if len(outside):
        row = outside[0]
        raise ValueError(
            f"multipliers must lie between 0 and each row's cost, but row {row} has "
            f"{alpha[row]:g} and costs {point.cost[row]:g}. Pass α: not yα, nor the paper's λ = -α."
        )
    return point.certificate(point.snapped(alpha))


def recover_multipliers(
    X: Any,
    y: ArrayLike,
    coef: Any,
    intercept: ArrayLike,
    *,
    C: float = 1.0,
    mu: float = 2.0,
    sample_weight: ArrayLike | None = None,
    tol: float = 1e-3,
) -> Floats:
    """The multipliers α by which `certify` judges a solution; the arguments are the same.

    A row's violation fixes its α, except at u = 0 and u = μ. Rows in a band about those two
    values are left free to give w = Σ αyx and Σ yα = 0, and the band is widened until they do.
    Where it must be wider than `tol`, the rows that it needs are the ones at fault.
    """
    return _Proposal.checked(X, y, coef, intercept, C, mu, sample_weight, tol).recover()


@dataclass(frozen=True)
class _Proposal:
    """A candidate solution with its problem."""

    X: Matrix
    sign: Floats
    cost: Floats
    coef: Floats
    intercept: float
    score: Floats
    mu: float
    tol: float

    @classmethod
    def checked(
        cls,
        X: Any,
        y: ArrayLike,
        coef: Any,
        intercept: ArrayLike,
        C: float,
        mu: float,
        sample_weight: ArrayLike | None,
        tol: float,
    ) -> "_Proposal":
        w, b = check_linear_function(coef, intercept, name="coef")
        X = check_rows(X, len(w))
        C, mu = check_positive("C", C), check_positive("mu", mu)
        cost = row_costs(C, sample_weight, X.shape[0])
        score = X @ w + b
        if not sp.issparse(X):
            # Otherwise a far origin would magnify the rounding of Σ yα in Σ αyx.
            centre = X[cost > 0].mean(axis=0)
            X, b = X - centre, b + float(centre @ w)
        tol = check_positive("tol", tol, finite=True)
        # No row can pay an infinite cost, so truncating it changes nothing.
        mu = mu if math.inf > C else math.inf
        return cls(X, check_signs(y, len(cost)), cost, w, b, score, mu, tol)

    @cached_property
    def violation(self) -> Floats:
        return 1.0 - self.sign * self.score

    def certificate(self, alpha: Floats) -> Certificate:
        sums = examine(self.score, self.sign, alpha, self.cost, mu=self.mu, tol=self.tol)
        if len(sums.near_kink) and self.mu == 2:
            convex = twins_are_convex(*self._twin_totals(alpha), *self._twin_totals(self.cost))
            sums = sums._replace(kink_is_convex=convex[sums.near_kink])
        return Certificate.from_sums(
            sums,
            intercept=self.intercept,
            mu=self.mu,
            tol=self.tol,
            squared_norm=float(self.coef @ self.coef),
            weight_error=float(np.linalg.norm(self.coef - self.X.T @ (self.sign * alpha))),
        )

    def snapped(self, alpha: Floats) -> Floats:
        """Move multipliers onto the bounds that interior-point solvers only approach.

        This proves nothing false: what it changes shows in w = Σ αyx and Σ yα = 0.
        """
        closeness = 1e-3 * self.tol * np.minimum(self.cost, alpha.max())
        return np.where(
            alpha <= closeness, 0.0, np.where(alpha >= self.cost - closeness, self.cost, alpha)
        )

    def recover(self) -> Floats:
        closest, least_error = self.cost, math.inf
        for alpha, width in self._attempts():
            certificate = self.certificate(alpha)
            error = max(certificate.imbalance, certificate.stationarity)
            if error <= min(width, self.tol):
                return alpha
            if error < least_error * (1 - self.tol) or least_error == math.inf:
                closest, least_error = alpha, error
        return closest

    def _attempts(self) -> Iterator[tuple[Floats, float]]:
        """Multipliers and their band's width, from those that would prove the most."""
        u, cost = self.violation, self.cost
        by_hinge = np.where((u > 0) & (cost < math.inf), cost, 0.0)
        by_side = np.where(u < self.mu, by_hinge, 0.0)
        to_margin = np.where(cost > 0, np.abs(u), math.inf)
        to_kink = np.where(cost > 0, np.abs(u - self.mu), math.inf)

        # First with each row near the kink on one side of it, and twins cancelled.
        common = np.zeros_like(cost)
        if self.mu == 2 and to_kink.min() <= self.tol:
            own, other = self._twin_totals(cost)
            common = cost * np.minimum(own, other) / np.where(own > 0, own, 1.0)
        for free, width in _bands(to_margin, self.tol * np.array([1e-6, 1e-3, 1.0])):
            tied = (common > 0) & (to_kink <= to_margin[free].max(initial=0.0) + ROUNDING)
            yield self._balance(np.where(tied, 0.0, by_side), free, cost - common), width

        distance = np.minimum(to_margin, to_kink)
        if to_kink.min() <= self.tol:
            yield self._balance(by_side, distance <= self.tol, cost), self.tol

        # It is no KKT point. If it is the hinge solution, blame the outliers that still pull on it.
        if (by_hinge != by_side).any():
            yield self._balance(by_hinge, to_margin <= self.tol, cost), self.tol
        most = np.count_nonzero(distance <= self.tol) + _MOST_SUSPECTS
        widest = np.sort(distance[cost > 0])[:most][-1]
        for free, width in _bands(distance, np.minimum(self.tol * 2.0 ** np.arange(1, 64), widest)):
            yield self._balance(by_side, free, cost), max(width, self.tol)

    def _balance(self, start: Floats, free: Mask, upper: Floats) -> Floats:
        """Vary the free multipliers to bring Σ αyx nearest to w and Σ yα nearest to 0."""
        alpha = np.where(free, np.minimum(start, upper), start)
        rows = np.flatnonzero(free & (upper > 0))
        if not len(rows):
            return alpha
        signed = self.sign * alpha
        columns, target = _coordinates(self.X[rows], self.coef - self.X.T @ signed)
        emphasis = 100 * (np.linalg.norm(columns) / math.sqrt(len(rows)) or 1.0)
        system = np.vstack([np.full(len(rows), emphasis), columns]) * self.sign[rows]
        target = np.r_[-emphasis * signed.sum(), target]
        # The solver's stopping rule is absolute, so both sides are brought to unit size.
        unit = np.linalg.norm(target) / emphasis or 1.0
        low, high = -alpha[rows] / unit, (upper - alpha)[rows] / unit
        change = lsq_linear(
            system / emphasis, target / emphasis / unit, (low, high), "bvls", 1e-15, max_iter=2000
        )
        alpha[rows] += unit * change.x
        return self.snapped(alpha)

    @cached_property
    def _twin_groups(self) -> tuple[Indices, Indices]:
        """The rows near f = ±1, and for each a number that is shared by identical features."""
        rows = np.flatnonzero(np.abs(np.abs(self.score) - 1) <= kink_band(self.tol))
        block = sp.csr_array(self.X[rows])
        block.sum_duplicates()
        block.eliminate_zeros()
        spans = map(slice, block.indptr, block.indptr[1:])
        keys = [(block.indices[span].tobytes(), block.data[span].tobytes()) for span in spans]
        numbers: dict[tuple[bytes, bytes], int] = {}
        return rows, np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.intp)

    def _twin_totals(self, values: Floats) -> tuple[Floats, Floats]:
        """For each row, the sum over its copies and the sum over its twins."""
        rows, group = self._twin_groups
        slot = 2 * group + (self.sign[rows] > 0)
        totals = np.bincount(slot, values[rows], 2 * len(rows))
        own, other = values.copy(), np.zeros_like(values)
        own[rows], other[rows] = totals[slot], totals[slot ^ 1]
        return own, other


def _bands(distance: Floats, widths: Floats) -> Iterator[tuple[Mask, float]]:
    """The rows within each width; of widths that hold the same rows, only the last."""
    counts = np.searchsorted(np.sort(distance), widths, side="right")
    for width in widths[np.diff(counts, append=-1) != 0]:
        yield distance <= width, width


def _coordinates(rows: Matrix, target: Floats) -> tuple[Floats, Floats]:
    """The rows as columns, and the target, in a basis no larger than the number of rows."""
    if rows.shape[1] <= rows.shape[0]:
        return dense(rows).T, target
    columns = gram_factor(dense(rows @ rows.T))
    return columns, np.linalg.lstsq(columns.T, rows @ target)[0]
