"""The rows near the margin, and the sums over them that a Newton step needs.

With last stage's multiplier α₀ and a penalty σ, a row's multiplier is clip(ω(α₀ + σu), 0, C): the
loss's prox, seen from the dual. The *damping* ω = 1/(1 + σd) is 1 unless the problem has a
diagonal. A row strictly inside its bounds is *free*, and only free rows have curvature. Steps look
at the band's *active* rows alone; `begin_stage` chooses them anew.
"""

from typing import NamedTuple

import numpy as np

from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.runtime.jit import compiled_sums
from rampsvm.solvers.linear.storage import (
    Storage,
    add_outer_products,
    add_rows,
    inlined,
    score_rows,
)

# The lines that `Band.rows` and `Band.active` share.
SIGN, COST, DIAGONAL, ALPHA, VIOLATION = range(5)
FIRST_VIOLATION = 5  # when the row joined the band, or became active
SCRATCH = 6
# The further lines of `Band.rows`.
MARGIN = 7
RECENT_MOVE = 8  # a fading maximum of the score's moves from stage to stage
N_ROW_LINES = 9
# The further lines of `Band.active`.
UNCLIPPED = 7  # ω(α₀ + σu)
SLOPE = 8  # of u, along the step
DAMPING = 9
IN_GRAM = 10  # the weight with which `Band.gram` holds the row
# The lines of `Band.places`.
IN_STORAGE, IN_BAND, LISTED = range(3)


class Band(NamedTuple):
    """Each matrix but `gram` has one column for each row."""

    X: Storage
    centre: Floats
    members: Indices  # rows of X
    rows: Floats  # as of the stage's beginning
    active: Floats
    places: Indices  # of the active rows
    n_active: Indices  # one number
    gram: Floats  # of the free rows; empty where there are too many columns
    damped: bool  # whether the problem has a diagonal

    @classmethod
    def of(cls, X: Storage, centre: Floats, index: Indices, rows: Floats, width: int) -> "Band":
        room = len(index) + 1
        active, places = np.empty((IN_GRAM + 1, room)), np.empty((3, room), np.intp)
        gram, damped = np.zeros((width, width)), bool(rows[DIAGONAL].any())
        return cls(X, centre, index, rows, active, places, np.zeros(1, np.intp), gram, damped)


@inlined
def bits_of(value: float) -> int:
    """Ordered as the values are, where those are not negative. An integer maximum vectorises."""
    return int(np.float64(value).view(np.int64))


@inlined
def row_residual(violation: float, alpha: float, cost: float) -> float:
    return max(violation if alpha < cost else 0.0, -violation if alpha > 0 else 0.0)


@compiled_sums
def set_direction(band: Band, direction: Floats) -> float:
    """Note how each violation changes along `direction`; returns the sum of their sizes."""
    size, slope, sign = band.n_active[0], band.active[SLOPE], band.active[SIGN]
    score_rows(band.X, band.places[IN_STORAGE][:size], band.centre, direction, slope)
    total = 0.0
    for i in range(size):
        slope[i] *= -sign[i]
        total += abs(slope[i])
    return total


@compiled_sums
def derivatives(band: Band, length: float, penalty: float) -> tuple[float, float]:
    """What the rows add to the slope after a step of this length, and their curvature there."""
    active = band.active
    gained = curvature = 0.0
    for i in range(band.n_active[0]):
        slope = active[SLOPE, i]
        damped_slope = slope * active[DAMPING, i]
        unclipped = active[UNCLIPPED, i] + length * penalty * damped_slope
        alpha = min(max(unclipped, 0.0), active[COST, i])
        gained += slope * (alpha - active[ALPHA, i])
        curvature += slope * damped_slope if alpha == unclipped else 0.0
    return gained, penalty * curvature


@compiled_sums
def take_step(
    band: Band, length: float, penalty: float, dual_sums: Floats
) -> tuple[float, float, float, float, float]:
    """Take the step, and add the change in (Σ βx, Σ β, Σ α) to `dual_sums`.

    Returns the largest KKT violation and four sums: free rows, rows that changed sides, the rows'
    part of the duality gap, and how far they have moved in this stage.
    """
    size, active = band.n_active[0], band.active
    cost, alpha, violation = active[COST], active[ALPHA], active[VIOLATION]
    unclipped, slope, gain = active[UNCLIPPED], active[SLOPE], active[SCRATCH]
    for i in range(size):
        unclipped[i] += length * penalty * slope[i] * active[DAMPING, i]
        violation[i] += length * slope[i]
    switched, gained = 0, 0.0
    for i in range(size):
        old, new = alpha[i], min(max(unclipped[i], 0.0), cost[i])
        switched += ((new > 0) != (old > 0)) | ((new < cost[i]) != (old < cost[i]))
        alpha[i], gain[i] = new, new - old
        gained += new - old
    free = worst = 0
    slackness = moved = 0.0
    for i in range(size):
        u = violation[i] - active[DIAGONAL, i] * alpha[i]
        free += (alpha[i] > 0) & (alpha[i] < cost[i])
        worst = max(worst, bits_of(row_residual(u, alpha[i], cost[i])))
        room = cost[i] - alpha[i] if cost[i] < np.inf else alpha[i]
        slackness += u * (room if u > 0 else -alpha[i])
        moved += abs(violation[i] - active[FIRST_VIOLATION, i])
    _add_active_rows(band, gain, dual_sums)
    dual_sums[len(dual_sums) - 1] += gained
    return np.int64(worst).view(np.float64), float(free), float(switched), slackness, moved


