"""Sequential minimal optimisation (Platt), with the second-order pairs of Fan, Chen and Lin (2005).

The dual is held as β = sα, with low ≤ β ≤ high. A row's negative gradient, sm - Kβ - dβ, is the
intercept that would put it on its margin. At the optimum it is no greater on any row that can rise
than on any that can fall; the *KKT gap*, `top - bottom`, is by how much the worst such pair fails.
"""

import math

import numpy as np

from rampsvm.kernels.block import Supply, supply_row
from rampsvm.kernels.simd import (
    fma,
    if_less,
    lanes,
    load,
    maximum,
    minimum,
    peak,
    splat,
    store,
    tag,
    tagged,
)
from rampsvm.runtime.arrays import Floats, Indices, Mask, Reals
from rampsvm.runtime.jit import compiled

_BALANCED = 1e-12  # the share of Σα by which rounding may leave Σβ off its total
_FREE, _TAKEN = 1, 2
_BARRED = 1e30
_ALLOWED = 1e-30  # not 0, whose tag would be a subnormal
# Rough CPU cycles: of an SMO step apart from its passes; of a Newton step, fixed, for each kernel
# value that it reads, and for the cube of the free rows.
_SMO_CYCLES = 120
_NEWTON_CYCLES, _NEWTON_CYCLES_PER_VALUE, _NEWTON_CYCLES_CUBED = 4e5, 10.0, 0.1


@compiled
def to_box(
    sign: Floats,
    cost: Floats,
    margin: Floats,
    alpha: Floats,
    score: Floats,
    intercept: float,
    total: float,
) -> tuple[Floats, Floats, Floats, Floats, bool]:
    """`neg_gradient`, `beta`, `low` and `high` for a solver's state, and whether it is feasible."""
    n = len(sign)
    neg_gradient, beta, low, high = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    inside, excess, size = True, -total, 0.0
    for i in range(n):
        neg_gradient[i], beta[i] = sign[i] * margin[i] - (score[i] - intercept), sign[i] * alpha[i]
        low[i], high[i] = min(sign[i] * cost[i], 0.0), max(sign[i] * cost[i], 0.0)
        inside &= alpha[i] <= cost[i]
        excess, size = excess + beta[i], size + alpha[i]
    return neg_gradient, beta, low, high, inside and abs(excess) <= _BALANCED * size


@compiled
def make_feasible(
    beta: Floats, neg_gradient: Floats, low: Floats, high: Floats, total: float
) -> None:
    """Clip `beta` to its box, then restore its total by shrinking the multipliers least wanted."""
    excess, size = -total, abs(total)
    for i in range(len(beta)):
        beta[i] = min(max(beta[i], low[i]), high[i])
        excess, size = excess + beta[i], size + abs(beta[i])
    side, excess, dust = math.copysign(1.0, excess), abs(excess), _BALANCED / 10 * size
    donors, count = np.empty(len(beta), np.intp), 0
    for i in range(len(beta)):
        donors[count] = i
        count += side * beta[i] > 0
    # A weighted quickselect: take from those wanted less than the pivot, or all of them and more.
    first = 0
    while first < count and excess > dust:
        middle = (first + count) // 2
        pivot, split, amount = donors[middle], first + 1, 0.0
        donors[middle] = donors[first]
        for k in range(first + 1, count):
            row = donors[k]
            if side * neg_gradient[row] < side * neg_gradient[pivot] or (
                neg_gradient[row] == neg_gradient[pivot] and row < pivot
            ):
                donors[k], donors[split] = donors[split], row
                split, amount = split + 1, amount + side * beta[row]
        if amount > excess:
            first, count = first + 1, split
            continue
        for k in range(first + 1, split):
            beta[donors[k]] = 0.0
        left = side * beta[pivot] - (excess - amount)
        excess -= amount + side * beta[pivot]
        beta[pivot], first = side * left if left > dust else 0.0, split
    # A total other than 0 may need multipliers of the other sign to grow as well.
    for i in range(len(beta) if total else 0):
        if excess > dust:
            bound = low[i] if side > 0 else high[i]
            room = side * (beta[i] - bound)
            beta[i], excess = bound if room <= excess else beta[i] - side * excess, excess - room


