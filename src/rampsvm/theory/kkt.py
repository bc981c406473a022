"""The optimality conditions, row by row, summed so that blocks of rows can be merged."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rampsvm.runtime.arrays import Floats, Indices, Mask

ROUNDING = 1e-11  # how far float64 itself can move a score
# On a lattice a row can be tied to the kink by the margin rows of which it is an affine
# combination. Its score then carries several of their errors, and so may miss by more than each.
_ERRORS_AT_THE_KINK = 4.0
_LEAST_KINK_BAND = 1e-9
_BLOCK = 12_000  # rows at a time, so that the temporaries stay in the cache


class KKTSums(NamedTuple):
    """What a block of rows says about a candidate solution. A row's violation is u = m - y·f."""

    loss: float  # Σ C·min(max(u, 0), μ), or with a diagonal its smooth form
    slackness: float  # the rows' part of the duality gap
    alpha_sum: float
    beta_sum: float  # Σ yα
    beta_score: float  # Σ α·y·f, which is |w|² + b·Σ yα
    residual: float  # the largest KKT violation, in score units
    hard_violation: float  # the largest u/m among rows whose margin is hard
    max_step: float
    least_cost: float  # among support vectors
    rows_at_fault: Indices  # residual above the tolerance
    near_kink: Indices  # within the widest band about u = μ that the tolerance allows
    kink_distance: Floats  # for each of those
    kink_is_convex: Mask  # for each of those: whether its twin makes the kink harmless

    @classmethod
    def merge(cls, blocks: Sequence["KKTSums"]) -> "KKTSums":
        if len(blocks) == 1:
            return blocks[0]
        fields = zip(cls._fields, zip(*blocks, strict=True), strict=True)
        return cls._make(_MERGE_RULES.get(name, sum)(values) for name, values in fields)

    def squared_norm(self, intercept: float) -> float:
        """|w|², where w is Σ αyx."""
        return self.beta_score - intercept * self.beta_sum

    @property
    def kink_rows(self) -> Indices:
        return self.near_kink[self.kink_distance <= kink_band(self.residual)]

    @property
    def unexplained_kink_rows(self) -> Indices:
        """Rows on the kink that no twin accounts for."""
        on_kink = self.kink_distance <= kink_band(self.residual)
        return self.near_kink[on_kink & ~self.kink_is_convex]


_MERGE_RULES: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("residual", "hard_violation"), max),
    **dict.fromkeys(("max_step", "least_cost"), min),
    **dict.fromkeys(
        ("rows_at_fault", "near_kink", "kink_distance", "kink_is_convex"), np.concatenate
    ),
}


def kink_band(residual: float) -> float:
    """At this KKT violation, rows this close to μ cannot be told from rows on it."""
    return _ERRORS_AT_THE_KINK * residual + _LEAST_KINK_BAND


def row_residuals(violation: Floats, alpha: Floats, cost: Floats, mu: float) -> Floats:
    """How far each row's violation u is from the values that its multiplier allows.

    A multiplier above 0 needs 0 ≤ u ≤ μ, and one below its cost needs u ≤ 0 or u ≥ μ.
    """
    inside = violation if mu == math.inf else np.minimum(violation, mu - violation)
    return np.maximum(inside * (alpha < cost), -inside * (alpha > 0))


def past_kink(violation: Floats, mu: float, tol: float) -> Mask:
    """Rows that may be dropped: those at or above μ, to within the tolerance."""
    return violation >= max(mu - tol, mu / 2)


