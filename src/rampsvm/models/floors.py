"""Telling wrong labels from classes that overlap.

Where two classes overlap, the other label thins out with depth into a class. Wrong labels do not:
they leave a floor. The floors give the rate at which each class is recorded as each other.
"""

from functools import cache
from typing import Any

import numpy as np
from scipy.special import expit, ndtri, softmax
from scipy.stats import rankdata

from rampsvm.runtime.arrays import Floats, Indices, Mask, places_in_class
from rampsvm.runtime.clock import Clock

# The share of one label among two is fitted as a sigmoid between two floors, over this grid.
_FLOORS = np.array([0.02, 0.2, 0.5, 1, 2, 3.5, 5.5, 8, 11, 15, 20, 27, 36]) / 100
_STEEPNESS = 0.5 * 1.5 ** np.arange(7)
_CENTRES = 0.8 * np.sinh(np.linspace(-2, 2, 21))
_DEPTHS = 0.8 * np.sinh(np.linspace(-3.2, 3.2, 41))  # log-odds between the two classes

_MOST_WITNESSES = 3000  # the sigmoid is too rough a model to be believed beyond this many rows
_RAISED_SHARES = (0.02, 0.1, 0.3)  # of the directions whose floor is above the common one
_PAIRS_AT_ONCE = 64
_CLEAN = 0.05  # the prior belief that there is no common floor at all
_ORDINARY_SHARE, _CAUTION = 0.15, 20.0  # see `_caution`

# Near a boundary is this share of the usual lead; an overlap has at least that share of rows there.
_NEAR, _CROWDED = 0.4, 0.1
_MOST_PARTED = 3.0
_LEAST_HITS, _LEAST_SHARE_OF_HITS, _BEYOND_CHANCE = 3, 0.05, 2.5  # see `is_recognised`
_SUREST = 1 / 3  # of each class's rows
_BENEFIT_OF_DOUBT = 0.05  # the share of an unrecognised class that may be taken for wrong labels


def noise_rates(evidence: Floats, logits: Floats, labels: Indices, clock: Clock) -> Floats:
    """By true class, the share of its rows that get each label.

    `evidence` is by kind, row and class, and must not depend on the row's own label. `logits` are
    those of a softmax that was fitted to it.
    """
    n_classes = logits.shape[1]
    sizes = np.bincount(labels, minlength=n_classes)
    likelihoods = _floor_likelihoods(_stretched(parted(logits), evidence), labels, clock)
    odds = _odds_of_mistakes(likelihoods * _caution(np.maximum(sizes, 1)), n_classes)
    # A class that the models never find would be explained away as the others' floor.
    allowed = np.minimum(_BENEFIT_OF_DOUBT * sizes / (sizes @ odds + 1e-300), 1.0)
    odds *= np.where(is_recognised(logits, labels), 1.0, allowed)
    odds += np.eye(n_classes)
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def shows_floors(logits: Floats, labels: Indices) -> bool:
    """A quick look: whether the rows that a softmax is surest of are wrong too often for it."""
    best, doubts = logits.argmax(axis=1), 1 - softmax(logits, axis=1).max(axis=1)
    order = np.argsort(doubts, kind="stable")
    rows = order[places_in_class(best[order]) < _SUREST * np.bincount(best)[best[order]]]
    expected = np.bincount(best[rows], doubts[rows])
    excess = np.bincount(best[rows], best[rows] != labels[rows]) - expected
    most_by_chance = np.sqrt(2 * np.log(logits.shape[1]))  # of so many standard deviations
    in_a_class = np.max(excess / np.sqrt(expected + 1)) > most_by_chance
    return bool(in_a_class or excess.sum() > np.sqrt(expected.sum() + 1))


def under_weights(rates: Floats, labels: Indices, totals: Floats) -> Floats:
    """From the noise rates among these labels, to those where each class has this total weight."""
    sizes = np.bincount(labels, minlength=len(rates))
    rates = rates * np.where(sizes > 0, totals / np.maximum(sizes, 1), totals.sum() / len(labels))
    return np.asarray(rates / rates.sum(axis=1, keepdims=True))


def is_recognised(logits: Floats, labels: Indices) -> Mask:
    """By class, whether the models find some of its rows, and more than they would by chance."""
    (n_rows, n_classes), predicted = logits.shape, logits.argmax(axis=1)
    sizes, calls, hits = (
        np.bincount(some, minlength=n_classes).astype(float)
        for some in (labels, predicted, labels[labels == predicted])
    )
    by_chance = sizes * calls / n_rows
    spread = np.sqrt(by_chance * (1 - sizes / n_rows) * (1 - calls / n_rows))
    enough = hits >= np.maximum(_LEAST_HITS, _LEAST_SHARE_OF_HITS * sizes)
    return np.asarray(enough & (hits - by_chance > _BEYOND_CHANCE * spread))


def parted(logits: Floats) -> Floats:
    """Steeper log-odds between classes that have few rows near their boundary.

    Hinge scores cannot show how wide a gap is, but classes with one between them do not overlap.
    """
    n_classes, best = logits.shape[1], logits.argmax(axis=1)
    leads = logits.max(axis=1, keepdims=True) - logits
    members = best == np.arange(n_classes)[:, None]
    sizes = members.sum(axis=1, keepdims=True)
    typical = members @ leads / np.maximum(sizes, 1)
    near = members @ (leads < _NEAR * typical[best]).astype(float)
    share = (near + near.T + 1) / (2 * np.minimum(sizes, sizes.T) + 1)
    return -leads * np.clip(np.sqrt(_CROWDED / share), 1, _MOST_PARTED)[best]  # type: ignore[no-any-return]


