"""An evolutionary search of a small classification problem, on its whole kernel matrix.

A descent takes microseconds here, so hundreds are tried: first from random handfuls of rows, some
of which hold no outlier, then from the best minima so far with a few rows moved across the kink.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from rampsvm.kernels.block import KernelBlock
from rampsvm.kernels.gram import padded
from rampsvm.kernels.simd import aligned_empty
from rampsvm.runtime.arrays import Floats, Indices, Mask, Reals
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.jit import compiled
from rampsvm.solvers.kernel.smo import extremes, make_feasible, smo_steps
from rampsvm.theory.kkt import step_bounds

_FOUNDERS, _NEWCOMERS, _CHILDREN, _ELITE = 24, 16, 24, 6
_ROUGH, _FINE = 0.1, 1e-3  # only a descent that may join the elite is finished finely
_MOST_ROUNDS = 30
_CYCLES, _PATIENCE = 3e7, 12  # at an effort of 1; the latter in generations without a gain
_CYCLES_PER_GENERATION = 3e5, 2e8  # what NumPy spends; the most between two looks at the clock


class _Minima(NamedTuple):
    """One line for each. `beta` and `neg_gradient` are as in the kernel engine's loops."""

    value: Floats
    kept: Mask
    beta: Floats
    neg_gradient: Floats
    violation: Floats

    @classmethod
    def unsolved(cls, kept: Mask, sign: Floats) -> "_Minima":
        zeros = np.zeros(kept.shape)
        return cls(np.zeros(len(kept)), kept, zeros, zeros + sign, zeros.copy())

    def take(self, lines: Indices | list[int]) -> "_Minima":
        fields: list[Any] = [field[lines] for field in self]
        return _Minima(*fields)

    def join(self, others: "_Minima") -> "_Minima":
        fields: list[Any] = [np.concatenate(pair) for pair in zip(self, others, strict=True)]
        return _Minima(*fields)

    def best_distinct(self, count: int) -> "_Minima":
        lines: dict[bytes, int] = {}
        for line in np.argsort(self.value, kind="stable").tolist():
            lines.setdefault(self.kept[line].tobytes(), line)
        return self.take(list(lines.values())[:count])


def best_kept_rows(
    gram: Floats, sign: Floats, cost: Floats, mu: float, known: Mask, effort: float, clock: Clock
) -> Mask:
    """The rows kept at the best minimum found. `known` are those of the best one so far."""
    n = len(sign)
    K = aligned_empty((n, padded(n, np.float64)), np.float64)
    K[:, :n], K[:, n:] = gram, 0.0
    problem = *KernelBlock.complete(K)[:3], sign, cost, mu
    rng = np.random.default_rng(0)
    brood = _Minima.unsolved(np.vstack([known, _handfuls(rng, sign, _FOUNDERS)]), sign)
    elite = brood.take([])
    overhead, longest = _CYCLES_PER_GENERATION
    cycles, best, idle = effort * _CYCLES, math.inf, 0
    while True:
        bar = elite.value[-1] if len(elite.value) == _ELITE else math.inf
        cycles -= overhead + _descend_all(*problem, *brood, bar, min(cycles, longest))
        elite = elite.join(brood).best_distinct(_ELITE)
        idle = 0 if elite.value[0] < best * (1 - 1e-4) else idle + 1
        best = elite.value[0]
        if cycles <= 0 or idle >= effort * _PATIENCE or clock.out_of_time():
            return np.asarray(elite.kept[0])
        children = elite.take(np.arange(_CHILDREN) % len(elite.value))
        _mutate(rng, children, cost, mu)
        brood = children.join(_Minima.unsolved(_handfuls(rng, sign, _NEWCOMERS), sign))


def _handfuls(rng: np.random.Generator, sign: Floats, count: int) -> Mask:
    """Random sets of rows with both classes, of all sizes from two rows to half of them."""
    draws = rng.random((count, len(sign)))
    kept = draws < np.exp(rng.uniform(-math.log(len(sign)), math.log(0.5), (count, 1)))
    for side in (-1, 1):
        kept[np.arange(count), (draws + (sign != side)).argmin(axis=1)] = True
    return kept


def _mutate(rng: np.random.Generator, minima: _Minima, cost: Floats, mu: float) -> None:
    """Move a few rows across the kink, favouring those that a short proximal step would move."""
    scale = cost.max()
    steps = step_bounds(minima.violation, np.abs(minima.beta) / scale, cost / scale, mu)
    order = steps * (cost / scale) * np.sqrt(rng.exponential(size=steps.shape))
    counts = np.minimum(rng.geometric(0.4, len(order)), len(cost))
    limits = np.sort(order, axis=1)[np.arange(len(order)), counts - 1]
    minima.kept[order <= limits[:, None]] ^= True


@compiled
def _descend_all(
    K: Reals,
    slots: Indices,
    diagonal: Reals,
    sign: Floats,
    cost: Floats,
    mu: float,
    value: Floats,
    kept: Mask,
    beta: Floats,
    neg_gradient: Floats,
    violation: Floats,
    bar: float,
    cycles: float,
) -> float:
    """Take each line down to a minimum until the `cycles` are spent. Returns how many were.

    A line that is not finished gets an infinite value. The others get the dual's, which is far
    nearer the optimum than the primal's at the same tolerance.
    """
    n = len(sign)
    low, high, before = np.empty(n), np.empty(n), np.empty(n)
    spent = 0.0
    for k in range(len(value)):
        value[k], tol = math.inf, _ROUGH * min(mu, 1.0)
        for i in range(n):
            before[i] = beta[k, i]
        for _ in range(_MOST_ROUNDS):
            if spent > cycles:
                break
            for i in range(n):
                bound = sign[i] * cost[i] * kept[k, i]
                low[i], high[i] = min(bound, 0.0), max(bound, 0.0)
            make_feasible(beta[k], neg_gradient[k], low, high, 0.0)
            moved = _follow(K, beta[k], before, neg_gradient[k])
            steps, reached = smo_steps(
                K, slots, diagonal, None, neg_gradient[k], beta[k], low, high, tol, n * 1000
            )
            moved += _follow(K, beta[k], before, neg_gradient[k])
            spent += 1000 + steps * (150 + n) + n * (40 + 0.5 * moved)
            top, bottom = extremes(neg_gradient[k], beta[k], low, high)
            if not abs(top - bottom) < math.inf:  # a whole class is dropped
                break
            dual = 0.0
            for i in range(n):
                violation[k, i] = u = sign[i] * (neg_gradient[k, i] - (top + bottom) / 2)
                dual += (
                    beta[k, i] * (sign[i] + neg_gradient[k, i]) / 2 if kept[k, i] else mu * cost[i]
                )
                if (u > mu + tol / 3) if kept[k, i] else (u < mu - tol / 3):
                    kept[k, i], reached = not kept[k, i], False
            if reached and (tol <= _FINE or dual >= bar):
                value[k] = dual
                break
            tol = _FINE if reached else tol
    return spent


@compiled
def _follow(K: Reals, beta: Floats, before: Floats, neg_gradient: Floats) -> int:
    """Bring `neg_gradient` and `before` up to date with `beta`. Returns how many rows moved."""
    moved = 0
    for i in range(len(beta)):
        change = beta[i] - before[i]
        if change != 0:
            before[i] = beta[i]
            moved += 1
            for j in range(len(beta)):
                neg_gradient[j] -= change * K[i, j]
    return moved
