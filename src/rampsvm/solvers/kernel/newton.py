"""Newton's method on the free rows of a block, for when pairwise steps crawl."""

import math

import numpy as np
from scipy.linalg import lapack

from rampsvm.kernels.block import KernelBlock
from rampsvm.kernels.distinct import read_only
from rampsvm.kernels.tiles import gather_block
from rampsvm.runtime.arrays import Floats, Mask
from rampsvm.runtime.jit import compiled_sums


def newton_step(
    K: KernelBlock, neg_gradient: Floats, beta: Floats, low: Floats, high: Floats
) -> None:
    """Minimise over the free rows, pinning each that reaches a bound. Overwrites `beta`."""
    free = np.flatnonzero((low < beta) & (beta < high))
    if len(free) < 3:
        return
    block = np.empty((len(free), len(free)))
    gather_block(read_only(K.values), K.slots[free], free, block)
    size = float(np.abs(block.diagonal()).mean())
    # A constant changes nothing while Σβ is fixed, and makes a centred kernel definite.
    block += size / len(free)
    ridge = size * math.sqrt(len(free)) * 4 * float(np.finfo(K.values.dtype).eps)
    for _ in range(3):
        block.flat[:: len(free) + 1] += ridge
        factor, failed = lapack.dpotrf(block.T, lower=True)
        if not failed:
            break
        ridge *= 10
    else:
        return
    moved = beta[free]
    _walk(factor.T, neg_gradient[free] - neg_gradient[free].mean(), moved, low[free], high[free])
    if np.isfinite(moved).all():
        beta[free] = moved


@compiled_sums
def _walk(R: Floats, neg_gradient: Floats, beta: Floats, low: Floats, high: Floats) -> None:
    """Follow Newton directions for the Hessian R'R until one fits the box. Overwrites R."""
    n = len(beta)
    free = np.ones(n, np.bool_)
    direction, balance = np.empty(n), np.empty(n)
    for n_free in range(n, 1, -1):
        for i in range(n):
            direction[i], balance[i] = neg_gradient[i] * free[i], 1.0 * free[i]
        _solve_both(R, free, direction, balance)
        multiplier = direction.sum() / balance.sum()
        for i in range(n):
            direction[i] -= multiplier * balance[i]
        drift = direction.sum() / n_free
        length, blocker = 1.0, -1
        for i in range(n):
            direction[i] -= drift * free[i]
            if direction[i] != 0:
                room = ((high[i] if direction[i] > 0 else low[i]) - beta[i]) / direction[i]
                if room < length:
                    length, blocker = room, i
        for i in range(n):
            beta[i] = min(max(beta[i] + length * direction[i], low[i]), high[i])
            neg_gradient[i] = (neg_gradient[i] - multiplier) * (1 - length)
        if blocker < 0:
            return
        beta[blocker] = high[blocker] if direction[blocker] > 0 else low[blocker]
        free[blocker] = False
        _remove(R, free, blocker)


@compiled_sums
def _solve_both(R: Floats, free: Mask, a: Floats, b: Floats) -> None:
    """Overwrite a and b with (R'R)⁻¹ times them."""
    n = len(a)
    for i in range(n):
        if free[i]:
            x, y = a[i] / R[i, i], b[i] / R[i, i]
            a[i], b[i] = x, y
            for k in range(np.uintp(i + 1), np.uintp(n)):
                a[k] -= x * R[i, k]
                b[k] -= y * R[i, k]
    for i in range(n - 1, -1, -1):
        if free[i]:
            x, y = a[i], b[i]
            for k in range(np.uintp(i + 1), np.uintp(n)):
                x -= R[i, k] * a[k]
                y -= R[i, k] * b[k]
            a[i], b[i] = x / R[i, i], y / R[i, i]


@compiled_sums
def _remove(R: Floats, free: Mask, row: int) -> None:
    """Make R the factor without this row, by rotating the row into those below it."""
    n = len(free)
    for i in range(row):
        R[i, row] = 0.0
    spare = R[row].copy()
    for i in range(row + 1, n):
        if free[i]:
            radius = math.sqrt(R[i, i] ** 2 + spare[i] ** 2)
            cosine, sine = R[i, i] / radius, spare[i] / radius
            for k in range(np.uintp(i), np.uintp(n)):
                upper, lower = R[i, k], spare[k]
                R[i, k], spare[k] = cosine * upper + sine * lower, cosine * lower - sine * upper
