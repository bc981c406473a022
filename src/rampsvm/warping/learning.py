"""Stretching the features where the labels change, and shrinking them elsewhere.

The first rounds follow the slopes of a fit, as do the recursive feature machines of Radhakrishnan,
Beaglehole, Pandit and Belkin (2024). They find features that matter only together. The later
rounds are MacKay's (1994) updates for automatic relevance determination, which tell a true effect
from chance and find sharp thresholds. Both work on blocks of neighbouring rows.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np
from scipy.spatial.distance import pdist

from rampsvm.runtime.arrays import Floats, Indices, Mask, Matrix
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import Workers
from rampsvm.warping.evidence import Block, LikelihoodTerms, likelihood_terms, squared_slopes
from rampsvm.warping.warp import N_SEGMENTS, Warp

# More rows bear more rounds before they overfit. These are at so many rows, and in between.
_ROWS, _SLOPE_ROUNDS, _LIKELIHOOD_ROUNDS = (500, 2000, 100_000), (1, 3, 3), (4, 4, 15)
_SLOPE_POWER, _LIKELIHOOD_POWER = 0.25, 0.5  # of a round's factors
_BLOCK, _MOST_BLOCKS, _MOST_ROWS = 400, 30, 100_000  # rows; blocks in a round; rows to find them in
_FIRST_RIDGE, _RIDGES = 0.3, (0.02, 30.0)
_STEPS = (0.25, 4.0)  # the least and the greatest factor in a round
# What a feature or a segment must outweigh to move: degrees of freedom, and rows.
_PRIOR_FREEDOM, _PRIOR_ROWS = 2.0, 5.0
_MOST_DIRECTIONS = 8  # among the classes; more are mixed at random into so many
_ROWS_FOR_DISTANCES = 200
_WEIGHTS = (1e-3, 10.0)  # of the mean, so that float32 can factor the matrix

Result = TypeVar("Result")


def at_unit_distance(warp: Warp, X: Matrix, norm: str) -> Warp:
    """Scaled so that the first rows of X are 1 apart on average, in one of SciPy's metrics."""
    Z = warp(X[:_ROWS_FOR_DISTANCES])
    distances = pdist(Z if isinstance(Z, np.ndarray) else Z.toarray(), norm)  # type: ignore[call-overload]
    mean = distances.mean() if len(distances) else 0.0
    # Where nearly all rows are alike, it is the few others that set the scale.
    return warp.with_lengths(warp.lengths / (max(mean, warp.lengths.max() / 100) or 1.0))


def learn_warp(
    warp: Warp, X: Matrix, labels: Indices, weights: Floats, clock: Clock, workers: Workers
) -> Warp:
    """From `warp`, with rows in random order. Out of time, it is as the last round left it."""
    rng = np.random.default_rng(0)
    targets = _targets(labels, weights, rng)
    weights = np.clip(weights / weights.mean(), *_WEIGHTS)

    def on_blocks(work: Callable[[Block], Result]) -> list[Result]:
        rows = rng.permutation(len(labels))[:_MOST_ROWS]
        n_blocks = max(round(len(rows) / _BLOCK), 1)
        wanted = rng.permutation(n_blocks) < _MOST_BLOCKS
        pieces = [rows[cell] for cell in _cells(warp(X[rows]), np.arange(len(rows)), wanted, rng)]
        return workers.map(
            lambda some: work(Block.of(X[some], warp, targets[some], weights[some])), pieces
        )

    def rounds(counts: tuple[int, ...]) -> range:
        return range(int(np.interp(np.log(len(labels)), np.log(_ROWS), counts)))

    for _ in rounds(_SLOPE_ROUNDS):
        if not clock.out_of_time():
            warp = at_unit_distance(warp, X, "euclidean")
            work = partial(squared_slopes, warp=warp, ridge=_FIRST_RIDGE)
            warp = _follow_slopes(warp, *np.sum(on_blocks(work), axis=0))
    warp, ridge = at_unit_distance(warp, X, "cityblock"), _FIRST_RIDGE
    for _ in rounds(_LIKELIHOOD_ROUNDS):
        if not clock.out_of_time():
            blocks = on_blocks(partial(likelihood_terms, warp=warp, ridge=ridge))
            terms = LikelihoodTerms._make(map(sum, zip(*blocks, strict=True)))
            warp, ridge = _raise_likelihood(warp, ridge, terms)
    return warp


