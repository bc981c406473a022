"""The linear engine's passes over one block of rows. Each is a task that returns sums.

`fraction` confines a pass to that share of the rows, taken from the start, with their costs
raised to stand for all. Rows are in hash order, so that is a fair sample.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np

from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.runtime.jit import compiled_sums
from rampsvm.runtime.threads import Workers
from rampsvm.solvers.linear.band import (
    ALPHA,
    COST,
    DIAGONAL,
    FIRST_VIOLATION,
    MARGIN,
    N_ROW_LINES,
    RECENT_MOVE,
    SIGN,
    VIOLATION,
    Band,
    bits_of,
    row_residual,
    store_multipliers,
)
from rampsvm.solvers.linear.storage import Storage, add_rows, score_rows
from rampsvm.solvers.rows import Rows, add_up

Result = TypeVar("Result")

_CHUNK = 1 << 15  # rows; fixed, so that sums do not depend on the number of threads
_CACHE = 1 << 25  # bytes
_NEXT_MOVE = 1.5  # a score may move this many times as far as it last did
# Distances from the margin are counted in quarter octaves, read off their exponent bits.
_OCTAVES, _LOWEST = 24, -16
_BINS = np.arange(4 * _OCTAVES)
DISTANCES = np.ldexp(1.25 + _BINS % 4 / 4, _BINS // 4 + _LOWEST)


@dataclass
class Workspace:
    """What the engine keeps beside a space of rows."""

    X: Storage
    index: Indices
    centre: Floats
    workers: Workers
    move: Floats = field(init=False)  # how far the last pass moved each score
    chosen: Indices = field(init=False)  # for the band
    band: Band = field(init=False)
    free: tuple[Indices, Floats] = field(init=False)  # the band's free rows, and their damping


class RowSummary(NamedTuple):
    """How the rows stand at the current scores."""

    residual: float
    n_support: float
    n_free: float
    free_signs: float
    n_inside: float  # of the margin
    n_violators: float
    n_switching: float  # violators that are to become support vectors, or cease to be
    slackness: float
    loss: float
    alpha_sum: float

    @classmethod
    def merge(cls, parts: Sequence[Sequence[float]]) -> "RowSummary":
        residuals, *counts = zip(*parts, strict=True)
        return cls(max(residuals), *map(sum, counts))


def _chunks(count: int) -> list[slice]:
    return [slice(at, min(at + _CHUNK, count)) for at in range(0, count, _CHUNK)]


def _over_chunks(rows: Rows, fraction: float, work: Callable[[slice], Result]) -> list[Result]:
    count = math.ceil(fraction * len(rows.sign))
    if count <= _CHUNK:
        return [work(slice(0, count))]
    return rows.attached(Workspace).workers.map(work, _chunks(count))


def count_costs(rows: Rows) -> tuple[float, float, float, float]:
    """The rows with a cost, the positive ones among them, their cost and their α."""
    rows.attached(Workspace).move = np.zeros(len(rows.sign))
    return _count_costs(rows.sign, rows.cost, rows.alpha)


@compiled_sums
def _count_costs(sign: Floats, cost: Floats, alpha: Floats) -> tuple[float, float, float, float]:
    priced = positive = total = held = 0.0
    for i in range(len(sign)):
        priced += cost[i] > 0
        positive += (cost[i] > 0) & (sign[i] > 0)
        total += cost[i]
        held += min(alpha[i], cost[i])
    return priced, positive, total, held


def score(rows: Rows, weights: Floats, fraction: float, track: bool) -> None:
    """Score the rows. `track` notes how far each score moves."""
    space = rows.attached(Workspace)
    X, stored = space.X, None
    if (
        fraction == 1
        and not isinstance(X, tuple)
        and X.nbytes > _CACHE
        and len(X) < 2 * len(space.index)
    ):
        # Memory gives up its rows twice as fast in the order in which it holds them.
        stored = np.empty(len(X))
        space.workers.map(
            lambda part: score_rows(
                X, np.arange(part.start, part.stop), space.centre, weights, stored[part]
            ),
            _chunks(len(X)),
        )

    def work(part: slice) -> None:
        scores = rows.score[part]
        if track:
            space.move[part] = scores
        if stored is None:
            score_rows(X, space.index[part], space.centre, weights, scores)
        else:
            stored.take(space.index[part], out=scores, mode="clip")
        if track:
            space.move[part] -= scores

    _over_chunks(rows, fraction, work)


def dual_sums(rows: Rows, fraction: float) -> Floats:
    """(Σ βx, Σ β, Σ α)."""
    space = rows.attached(Workspace)

    def work(part: slice) -> Floats:
        sums, support = np.zeros(len(space.centre) + 2), (rows.alpha[part] != 0).nonzero()[0]
        alpha, index = rows.alpha[part][support], space.index[part][support]
        add_rows(space.X, index, space.centre, alpha * rows.sign[part][support], sums)
        sums[-1] = alpha.sum()
        return sums

    return add_up(_over_chunks(rows, fraction, work))


def summarise(rows: Rows, fraction: float, tol: float) -> RowSummary:
    lines = rows.sign, rows.cost, rows.net_margin, rows.alpha, rows.score

    def work(part: slice) -> tuple[float, ...]:
        sign, cost, margin, alpha, scores = (line[part] for line in lines)
        return _summarise(sign, cost, margin, alpha, scores, 1 / fraction, tol)

    summary = RowSummary.merge(_over_chunks(rows, fraction, work))
    if rows.diagonal is None:
        return summary
    return summary._replace(loss=summary.loss + float(rows.diagonal @ rows.alpha**2) / 2)


@compiled_sums
def _summarise(
    sign: Floats,
    cost: Floats,
    margin: Floats,
    alpha: Floats,
    scores: Floats,
    scale: float,
    tol: float,
) -> tuple[float, ...]:
    slackness = loss = alpha_sum = free_signs = 0.0
    worst = support = free = inside = violators = switching = 0
    for i in range(len(sign)):
        limit, u, old = cost[i] * scale, margin[i] - sign[i] * scores[i], alpha[i]
        residual = np.inf if old > limit else row_residual(u, old, limit)
        worst = max(worst, bits_of(residual))
        within = (u > 0) & (limit > 0)
        inside += within
        violators += residual > tol
        switching += (residual > tol) & ((old > 0) != within)
    for i in range(len(sign)):  # a loop of its own, so that both vectorise
        limit, u = cost[i] * scale, margin[i] - sign[i] * scores[i]
        held = min(alpha[i], limit)
        between = (held > 0) & (held < limit)
        support += held > 0
        free += between
        free_signs += sign[i] * between
        priced = (limit if limit < np.inf else held) * max(u, 0.0)
        loss += priced
        slackness += priced - held * u
        alpha_sum += held
    counts = support, free, free_signs, inside, violators, switching
    return np.int64(worst).view(np.float64), *counts, slackness, loss, alpha_sum


def count_near(rows: Rows, fraction: float) -> Floats:
    """How many rows with a cost are closer to the margin than each of `DISTANCES`."""
    margin = rows.net_margin

    def work(part: slice) -> Indices:
        counts = np.zeros(len(DISTANCES) + 1, np.intp)
        _count_near(rows.sign[part], rows.cost[part], margin[part], rows.score[part], counts)
        return counts[:-1]

    return add_up(_over_chunks(rows, fraction, work)).cumsum(dtype=np.float64)


@compiled_sums
def _count_near(
    sign: Floats, cost: Floats, margin: Floats, scores: Floats, counts: Indices
) -> None:
    for i in range(len(sign)):
        quarter_octaves = bits_of(abs(margin[i] - sign[i] * scores[i])) >> 50
        place = min(max(quarter_octaves - 4 * (1023 + _LOWEST), 0), len(counts) - 1)
        counts[np.uintp(place)] += cost[i] > 0


def form_band(
    rows: Rows, fraction: float, start: float, penalty: float, radius: float, width: int
) -> Floats:
    """Form the band, with a Gram matrix of this `width`. Returns the change in `dual_sums`.

    Multipliers are brought within their costs. Unless `start` is negative they are forgotten, and
    rise through `start` at the margin with a slope of `penalty`.
    """
    space, margin = rows.attached(Workspace), rows.net_margin

    def work(part: slice) -> tuple[Floats, Indices]:
        change, alpha = np.zeros(len(space.centre) + 2), rows.alpha[part]
        places, gains = np.empty((2, len(alpha) + 1), np.intp), np.empty(len(alpha) + 1)
        lines = (
            rows.sign[part],
            rows.cost[part],
            margin[part],
            alpha,
            rows.score[part],
            space.move[part],
        )
        n_chosen, n_changed, change[-1] = _choose_band(
            *lines, space.index[part], 1 / fraction, start, penalty, radius, places, gains
        )
        add_rows(space.X, places[1, :n_changed], space.centre, gains, change)
        return change, places[0, :n_chosen] + part.start

    changes, parts = zip(*_over_chunks(rows, fraction, work), strict=True)
    space.chosen = chosen = np.concatenate(parts)
    lines = np.empty((N_ROW_LINES, len(chosen)))
    _gather(chosen, rows.sign, rows.cost, rows.margin, rows.alpha, rows.score, space.move, lines)
    lines[COST] *= 1 / fraction
    lines[DIAGONAL] = 0.0 if rows.diagonal is None else rows.diagonal[chosen]
    space.band = Band.of(space.X, space.centre, space.index[chosen], lines, width)
    return np.asarray(add_up(changes))


@compiled_sums
def _choose_band(
    sign: Floats,
    cost: Floats,
    margin: Floats,
    alpha: Floats,
    scores: Floats,
    move: Floats,
    index: Indices,
    scale: float,
    start: float,
    penalty: float,
    radius: float,
    places: Indices,
    gains: Floats,
) -> tuple[int, int, float]:
    gained, wanted = 0.0, np.empty(len(sign), np.bool_)
    for i in range(len(sign)):
        limit, u, old = cost[i] * scale, margin[i] - sign[i] * scores[i], alpha[i]
        trial = old if start < 0 else min(start, limit / 2) + penalty * u
        alpha[i] = new = min(max(trial, 0.0), limit)
        unsettled = ((new > 0) | (u >= 0)) & ((new < limit) | (u <= 0))
        wanted[i] = (unsettled | (abs(u) <= radius + _NEXT_MOVE * abs(move[i]))) & (limit > 0)
        gains[i] = (new - old) * sign[i]
        gained += new - old
    n_chosen = n_changed = np.uintp(0)
    for i in range(len(sign)):
        gain = gains[i]
        places[0, n_chosen], places[1, n_changed], gains[n_changed] = i, index[i], gain
        n_chosen += np.uintp(wanted[i])
        n_changed += np.uintp(gain != 0)
    return int(n_chosen), int(n_changed), gained


@compiled_sums
def _gather(
    chosen: Indices,
    sign: Floats,
    cost: Floats,
    margin: Floats,
    alpha: Floats,
    scores: Floats,
    move: Floats,
    lines: Floats,
) -> None:
    for i in range(len(chosen)):
        row = np.uintp(chosen[i])
        lines[SIGN, i], lines[COST, i], lines[ALPHA, i] = sign[row], cost[row], alpha[row]
        lines[VIOLATION, i] = lines[FIRST_VIOLATION, i] = margin[row] - sign[row] * scores[row]
        lines[MARGIN, i], lines[RECENT_MOVE, i] = margin[row], abs(move[row])


def release_band(rows: Rows) -> None:
    """Take back the band's multipliers."""
    space = rows.attached(Workspace)
    store_multipliers(space.band)
    rows.alpha[space.chosen] = space.band.rows[ALPHA]
    del space.band


def scale_multipliers(rows: Rows, factor: float) -> None:
    rows.alpha *= factor


def round_multipliers(rows: Rows, noise: float) -> Floats:
    """Put multipliers that only rounding keeps off a bound on it.

    Returns the least and the greatest shift of the intercept that suits every row.
    """
    cost, alpha = rows.cost, rows.alpha
    alpha[alpha < np.minimum(noise, cost / 2)] = 0.0
    np.copyto(alpha, cost, where=cost - alpha < noise)
    shift = rows.sign * rows.net_margin - rows.score  # that puts a row on its margin
    positive = rows.sign > 0
    least = shift.max(where=np.where(positive, alpha < cost, alpha > 0), initial=-np.inf)
    greatest = shift.min(where=np.where(positive, alpha > 0, alpha < cost), initial=np.inf)
    return np.array([least, greatest])


def count_free(rows: Rows, noise: float) -> int:
    """How many multipliers are further than `noise` from both bounds."""
    return int(np.count_nonzero((rows.alpha > noise) & (rows.alpha < rows.cost - noise)))
