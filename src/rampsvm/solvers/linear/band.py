"""The rows near the margin, and the sums over them that a Newton step needs.

With a centre α₀ and a stiffness σ, a row's multiplier is clip(α₀ + σu, 0, C): the hinge's prox,
seen from the dual. A row strictly inside those bounds is *free*, and only free rows have
curvature. Steps look at the band's *active* rows alone; each `review` chooses them anew.
"""

from typing import NamedTuple

import numpy as np

from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.runtime.jit import compiled_sums
from rampsvm.solvers.linear.storage import Table, add_outer_products, add_rows, inlined, score_rows

# The lines of `Band.rows`, then the further lines of `Band.active`.
SIGN, COST, ALPHA, VIOLATION, ORIGIN, SCRATCH, CHANGE, TRIAL, IN_GRAM = range(9)
# The lines of `Band.places`.
IN_TABLE, IN_BAND, LISTED = range(3)


class Band(NamedTuple):
    """One column for each row. ORIGIN is the violation u when the row joined, or became active."""

    X: Table
    centre: Floats
    members: Indices  # rows of X
    rows: Floats  # as of the last review; CHANGE is a fading maximum of the moves between reviews
    active: Floats  # TRIAL is α₀ + σu, and CHANGE is how u changes along the step
    places: Indices  # of the active rows
    n_active: Indices  # one number
    gram: Floats  # of the rows marked IN_GRAM; empty where there are too many columns

    @classmethod
    def of(cls, X: Table, centre: Floats, index: Indices, rows: Floats, width: int) -> "Band":
        room = len(index) + 1
        active, places = np.empty((9, room)), np.empty((3, room), np.intp)
        gram = np.zeros((width, width))
        return cls(X, centre, index, rows, active, places, np.zeros(1, np.intp), gram)


@inlined
def bits_of(value: float) -> int:
    """Ordered as the values are, where those are not negative. An integer maximum vectorises."""
    return int(np.float64(value).view(np.int64))


@compiled_sums
def aim(band: Band, direction: Floats) -> float:
    """Note how each violation changes along `direction`; returns the sum of their sizes."""
    size, change, sign = band.n_active[0], band.active[CHANGE], band.active[SIGN]
    score_rows(band.X, band.places[IN_TABLE][:size], band.centre, direction, change)
    total = 0.0
    for i in range(size):
        change[i] *= -sign[i]
        total += abs(change[i])
    return total


@compiled_sums
def probe(band: Band, length: float, stiffness: float) -> tuple[float, float]:
    """What the rows add to the slope after a step of this length, and their curvature there."""
    active = band.active
    slope = curvature = 0.0
    for i in range(band.n_active[0]):
        change, cost = active[CHANGE, i], active[COST, i]
        trial = active[TRIAL, i] + length * stiffness * change
        alpha = min(max(trial, 0.0), cost)
        slope += change * (alpha - active[ALPHA, i])
        curvature += change * change if alpha == trial else 0.0
    return slope, stiffness * curvature


@compiled_sums
def advance(
    band: Band, length: float, stiffness: float, pull: Floats
) -> tuple[float, float, float, float, float]:
    """Take the step, and add the change in (Σ αyx, Σ yα, Σ α) to `pull`.

    Returns the largest KKT violation and four sums: free rows, rows that changed sides, the rows'
    part of the duality gap, and how far they have moved since the review.
    """
    size, active = band.n_active[0], band.active
    cost, alpha, violation = active[COST], active[ALPHA], active[VIOLATION]
    trial, change, gain = active[TRIAL], active[CHANGE], active[SCRATCH]
    for i in range(size):
        trial[i] += length * stiffness * change[i]
        violation[i] += length * change[i]
    switched, gained = 0, 0.0
    for i in range(size):
        old, new = alpha[i], min(max(trial[i], 0.0), cost[i])
        switched += ((new > 0) != (old > 0)) | ((new < cost[i]) != (old < cost[i]))
        alpha[i], gain[i] = new, new - old
        gained += new - old
    free = worst = 0
    slackness = moved = 0.0
    for i in range(size):
        above, below, u = alpha[i] > 0, alpha[i] < cost[i], violation[i]
        free += above & below
        fault = max(u if below else 0.0, -u if above else 0.0)
        worst = max(worst, bits_of(fault))
        room = cost[i] - alpha[i] if cost[i] < np.inf else alpha[i]
        slackness += u * (room if u > 0 else -alpha[i])
        moved += abs(u - active[ORIGIN, i])
    _pull_by(band, gain, pull)
    pull[len(pull) - 1] += gained
    return np.int64(worst).view(np.float64), float(free), float(switched), slackness, moved