@inlined
def _add_active_rows(band: Band, amounts: Floats, total: Floats) -> None:
    """Add sign × amount times each active row to `total`. Overwrites `amounts`."""
    listed, count = band.places[LISTED], np.uintp(0)
    for i in range(band.n_active[0]):
        amount = amounts[i] * band.active[SIGN, i]
        listed[count], amounts[count] = band.places[IN_STORAGE, i], amount
        count += np.uintp(amount != 0)
    add_rows(band.X, listed[:count], band.centre, amounts, total)


@compiled_sums
def store_multipliers(band: Band) -> None:
    for i in range(band.n_active[0]):
        band.rows[ALPHA, band.places[IN_BAND, i]] = band.active[ALPHA, i]


@inlined
def _score_all(band: Band, weights: Floats, scores: Floats) -> None:
    """Where most rows are active, it pays to take their scores as the steps have left them."""
    count, size, active = len(band.members), band.n_active[0], band.active
    if 2 * size < count:
        score_rows(band.X, band.members, band.centre, weights, scores)
        return
    scores.fill(np.inf)
    for i in range(size):
        row = np.uintp(band.places[IN_BAND, i])
        scores[row] = active[SIGN, i] * (band.rows[MARGIN, row] - active[VIOLATION, i])
    resting, listed, n_resting = band.places[IN_BAND], band.places[LISTED], np.uintp(0)
    for i in range(count):
        resting[n_resting], listed[n_resting] = i, band.members[i]
        n_resting += np.uintp(scores[i] == np.inf)
    score_rows(band.X, listed[:n_resting], band.centre, weights, active[SCRATCH])
    for i in range(n_resting):
        scores[np.uintp(resting[i])] = active[SCRATCH, i]


@compiled_sums
def begin_stage(
    band: Band, weights: Floats, penalty: float, radius: float, safety: float, free_sums: Floats
) -> tuple[float, float, float, float]:
    """Score the whole band, take the multipliers as α₀, and choose the active rows.

    A row rests if its multiplier is at the right bound and its distance from the margin is more
    than `radius` plus `safety` times its recent moves. Adds Σ ωusx over the free rows to
    `free_sums`. Returns the largest KKT violation and three sums: active rows, all rows, and how
    far all have moved since they joined.
    """
    rows, active, places = band.rows, band.active, band.places
    count, scores = len(band.members), rows[SCRATCH]
    if len(band.gram) and not band.damped:
        update_gram(band)
    store_multipliers(band)
    _score_all(band, weights, scores)
    violation, move = rows[VIOLATION], rows[RECENT_MOVE]
    for i in range(count):
        u = rows[MARGIN, i] - rows[SIGN, i] * scores[i]
        move[i] = max(abs(u - violation[i]), move[i] / 2)
        violation[i] = u
    worst, drift, is_active = 0, 0.0, rows[SCRATCH]
    for i in range(count):
        u = violation[i] - rows[DIAGONAL, i] * rows[ALPHA, i]
        residual = row_residual(u, rows[ALPHA, i], rows[COST, i])
        worst = max(worst, bits_of(residual))
        is_active[i] = (residual > 0) | (abs(u) <= radius + safety * move[i])
        drift += abs(violation[i] - rows[FIRST_VIOLATION, i])
    has_stepped, size = band.n_active[0] > 0, np.uintp(0)
    for i in range(count):
        places[IN_BAND, size] = i
        size += np.uintp(is_active[i] != 0)
    for i in range(size):
        row = np.uintp(places[IN_BAND, i])
        alpha, cost, u = rows[ALPHA, row], rows[COST, row], violation[row]
        diagonal, damping = 0.0, 1.0
        if band.damped:
            diagonal, damping = rows[DIAGONAL, row], 1 / (1 + penalty * rows[DIAGONAL, row])
        free = (alpha > 0) & (alpha < cost) & has_stepped
        places[IN_STORAGE, i] = band.members[row]
        active[SIGN, i], active[COST, i], active[ALPHA, i] = rows[SIGN, row], cost, alpha
        active[DIAGONAL, i], active[DAMPING, i] = diagonal, damping
        active[VIOLATION, i] = active[FIRST_VIOLATION, i] = u
        active[UNCLIPPED, i], active[SLOPE, i] = damping * (alpha + penalty * u), 0.0
        active[IN_GRAM, i] = free & (not band.damped)  # the damping changes with the penalty
        active[SCRATCH, i] = free * damping * (u - diagonal * alpha)
    band.n_active[0] = size
    _add_active_rows(band, active[SCRATCH], free_sums)
    return np.int64(worst).view(np.float64), float(size), float(count), drift


@compiled_sums
def list_gram_changes(band: Band) -> tuple[Indices, Floats]:
    """The rows to add to `gram`, with their weights. It is emptied where that is less work."""
    size, active, listed = band.n_active[0], band.active, band.places[LISTED]
    held, change = active[IN_GRAM], active[SCRATCH]
    n_free = n_changed = 0
    for i in range(size):
        free = (active[ALPHA, i] > 0) & (active[ALPHA, i] < active[COST, i])
        change[i] = free * active[DAMPING, i] - held[i]
        n_changed += free != (held[i] != 0)
        held[i] = free * active[DAMPING, i]
        n_free += free
    afresh = n_changed >= n_free
    if afresh:
        band.gram.fill(0.0)
    count = np.uintp(0)
    for i in range(size if n_changed else 0):
        weight = held[i] if afresh else change[i]
        listed[count], change[count] = band.places[IN_STORAGE, i], weight
        count += np.uintp(weight != 0)
    return listed[:count], change[:count]


@inlined
def update_gram(band: Band) -> None:
    index, weights = list_gram_changes(band)
    add_outer_products(band.X, index, band.centre, weights, band.gram)