def _stretched(logits: Floats, evidence: Floats) -> Floats:
    """Log-odds that go on growing with a row's rank in depth among those of its predicted class.

    Hinge scores level off at the margin, and on such a plateau a floor would pass for overlap.
    """
    everyone, best = np.arange(len(logits)), logits.argmax(axis=1)
    spreads = evidence.std(axis=1).mean(axis=1, keepdims=True) + 1e-9
    depth = (evidence[:, everyone, best] / spreads).sum(axis=0)
    lead = logits[everyone, best] - np.partition(logits, -2, axis=1)[:, -2]
    logits = logits.copy()
    for label in np.unique(best):
        rows = np.flatnonzero(best == label)
        ranks = (rankdata(depth[rows]) - 0.5) / len(rows)
        logits[rows, label] += min(lead[rows].mean(), 1.0) * ndtri((1 + ranks) / 2)
    return logits


@cache
def _log_chances() -> Any:
    """Of the first label at each depth and then of the second, under each curve of the grid."""
    rise = expit(_STEEPNESS[:, None] * (_DEPTHS[:, None, None] - _CENTRES)).astype(np.float32)
    rise, floors = rise.reshape(len(_DEPTHS), 1, 1, -1), _FLOORS.astype(np.float32)
    first = rise * (1 - floors[:, None, None]) + (1 - rise) * floors[:, None]
    return np.log(np.concatenate([first, 1 - first]).reshape(2 * len(_DEPTHS), -1))


def _floor_likelihoods(logits: Floats, labels: Indices, clock: Clock) -> Floats:
    """By pair of classes, the floor in the first and the floor in the second, up to a factor.

    Pairs for which no time is left stay flat, and so get the floor that the others have in common.
    """
    n_classes, n_depths = logits.shape[1], len(_DEPTHS)
    own, best = logits[np.arange(len(labels)), labels], logits.argmax(axis=1)
    edges = (_DEPTHS[1:] + _DEPTHS[:-1]) / 2
    counts = np.zeros((n_classes, n_classes, n_depths))  # by label, rival and depth
    for rival in range(n_classes):
        rows = (best == labels) | (best == rival)  # the rest seem to be of a third class
        depths = np.searchsorted(edges, (own - logits[:, rival])[rows])
        np.add.at(counts[:, rival], (labels[rows], depths), 1.0)
    first, second = np.triu_indices(n_classes, 1)
    pairs = np.hstack([counts[first, second], counts[second, first, ::-1]])
    pairs *= _MOST_WITNESSES / np.maximum(pairs.sum(axis=1, keepdims=True), _MOST_WITNESSES)
    likelihoods = np.ones((len(pairs), len(_FLOORS), len(_FLOORS)))
    order = np.random.default_rng(0).permutation(len(pairs))  # any first few are typical
    for some in np.split(order, range(_PAIRS_AT_ONCE, len(pairs), _PAIRS_AT_ONCE)):
        logs = pairs[some].astype(np.float32) @ _log_chances()
        logs -= logs.max(axis=1, keepdims=True)
        by_curve = np.exp(np.maximum(logs, -80, out=logs), out=logs)
        likelihoods[some] = by_curve.reshape(len(logs), len(_FLOORS), len(_FLOORS), -1).sum(axis=3)
        if clock.out_of_time():
            break
    return likelihoods


def _caution(sizes: Indices) -> Floats:
    """A prior against floors that would condemn much of a class, as a low one can a rare class."""
    condemned = np.minimum(_FLOORS * (sizes[:, None] / sizes)[:, :, None], 1.0)
    factors = np.exp(-_CAUTION * np.maximum(condemned - _ORDINARY_SHARE, 0.0))
    first, second = np.triu_indices(len(sizes), 1)
    return factors[first, second, :, None] * factors[second, first, None]  # type: ignore[no-any-return]


def _hypotheses() -> tuple[Floats, Floats]:
    """Priors for a floor, and the belief in each: most share a level, and some are higher."""
    priors, beliefs = [], []
    levels = _FLOORS[:-1] ** 0.75
    levels = (1 - _CLEAN) * levels / levels.sum()
    levels[0] += _CLEAN
    for level, belief in enumerate(levels):
        higher = np.where(np.arange(len(_FLOORS)) > level, _FLOORS, 0.0)
        for share in _RAISED_SHARES:
            priors.append(share * higher / higher.sum())
            priors[-1][level] = 1 - share
            beliefs.append(belief)
    return np.array(priors), np.array(beliefs)


def _odds_of_mistakes(likelihoods: Floats, n_classes: int) -> Floats:
    """By true class, the posterior mean odds of each wrong label against the right one."""
    priors, beliefs = _hypotheses()
    in_first = (likelihoods @ priors.T) * priors.T  # by pair, floor and hypothesis
    in_second = (likelihoods.transpose(0, 2, 1) @ priors.T) * priors.T
    totals = in_first.sum(axis=1)
    beliefs = softmax(np.log(totals).sum(axis=0) + np.log(beliefs))
    odds, floor_odds = np.zeros((n_classes, n_classes)), _FLOORS / (1 - _FLOORS)
    first, second = np.triu_indices(n_classes, 1)
    odds[first, second] = (floor_odds @ in_first / totals) @ beliefs
    odds[second, first] = (floor_odds @ in_second / totals) @ beliefs
    return odds
