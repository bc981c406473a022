"""Comparing candidates by their scores on the same held-out rows, and choosing among them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from rampsvm.runtime.arrays import Floats
from rampsvm.selection.scoring import FoldScore

_EQUAL_SHARE = 5e-4  # scores are equal if they differ by less than this share of the best
_EQUAL_ERRORS = 0.25  # and by less than this many standard errors


@dataclass(eq=False)
class Candidate:
    """A point of the grid, with its scores on the first folds."""

    C: float
    gamma: float
    mu: float
    fold_scores: list[FoldScore] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)  # of its models, in support vectors
    gave_up_a_class: bool = False  # whether some fold's model dropped a whole class as outliers

    @property
    def score(self) -> float:
        """The mean over its folds; -inf where the scorer gave no number."""
        total = sum(fold.score for fold in self.fold_scores)
        return (
            total / len(self.fold_scores)
            if self.fold_scores and not math.isnan(total)
            else -math.inf
        )


class Gap(NamedTuple):
    """By how much one candidate's mean score is above another's."""

    size: float
    standard_error: float
    degrees_of_freedom: int

    def half_width(self, sigmas: float) -> float:
        """The half-width of an interval that is as sure as this many normal deviations."""
        if self.degrees_of_freedom < 1:
            return math.inf
        return self.standard_error * float(stdtrit(self.degrees_of_freedom, ndtr(sigmas)))


def gap(first: Sequence[FoldScore], second: Sequence[FoldScore], shares: Sequence[Floats]) -> Gap:
    """The paired comparison of scores on the same folds, whose pieces have these shares."""
    size = sum(a.score - b.score for a, b in zip(first, second, strict=True)) / len(first)
    differences = [a.pieces - b.pieces for a, b in zip(first, second, strict=True)]
    mean = sum(d @ share for d, share in zip(differences, shares, strict=False)) / len(first)
    terms = [(d - mean) * share for d, share in zip(differences, shares, strict=False)]
    count = sum(map(len, terms))
    if count < 2:
        return Gap(size, math.inf, 0)
    variance = sum(term @ term for term in terms) * count / (count - 1)
    return Gap(size, math.sqrt(variance) / len(first), count - 1)


def choose(candidates: Sequence[Candidate], shares: Sequence[Floats]) -> Candidate:
    """The best score; among equals the fewest support vectors, then the plainest setting.

    A candidate that wrote a class off as noise is chosen only if they all did.
    """
    candidates = [c for c in candidates if not c.gave_up_a_class] or candidates
    leader = max(candidates, key=lambda candidate: candidate.score)
    if leader.score == -math.inf:
        raise ValueError("The scorer gave NaN for every candidate; check scoring and cv.")

    def equals_leader(candidate: Candidate) -> bool:
        behind = leader.score - candidate.score
        if behind <= 1e-12 or not behind <= _EQUAL_SHARE * abs(leader.score):
            return behind <= 1e-12
        return (
            behind
            <= _EQUAL_ERRORS * gap(leader.fold_scores, candidate.fold_scores, shares).standard_error
        )

    return min(filter(equals_leader, candidates), key=lambda c: (sum(c.sizes), -c.mu, c.C, c.gamma))


@dataclass(frozen=True, kw_only=True)
class LossComparison:
    """The best ramp candidate against the best hinge candidate, on the same held-out rows.

    `difference` is ramp minus hinge, and `low` to `high` its 95% interval. That covers the luck
    of which rows were tested, not of which were trained on or of picking each side's best.
    """

    hinge_index: int
    ramp_index: int
    hinge_score: float
    ramp_score: float
    difference: float
    standard_error: float
    low: float
    high: float

    @classmethod
    def of(
        cls, grid: Sequence[Candidate], finalists: Sequence[Candidate], shares: Sequence[Floats]
    ) -> "LossComparison | None":
        scored = [candidate for candidate in finalists if candidate.score > -math.inf]
        sides = [[c for c in scored if (c.mu < math.inf) == robust] for robust in (False, True)]
        if not all(sides):
            return None
        hinge, ramp = (choose(side, shares) for side in sides)
        lead = gap(ramp.fold_scores, hinge.fold_scores, shares)
        return cls(
            hinge_index=grid.index(hinge),
            ramp_index=grid.index(ramp),
            hinge_score=hinge.score,
            ramp_score=ramp.score,
            difference=lead.size,
            standard_error=lead.standard_error,
            low=lead.size - lead.half_width(1.96),
            high=lead.size + lead.half_width(1.96),
        )

    @property
    def verdict(self) -> str:
        """Which loss is better beyond the interval: "ramp", "hinge" or "tie"."""
        return "ramp" if self.low > 0 else "hinge" if self.high < 0 else "tie"

    def __str__(self) -> str:
        opening = {
            "ramp": "Ramp loss beat hinge loss on this data",
            "hinge": "Hinge loss beat ramp loss on this data",
            "tie": "Ramp and hinge loss cannot be told apart on this data",
        }[self.verdict]
        return (
            f"{opening}: ramp scored {self.ramp_score:.4f} and hinge {self.hinge_score:.4f}, a "
            f"difference of {self.difference:+.4f} (95% interval {self.low:+.4f} to "
            f"{self.high:+.4f})."
        )


def tabulate(grid: Sequence[Candidate], n_folds: int, with_gamma: bool) -> dict[str, Any]:
    """`cv_results_`. Means are NaN for candidates that were dropped before the last fold."""
    scores = np.full((len(grid), n_folds), math.nan)
    for row, candidate in zip(scores, grid, strict=True):
        row[: len(candidate.fold_scores)] = [fold.score for fold in candidate.fold_scores]
    counts = np.array([len(candidate.fold_scores) for candidate in grid])
    measured = scores[:, : max(counts.max(), 1)]
    means = measured.mean(axis=1)
    merit = np.round(np.where(np.isnan(means), -math.inf, means), 12)
    names = ("C", "gamma", "mu") if with_gamma else ("C", "mu")
    return {
        "params": [{name: getattr(candidate, name) for name in names} for candidate in grid],
        **{f"param_{name}": np.array([getattr(c, name) for c in grid]) for name in names},
        **{f"split{k}_test_score": scores[:, k].copy() for k in range(n_folds)},
        "mean_test_score": means,
        "std_test_score": measured.std(axis=1),
        "rank_test_score": 1 + np.searchsorted(np.sort(-merit), -merit),
        "n_folds": counts,
        "mean_n_support": np.array(
            [sum(c.sizes) / len(c.sizes) if c.sizes else math.nan for c in grid]
        ),
    }
