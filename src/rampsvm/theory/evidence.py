"""The optimality conditions, row by row, summed so that blocks of rows can be merged."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rampsvm.runtime.arrays import Floats, Indices, Mask

ROUNDING = 1e-11  # how far float64 itself can move a score
# On a lattice a row can be tied to the kink by the margin rows of which it is an affine
# combination. Its score then carries several of their errors, and so may miss by more than each.
KINK_REACH = 4.0
_LEAST_KINK_BAND = 1e-9
_BLOCK = 12_000  # rows at a time, so that the temporaries stay in the cache


class Evidence(NamedTuple):
    """What a block of rows says about a candidate solution."""

    loss: float  # Σ C·min(max(u, 0), μ)
    slackness: float  # the rows' part of the duality gap
    alpha_sum: float
    imbalance: float  # Σ yα
    alpha_margin: float  # Σ α·y·f, which is |w|² + b·Σ yα
    residual: float  # the largest KKT violation, in score units
    hard_violation: float  # the largest u among rows of infinite cost
    max_step: float
    least_cost: float  # among support vectors
    n_outliers: int
    rows_at_fault: Indices  # residual above the tolerance
    near_kink: Indices  # within the widest band about u = μ that the tolerance allows
    kink_distance: Floats  # for each of those
    kink_is_convex: Mask  # for each of those: whether its twin makes the kink harmless

    @classmethod
    def merge(cls, blocks: Sequence["Evidence"]) -> "Evidence":
        if len(blocks) == 1:
            return blocks[0]
        join = np.concatenate
        rules = (sum, sum, sum, sum, sum, max, max, min, min, sum, join, join, join, join)
        columns = zip(*blocks, strict=True)
        return cls._make(rule(column) for rule, column in zip(rules, columns, strict=True))  # type: ignore[operator]

    @property
    def kink_rows(self) -> Indices:
        return self.near_kink[self.kink_distance <= kink_band(self.residual)]

    @property
    def unexplained_kink_rows(self) -> Indices:
        """Rows on the kink that no twin accounts for."""
        on_kink = self.kink_distance <= kink_band(self.residual)
        return self.near_kink[on_kink & ~self.kink_is_convex]


def kink_band(residual: float) -> float:
    """At this KKT violation, rows this close to μ cannot be told from rows on it."""
    return KINK_REACH * residual + _LEAST_KINK_BAND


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
    twin: Indices | None = None,
    share: Floats | float = 1.0,
    first_row: int = 0,
) -> Evidence:
    """Check rows whose `score` f(x) was evaluated from the model, not carried by a solver.

    `twin[i]` is the row with the same features and the other label, or -1. Where a row stands
    for several merged ones, `share` is the largest fraction of its cost that one of them has.
    Rows are numbered from `first_row`.
    """
    blocks = []
    for start in range(0, len(score) or 1, _BLOCK):
        rows = slice(start, start + _BLOCK)
        part = share[rows] if isinstance(share, np.ndarray) else share
        margin = sign[rows] * score[rows]
        blocks.append(
            _examine_block(
                margin, sign[rows], alpha[rows], cost[rows], part, mu, tol, first_row + start
            )
        )
    evidence = Evidence.merge(blocks)
    if twin is None or mu != 2 or not len(evidence.near_kink):
        return evidence
    own = evidence.near_kink - first_row
    other = twin[own]
    convex = twins_are_convex(alpha[own], alpha[other], cost[own], cost[other])
    return evidence._replace(kink_is_convex=convex & (other >= 0))


def _examine_block(
    margin: Floats,
    sign: Floats,
    alpha: Floats,
    cost: Floats,
    share: Floats | float,
    mu: float,
    tol: float,
    first_row: int,
) -> Evidence:
    violation = 1.0 - margin
    residuals = row_residuals(violation, alpha, cost, mu)
    residual = float(residuals.max(initial=0.0))
    if math.isnan(residual):  # which the `max` of several blocks could lose
        residual = math.inf
    hinge = np.maximum(violation, 0.0)

    priced, hard_violation = cost, 0.0
    if cost.max(initial=0.0) == math.inf:
        hard = np.isinf(cost)
        priced = np.where(hard, alpha, cost)
        hard_violation = float(hinge[hard].max())
        hinge = np.where(hard, 0.0, hinge)

    alpha_sum, alpha_margin = float(alpha.sum()), float(alpha @ margin)
    near_kink, max_step, least_cost, n_outliers = np.empty(0, np.intp), math.inf, math.inf, 0
    if mu == math.inf:
        loss = kept_loss = float(priced @ hinge)
    else:
        beyond = past_kink(violation, mu, tol)
        loss = float(priced @ np.minimum(hinge, mu))
        # On the kink a row may be kept in part: its multiplier says how much of its cost is.
        kept_loss = float(np.where(beyond, alpha, priced) @ hinge)
        n_outliers = int(np.count_nonzero(beyond & (alpha == 0) & (cost > 0)))
        near_kink = np.flatnonzero((np.abs(violation - mu) <= kink_band(tol)) & (cost > 0))
        max_step = float((step_bounds(violation, alpha, cost, mu) / share).min(initial=math.inf))
        least_cost = float((cost * share)[alpha > 0].min(initial=math.inf))

    return Evidence(
        loss=loss,
        slackness=kept_loss - (alpha_sum - alpha_margin),
        alpha_sum=alpha_sum,
        imbalance=float(sign @ alpha),
        alpha_margin=alpha_margin,
        residual=residual,
        hard_violation=hard_violation,
        max_step=max_step,
        least_cost=least_cost,
        n_outliers=n_outliers,
        rows_at_fault=near_kink[:0]
        if residual <= tol
        else first_row + np.flatnonzero(~(residuals <= tol)),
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