def step_bounds(violation: Floats, alpha: Floats, cost: Floats, mu: float) -> Floats:
    """The largest proximal step at which each row of a KKT point is a fixed point of the prox."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        off_margin = np.where(
            violation < 2 * mu, 2 * np.abs(violation - mu), violation**2 / (2 * mu)
        )
        bounds = np.where(
            (violation < mu / 2) & (alpha < cost), 2 * mu * cost / alpha**2, off_margin / cost
        )
    return np.where(cost > 0, bounds, math.inf)


def examine(
    score: Floats,
    sign: Floats,
    alpha: Floats,
    cost: Floats,
    *,
    mu: float,
    tol: float,
    margin: Floats | float = 1.0,
    diagonal: Floats | None = None,
    twin: Indices | None = None,
    share: Floats | float = 1.0,
    first_row: int = 0,
) -> KKTSums:
    """Check rows whose `score` f(x) was evaluated from the model, not carried by a solver.

    `margin` and `diagonal` are m and d of the dual problem. With a finite μ, d is taken
    as part of the kernel matrix, so that a row's violation is net of dα.
    `twin[i]` is the row with the same features and the other label, or -1. Where a row stands
    for several merged ones, `share` is the largest fraction of its cost that one of them has.
    Rows are numbered from `first_row`.
    """
    lines = score, sign, alpha, cost, margin, diagonal, share
    blocks = []
    for start in range(0, len(score) or 1, _BLOCK):
        block: Any = [a[start : start + _BLOCK] if isinstance(a, np.ndarray) else a for a in lines]
        blocks.append(_examine_block(*block, mu=mu, tol=tol, first_row=first_row + start))
    sums = KKTSums.merge(blocks)
    if twin is None or mu != 2 or not len(sums.near_kink):
        return sums
    own = sums.near_kink - first_row
    other = twin[own]
    convex = twins_are_convex(alpha[own], alpha[other], cost[own], cost[other])
    return sums._replace(kink_is_convex=convex & (other >= 0))


def _examine_block(
    score: Floats,
    sign: Floats,
    alpha: Floats,
    cost: Floats,
    margin: Floats | float,
    diagonal: Floats | None,
    share: Floats | float,
    *,
    mu: float,
    tol: float,
    first_row: int,
) -> KKTSums:
    signed_score = sign * score
    violation = margin - signed_score
    net_violation = violation if diagonal is None else violation - diagonal * alpha
    residuals = row_residuals(net_violation, alpha, cost, mu)
    residual = float(residuals.max(initial=0.0))
    if math.isnan(residual):  # which the `max` of several blocks could lose
        residual = math.inf
    in_kernel = 0.0
    if diagonal is not None and mu < math.inf:
        violation, in_kernel, diagonal = net_violation, float(diagonal @ alpha**2) / 2, None
    hinge = np.maximum(violation, 0.0)

    # A row's loss is the greatest αu - dα²/2 that its bounds allow; `slope` is that α.
    slope, smoothing, hard_violation = cost, 0.0, 0.0
    if diagonal is not None:
        slope = np.minimum(np.divide(hinge, diagonal, out=cost.copy(), where=diagonal > 0), cost)
    if slope.max(initial=0.0) == math.inf:
        hard = np.isinf(slope)
        hard_violation = float((hinge / np.maximum(margin, ROUNDING))[hard].max())
        slope, hinge = np.where(hard, alpha, slope), np.where(hard, 0.0, hinge)
    attained = float(alpha @ violation)
    if diagonal is not None:
        smoothing = float(diagonal @ slope**2) / 2
        attained -= float(diagonal @ alpha**2) / 2

    near_kink, max_step, least_cost = np.empty(0, np.intp), math.inf, math.inf
    if mu == math.inf:
        loss = kept_loss = float(slope @ hinge) - smoothing
    else:
        loss = float(slope @ np.minimum(hinge, mu)) + in_kernel
        # On the kink a row may be kept in part: its multiplier says how much of its cost is.
        kept_loss = float(np.where(past_kink(violation, mu, tol), alpha, slope) @ hinge)
        near_kink = np.flatnonzero((np.abs(violation - mu) <= kink_band(tol)) & (cost > 0))
        max_step = float((step_bounds(violation, alpha, cost, mu) / share).min(initial=math.inf))
        if not in_kernel:  # which keeps support vectors off f = ±1
            least_cost = float((cost * share)[alpha > 0].min(initial=math.inf))

    at_fault = near_kink[:0] if residual <= tol else np.flatnonzero(~(residuals <= tol))
    return KKTSums(
        loss=loss,
        slackness=kept_loss - attained,
        alpha_sum=float(alpha.sum()),
        beta_sum=float(sign @ alpha),
        beta_score=float(alpha @ signed_score),
        residual=residual,
        hard_violation=hard_violation,
        max_step=max_step,
        least_cost=least_cost,
        rows_at_fault=first_row + at_fault,
        near_kink=first_row + near_kink,
        kink_distance=np.abs(violation[near_kink] - mu),
        kink_is_convex=np.zeros(len(near_kink), dtype=bool),
    )


def twins_are_convex(alpha: Floats, twin_alpha: Floats, cost: Floats, twin_cost: Floats) -> Mask:
    """At μ = 2 a kink row's twin is on the margin, and their losses sum to one ramp.

    That ramp has cost C₁ - C₂ and is convex here, so the pair is at a local minimum if
    α₁ - α₂ lies in [0, C₁ - C₂], where row 1 is the twin.
    """
    net, rounding = twin_alpha - alpha, 1e-12 * twin_cost
    return (net >= -rounding) & (net <= twin_cost - cost + rounding)
