"""What the linear engine does to one block of rows. Each order returns sums over the block.

`fraction` confines an order to that share of the rows, taken from the start, with their costs
raised to stand for all. Rows are in hash order, so that is a fair sample.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.runtime.jit import compiled_sums
from rampsvm.runtime.threads import Workers
from rampsvm.solvers.linear.band import (
    ALPHA,
    CHANGE,
    COST,
    ORIGIN,
    SIGN,
    VIOLATION,
    Band,
    bits_of,
    store_multipliers,
)
from rampsvm.solvers.linear.storage import Table, add_rows, score_rows
from rampsvm.solvers.rows import Rows

_CHUNK = 1 << 15  # rows; fixed, so that sums do not depend on the number of threads
_CACHE = 1 << 25  # bytes
_OCTAVES, _LOWEST = 24, -16
_BINS = np.arange(4 * _OCTAVES)
DISTANCES = np.ldexp(1.25 + _BINS % 4 / 4, _BINS // 4 + _LOWEST)


@dataclass
class Block:
    """What the engine keeps beside a block of rows."""

    X: Table
    index: Indices
    centre: Floats
    workers: Workers
    cost: Floats = field(init=False)
    move: Floats = field(init=False)  # how far the last pass moved each score
    chosen: Indices = field(init=False)
    free: Indices = field(init=False)
    band: Band | None = None


class Survey(NamedTuple):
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
    def merge(cls, parts: Sequence[Sequence[float]]) -> "Survey":
        if len(parts) == 1:
            return cls(*parts[0])
        residuals, *counts = zip(*parts, strict=True)
        return cls(max(residuals), *map(sum, counts))


def total(parts: Iterable[Floats]) -> Floats:
    """The sum, which for a single part is that very array."""
    return reduce(np.add, parts)


def _chunks(count: int) -> list[slice]:
    return [slice(at, min(at + _CHUNK, count)) for at in range(0, count, _CHUNK)]


def _over_chunks(rows: Rows, fraction: float, work: Callable[[slice], Any]) -> list[Any]:
    count = math.ceil(fraction * len(rows.sign))
    if count <= _CHUNK:
        return [work(slice(0, count))]
    block: Block = rows.engine
    return block.workers.map(work, _chunks(count))


def fix_costs(rows: Rows) -> Floats:
    """Count the rows with a cost, the positive ones among them, their cost and their α."""
    rows.engine.cost = rows.cost
    rows.engine.move = np.zeros(len(rows.sign))
    return np.array(_count_costs(rows.sign, rows.engine.cost, rows.alpha))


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
    block: Block = rows.engine
    X, stored = block.X, None
    if (
        fraction == 1
        and not isinstance(X, tuple)
        and X.nbytes > _CACHE
        and len(X) < 2 * len(block.index)
    ):
        # Memory gives up its rows twice as fast in the order in which it holds them.
        stored = np.empty(len(X))
        block.workers.map(
            lambda part: score_rows(
                X, np.arange(part.start, part.stop), block.centre, weights, stored[part]
            ),
            _chunks(len(X)),
        )

    def work(part: slice) -> None:
        scores = rows.score[part]
        if track:
            block.move[part] = scores
        if stored is None:
            score_rows(X, block.index[part], block.centre, weights, scores)
        else:
            stored.take(block.index[part], out=scores, mode="clip")
        if track:
            block.move[part] -= scores

    _over_chunks(rows, fraction, work)


def pull(rows: Rows, fraction: float) -> Floats:
    """Sum (αyx, yα, α)."""
    block: Block = rows.engine

    def work(part: slice) -> Floats:
        sums, support = np.zeros(len(block.centre) + 2), (rows.alpha[part] != 0).nonzero()[0]
        alpha, index = rows.alpha[part][support], block.index[part][support]
        add_rows(block.X, index, block.centre, alpha * rows.sign[part][support], sums)
        sums[-1] = alpha.sum()
        return sums

    return total(_over_chunks(rows, fraction, work))


def survey(rows: Rows, fraction: float, tol: float) -> Survey:
    def work(part: slice) -> tuple[float, ...]:
        lines = rows.sign[part], rows.engine.cost[part], rows.alpha[part], rows.score[part]
        return _survey(*lines, 1 / fraction, tol)

    return Survey.merge(_over_chunks(rows, fraction, work))


@compiled_sums
def _survey(
    sign: Floats, cost: Floats, alpha: Floats, scores: Floats, scale: float, tol: float
) -> tuple[float, ...]:
    slackness = loss = alpha_sum = free_signs = 0.0
    worst = support = free = inside = violators = switching = 0
    for i in range(len(sign)):
        limit, u, old = cost[i] * scale, 1 - sign[i] * scores[i], alpha[i]
        fault = max(u * (old < limit), -u * (old > 0))
        fault = np.inf if old > limit else fault
        worst = max(worst, bits_of(fault))
        within = (u > 0) & (limit > 0)
        inside += within
        violators += fault > tol
        switching += (fault > tol) & ((old > 0) != within)
    for i in range(len(sign)):  # a loop of its own, so that both vectorise
        limit, u = cost[i] * scale, 1 - sign[i] * scores[i]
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

    def work(part: slice) -> Indices:
        counts = np.zeros(len(DISTANCES) + 1, np.intp)
        _count_near(rows.sign[part], rows.engine.cost[part], rows.score[part], counts)
        return counts[:-1]

    return total(_over_chunks(rows, fraction, work)).cumsum(dtype=np.float64)


@compiled_sums
def _count_near(sign: Floats, cost: Floats, scores: Floats, counts: Indices) -> None:
    for i in range(len(sign)):
        quarter_octaves = bits_of(abs(1 - sign[i] * scores[i])) >> 50
        place = min(max(quarter_octaves - 4 * (1023 + _LOWEST), 0), len(counts) - 1)
        counts[np.uintp(place)] += cost[i] > 0


def select(
    rows: Rows, fraction: float, start: float, stiffness: float, reach: float, width: int
) -> Floats:
    """Form the band, with a Gram matrix of this `width`. Returns the change in (Σ αyx, Σ yα, Σ α).

    Multipliers are brought within their costs. Unless `start` is negative they are forgotten, and
    rise through `start` at the margin with a slope of `stiffness`.
    """
    block: Block = rows.engine

    def work(part: slice) -> tuple[Floats, Indices]:
        change, alpha = np.zeros(len(block.centre) + 2), rows.alpha[part]
        places, gains = np.empty((2, len(alpha) + 1), np.intp), np.empty(len(alpha) + 1)
        lines = rows.sign[part], block.cost[part], alpha, rows.score[part], block.move[part]
        n_chosen, n_changed, change[-1] = _select(
            *lines, block.index[part], 1 / fraction, start, stiffness, reach, places, gains
        )
        add_rows(block.X, places[1, :n_changed], block.centre, gains, change)
        return change, places[0, :n_chosen] + part.start

    changes, parts = zip(*_over_chunks(rows, fraction, work), strict=True)
    block.chosen = chosen = np.concatenate(parts)
    lines = np.empty((7, len(chosen)))
    _gather(chosen, rows.sign, block.cost, rows.alpha, rows.score, block.move, 1 / fraction, lines)
    block.band = Band.of(block.X, block.centre, block.index[chosen], lines, width)
    return total(changes)


@compiled_sums
def _select(
    sign: Floats,
    cost: Floats,
    alpha: Floats,
    scores: Floats,
    move: Floats,
    index: Indices,
    scale: float,
    start: float,
    stiffness: float,
    reach: float,
    places: Indices,
    gains: Floats,
) -> tuple[int, int, float]:
    gained, wanted = 0.0, np.empty(len(sign), np.bool_)
    for i in range(len(sign)):
        limit, u, old = cost[i] * scale, 1 - sign[i] * scores[i], alpha[i]
        trial = old if start < 0 else min(start, limit / 2) + stiffness * u
        alpha[i] = new = min(max(trial, 0.0), limit)
        unsettled = ((new > 0) | (u >= 0)) & ((new < limit) | (u <= 0))
        wanted[i] = (unsettled | (abs(u) <= reach + 1.5 * abs(move[i]))) & (limit > 0)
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
    alpha: Floats,
    scores: Floats,
    move: Floats,
    scale: float,
    lines: Floats,
) -> None:
    for i in range(len(chosen)):
        row = np.uintp(chosen[i])
        lines[SIGN, i], lines[COST, i], lines[ALPHA, i] = sign[row], cost[row] * scale, alpha[row]
        lines[VIOLATION, i] = lines[ORIGIN, i] = 1 - sign[row] * scores[row]
        lines[CHANGE, i] = abs(move[row])


def release(rows: Rows) -> None:
    """Take back the band's multipliers."""
    block: Block = rows.engine
    assert block.band is not None
    store_multipliers(block.band)
    rows.alpha[block.chosen] = block.band.rows[ALPHA]
    block.band = None


def scale_multipliers(rows: Rows, factor: float) -> None:
    rows.alpha *= factor


def forget(rows: Rows) -> None:
    rows.become_constant(0.0)


def round_multipliers(rows: Rows, noise: float) -> Floats:
    """Put multipliers that only rounding keeps off a bound on it.

    Returns the least and the greatest shift of the intercept that suits every row.
    """
    cost, alpha = rows.engine.cost, rows.alpha
    alpha[alpha < np.minimum(noise, cost / 2)] = 0.0
    np.copyto(alpha, cost, where=cost - alpha < noise)
    shift, positive = (
        rows.sign - rows.score,
        rows.sign > 0,
    )  # the shift that puts a row on its margin
    least = shift.max(where=np.where(positive, alpha < cost, alpha > 0), initial=-np.inf)
    greatest = shift.min(where=np.where(positive, alpha > 0, alpha < cost), initial=np.inf)
    return np.array([least, greatest])


def count_free(rows: Rows, noise: float) -> int:
    """How many multipliers are further than `noise` from both bounds."""
    return int(np.count_nonzero((rows.alpha > noise) & (rows.alpha < rows.engine.cost - noise)))