@compiled
def choose_working_set(
    neg_gradient: Floats,
    beta: Floats,
    low: Floats,
    high: Floats,
    previous: Indices,
    n_new: int,
    n_free: int,
) -> tuple[Indices, int, float, float]:
    """Up to `n_free` free rows, the last set's first, and about `n_new` violators from each end.

    Rows are in random order, so the worst of each of `n_new` strands are nearly the worst of all,
    and one vectorised pass finds them. Also returns how many are free, and `extremes`.
    Needs a vector's worth of rows.
    """
    n, width = len(neg_gradient), lanes(neg_gradient)
    n_segments = max(min(n_new, n) // width, 1)
    n_new = n_segments * width
    worst, starts = np.empty(2 * n_new), np.empty(2 * n_new)
    for segment in range(n_segments):
        rising, falling = splat(neg_gradient, -math.inf), splat(neg_gradient, math.inf)
        riser, faller = splat(neg_gradient, 0.0), splat(neg_gradient, 0.0)
        for i in range(n * segment // n_segments, n * (segment + 1) // n_segments, width):
            start = min(i, n - width)
            value = if_less(
                load(beta, start), load(high, start), load(neg_gradient, start), -math.inf
            )
            riser, rising = if_less(rising, value, start, riser), maximum(value, rising)
            value = if_less(
                load(low, start), load(beta, start), load(neg_gradient, start), math.inf
            )
            faller, falling = if_less(value, falling, start, faller), minimum(value, falling)
        store(worst, segment * width, rising)
        store(starts, segment * width, riser)
        store(worst, n_new + segment * width, falling)
        store(starts, n_new + segment * width, faller)
    top, bottom = -math.inf, math.inf
    for k in range(n_new):
        top, bottom = max(top, worst[k]), min(bottom, worst[n_new + k])

    state = np.empty(n, np.uint8)
    for i in range(n):
        state[i] = (low[i] < beta[i]) & (beta[i] < high[i])
    chosen, count = np.empty(2 * n_new + n_free, np.intp), 0
    for row in previous:
        if state[row] == _FREE and count < n_free:
            count += 1
            chosen[-count], state[row] = row, _TAKEN
    for row in range(n):
        if state[row] == _FREE:
            if count == n_free:
                break
            count += 1
            chosen[-count], state[row] = row, _TAKEN
    n_free = count
    for k in range(2 * n_new):
        row = int(starts[k]) + k % width
        if (worst[k] > bottom if k < n_new else worst[k] < top) and state[row] != _TAKEN:
            count += 1
            chosen[-count], state[row] = row, _TAKEN
    return chosen[len(chosen) - count :], n_free, top, bottom


@compiled
def may_move(
    neg_gradient: Floats, beta: Floats, low: Floats, high: Floats, top: float, bottom: float
) -> Mask:
    """False for rows held at a bound by a gradient outside bottom..top."""
    movable = np.empty(len(neg_gradient), np.bool_)
    for i in range(len(neg_gradient)):
        rises, falls = beta[i] < high[i], beta[i] > low[i]
        movable[i] = (rises & (falls | (neg_gradient[i] >= bottom))) | (
            falls & (neg_gradient[i] <= top)
        )
    return movable


@compiled
def extremes(neg_gradient: Floats, beta: Floats, low: Floats, high: Floats) -> tuple[float, float]:
    """The greatest negative gradient on a row that can rise, and the least on one that can fall."""
    top, bottom = -math.inf, math.inf
    for i in range(len(neg_gradient)):
        if (neg_gradient[i] > top) & (beta[i] < high[i]):
            top = neg_gradient[i]
        if (neg_gradient[i] < bottom) & (beta[i] > low[i]):
            bottom = neg_gradient[i]
    return top, bottom


@compiled
def smo_steps(
    K: Reals,
    slots: Indices,
    diagonals: Reals,
    supply: Supply | None,
    neg_gradient: Floats,
    beta: Floats,
    low: Floats,
    high: Floats,
    target: float,
    most: int,
) -> tuple[int, bool]:
    """Second-order SMO on the fields of a `KernelBlock`, in its precision. Overwrites only `beta`.

    Stops when the KKT gap is within `target`, after `most` steps, or once it has spent what a
    Newton step on the free rows would cost. Returns the steps taken and whether it got there.
    """
    n, size, width = len(beta), K.shape[1], lanes(K)
    raw = np.zeros(4 * size + 16, K.dtype)
    skip = (-raw.ctypes.data % 64) // raw.itemsize
    work = raw[skip:]
    rise, fall, diagonal = size, 2 * size, 3 * size  # where those lie in `work`, after the gradient
    top, bottom = extremes(neg_gradient, beta, low, high)
    if not top - bottom > target:
        return 0, True
    # Centred and scaled, the gradient keeps its precision under the tags and as the gap shrinks.
    centre, unit = (top + bottom) / 2, top - bottom
    largest, n_free = 0.0, 0
    for i in range(size):
        work[rise + i], work[fall + i] = -_BARRED, _BARRED
    for i in range(n):
        work[i] = (neg_gradient[i] - centre) / unit
        work[rise + i] = _ALLOWED if beta[i] < high[i] else -_BARRED
        work[fall + i] = _ALLOWED if beta[i] > low[i] else _BARRED
        work[diagonal + i] = diagonals[i]
        largest = max(largest, abs(diagonals[i]))
        n_free += (low[i] < beta[i]) & (beta[i] < high[i])
    # The least curvature, for pairs of rows that the kernel cannot tell apart.
    flat = max(largest, 1e-30 if K.itemsize == 4 else 1e-200) * (1e-7 if K.itemsize == 4 else 1e-15)

    if supply is not None and slots[n - 1] < 0:  # the first pass reads a row, to no effect
        supply_row(K, slots, supply, n - 1, splat(K, 0.0))
    row_i = row_j = slots[n - 1]
    shift = 0.0
    for step in range(most):
        best = splat(K, -_BARRED)
        for k in range(0, size, width):
            moved = fma(load(K, row_j * size + k) - load(K, row_i * size + k), shift, load(work, k))
            store(work, k, moved)
            best = maximum(best, tagged(moved + load(work, rise + k), k))
        i = tag(peak(best))
        if i >= n or not beta[i] < high[i]:
            return step, True
        if supply is not None and slots[i] < 0:
            supply_row(K, slots, supply, i, best)
        row_i = slots[i]
        best, widest = splat(K, -_BARRED), splat(K, 0.0)
        for k in range(0, size, width):
            gain = maximum(work[i] - load(work, k) - load(work, fall + k), 0.0)
            curvature = fma(
                load(K, row_i * size + k), -2.0, load(work, diagonal + k) + work[diagonal + i]
            )
            best = maximum(best, tagged(fma(gain, gain / maximum(curvature, flat), _ALLOWED), k))
            widest = maximum(widest, gain)
        j = tag(peak(best))
        if j >= n or not (beta[j] > low[j] and work[i] > work[j]):
            return step, True
        if (work[i] - work[j]) * unit <= target and peak(widest) * unit <= target:
            return step, True
        newton = _NEWTON_CYCLES_PER_VALUE * size * n_free + _NEWTON_CYCLES_CUBED * n_free**3
        if step * (_SMO_CYCLES + size * K.itemsize / 8) > _NEWTON_CYCLES + newton:
            return step, False

        if supply is not None and slots[j] < 0:
            supply_row(K, slots, supply, j, best)
        row_j = slots[j]
        curvature = max(np.float64(K[row_i, i]) + K[row_j, j] - 2.0 * K[row_i, j], flat)
        room_i, room_j = high[i] - beta[i], beta[j] - low[j]
        amount = min((work[i] - work[j]) * unit / curvature, room_i, room_j)
        n_free -= int(beta[i] > low[i]) + int(beta[j] < high[j])
        beta[i] = high[i] if amount == room_i else min(beta[i] + amount, high[i])
        beta[j] = low[j] if amount == room_j else max(beta[j] - amount, low[j])
        n_free += int(beta[i] < high[i]) + int(beta[j] > low[j])
        work[rise + i] = _ALLOWED if beta[i] < high[i] else -_BARRED
        work[fall + j] = _ALLOWED if beta[j] > low[j] else _BARRED
        work[fall + i] = work[rise + j] = _ALLOWED
        shift = amount / unit
    return most, False


@compiled
def term_sizes(alpha: Floats, magnitude: Floats) -> float:
    """The most that the terms of a support vector's score can add up to, in absolute value."""
    total = largest = 0.0
    for i in range(len(alpha)):
        total += alpha[i] * magnitude[i]
        largest = max(largest, magnitude[i] * (alpha[i] > 0))
    return total * largest