def _cells(Z: Matrix, rows: Indices, wanted: Mask, rng: np.random.Generator) -> list[Indices]:
    """The `wanted` leaves of a random projection tree (Dasgupta and Freund, 2008).

    Within one, rows are as near each other as in the whole table.
    """
    if len(wanted) == 1 or not wanted.any():
        return [rows] * int(wanted.any())
    own, mix, half = Z[rows], rng.normal(size=len(rows)), len(wanted) // 2
    along = own @ (own.T @ (mix - mix.mean()))
    low, high = np.split(rows[np.argsort(along, kind="stable")], [len(rows) * half // len(wanted)])
    return _cells(Z, low, wanted[:half], rng) + _cells(Z, high, wanted[half:], rng)


def _targets(labels: Indices, weights: Floats, rng: np.random.Generator) -> Floats:
    n_classes = labels.max() + 1
    codes = np.eye(n_classes)[:, : n_classes - (n_classes == 2)]
    if n_classes > _MOST_DIRECTIONS:
        codes = np.linalg.qr(rng.normal(size=(n_classes, _MOST_DIRECTIONS)))[0]
    targets = codes[labels]
    return np.asarray(targets - np.average(targets, axis=0, weights=weights), np.float32)


def _follow_slopes(warp: Warp, squares: Floats, counts: Floats) -> Warp:
    overall = _by_feature(warp, squares) / _by_feature(warp, counts)
    if not overall.max() > 0:
        return warp
    squares, counts = (_smoothed(warp, line + np.roll(line, -1)) for line in (squares, counts))
    local = (squares + _PRIOR_ROWS * overall) / (counts + _PRIOR_ROWS)
    return warp.with_lengths(warp.lengths * (local / overall.max()) ** _SLOPE_POWER)


def _raise_likelihood(warp: Warp, ridge: float, terms: LikelihoodTerms) -> tuple[Warp, float]:
    """Each length grows if it explains more than its degrees of freedom would by chance."""
    if not (variance := terms.variance / terms.n_rows) > 0:
        return warp, ridge
    lengths = warp.lengths
    excess = (terms.fit / variance - terms.complexity) * lengths
    freedom = np.abs(terms.complexity) * lengths
    total = _by_feature(warp, freedom)
    overall = np.clip(1 + _by_feature(warp, excess) / (total + _PRIOR_FREEDOM), *_STEPS)
    prior = total / np.maximum(np.diff(warp.starts) - 1, 1)[warp.owners] + 1e-12
    local = (_smoothed(warp, excess) + prior * (overall - 1)) / (_smoothed(warp, freedom) + prior)
    # The ridge's update is slow to converge, so it is taken three times over.
    ridge *= np.clip(terms.ridge_fit / variance / terms.ridge_complexity, 0.5, 2) ** 3
    factors = np.clip(1 + local, *_STEPS) ** _LIKELIHOOD_POWER
    return warp.with_lengths(lengths * factors), float(np.clip(ridge, *_RIDGES))


def _by_feature(warp: Warp, by_knot: Floats) -> Floats:
    """Each feature's sum, repeated for its knots."""
    return np.add.reduceat(by_knot, warp.starts[:-1])[warp.owners]


def _smoothed(warp: Warp, by_segment: Floats) -> Floats:
    """With some of its neighbours' in each, the more so the finer a feature is cut."""
    owners, n_knots = warp.owners, np.diff(warp.starts)
    joins_next = (owners == np.roll(owners, -2)) & (np.arange(len(owners)) < len(owners) - 2)
    rate = joins_next * (n_knots[owners] / n_knots.max(initial=N_SEGMENTS)) ** 2 / 4
    for _ in range(2):
        flow = rate * (np.roll(by_segment, -1) - by_segment)
        by_segment = by_segment + flow - np.roll(flow, 1)
    return by_segment