@inlined
def _pull_by(band: Band, amounts: Floats, total: Floats) -> None:
    """Add y·amount times each active row to `total`. Overwrites `amounts`."""
    listed, count = band.places[LISTED], np.uintp(0)
    for i in range(band.n_active[0]):
        amount = amounts[i] * band.active[SIGN, i]
        listed[count], amounts[count] = band.places[IN_TABLE, i], amount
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
        scores[np.uintp(band.places[IN_BAND, i])] = active[SIGN, i] * (1 - active[VIOLATION, i])
    resting, listed, n_resting = band.places[IN_BAND], band.places[LISTED], np.uintp(0)
    for i in range(count):
        resting[n_resting], listed[n_resting] = i, band.members[i]
        n_resting += np.uintp(scores[i] == np.inf)
    score_rows(band.X, listed[:n_resting], band.centre, weights, active[SCRATCH])
    for i in range(n_resting):
        scores[np.uintp(resting[i])] = active[SCRATCH, i]


@compiled_sums
def review(
    band: Band, weights: Floats, stiffness: float, reach: float, caution: float, lean: Floats
) -> tuple[float, float, float, float]:
    """Score the whole band, make the multipliers the new centre, and choose the active rows.

    A row rests if its multiplier is at the right bound and its distance from the margin is more
    than `reach` plus `caution` times its recent moves. Adds Σ uyx over the free rows to `lean`.
    Returns the largest KKT violation and three sums: active rows, all rows, and how far all have
    moved since they joined.
    """
    rows, active, places = band.rows, band.active, band.places
    count, keen = len(band.members), rows[SCRATCH]
    if len(band.gram):
        update_gram(band)
    store_multipliers(band)
    _score_all(band, weights, keen)
    violation, move = rows[VIOLATION], rows[CHANGE]
    for i in range(count):
        u = 1 - rows[SIGN, i] * keen[i]
        move[i] = max(abs(u - violation[i]), move[i] / 2)
        violation[i] = u
    worst, drift = 0, 0.0
    for i in range(count):
        u, alpha = violation[i], rows[ALPHA, i]
        fault = max(u if alpha < rows[COST, i] else 0.0, -u if alpha > 0 else 0.0)
        worst = max(worst, bits_of(fault))
        keen[i] = (fault > 0) | (abs(u) <= reach + caution * move[i])
        drift += abs(u - rows[ORIGIN, i])
    reviewed, size = band.n_active[0] > 0, np.uintp(0)
    for i in range(count):
        places[IN_BAND, size] = i
        size += np.uintp(keen[i] != 0)
    for i in range(size):
        row = np.uintp(places[IN_BAND, i])
        alpha, cost, u = rows[ALPHA, row], rows[COST, row], violation[row]
        free = (alpha > 0) & (alpha < cost)
        places[IN_TABLE, i] = band.members[row]
        active[SIGN, i], active[COST, i], active[ALPHA, i] = rows[SIGN, row], cost, alpha
        active[VIOLATION, i] = active[ORIGIN, i] = u
        active[TRIAL, i], active[CHANGE, i] = alpha + stiffness * u, 0.0
        active[IN_GRAM, i], active[SCRATCH, i] = free & reviewed, u * (free & reviewed)
    band.n_active[0] = size
    _pull_by(band, active[SCRATCH], lean)
    return np.int64(worst).view(np.float64), float(size), float(count), drift


@compiled_sums
def list_gram_changes(band: Band) -> tuple[Indices, Indices]:
    """The rows to add to `gram` and to take from it, which is emptied where that is less work."""
    size, active, listed = band.n_active[0], band.active, band.places[LISTED]
    counted, change = active[IN_GRAM], active[SCRATCH]
    n_free = n_changed = 0
    for i in range(size):
        free = (active[ALPHA, i] > 0) & (active[ALPHA, i] < active[COST, i])
        change[i] = free - counted[i]
        n_changed += free != (counted[i] != 0)
        counted[i] = free
        n_free += free
    if n_changed >= n_free:
        change = counted
        band.gram.fill(0.0)
    count = n_added = np.uintp(0)
    for factor in (1.0, -1.0):
        n_added = count
        for i in range(size if n_changed else 0):
            listed[count] = band.places[IN_TABLE, i]
            count += np.uintp(change[i] == factor)
    return listed[:n_added], listed[n_added:count]


@inlined
def update_gram(band: Band) -> None:
    added, removed = list_gram_changes(band)
    add_outer_products(band.X, added, band.centre, 1.0, band.gram)
    add_outer_products(band.X, removed, band.centre, -1.0, band.gram)
