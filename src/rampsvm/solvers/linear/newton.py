"""An augmented Lagrangian method whose stages are minimised by semismooth Newton steps (SSNAL).

The method is that of Li, Sun and Toh (2018). Each stage minimises ½|w|² plus a smoothed loss whose
slope is the multiplier of `band`. The next stage starts from those multipliers, with a higher
penalty and so less smoothing.

`minimise` is compiled whole for a `Band`. For any other band it runs as Python, and each operation
is a method of that band.
"""

import math
from typing import Any

import numpy as np
from numba.extending import overload

from rampsvm.runtime.arrays import Floats
from rampsvm.runtime.jit import compiled, compiled_sums
from rampsvm.solvers.linear import band as local
from rampsvm.solvers.linear.lapack import solve_definite
from rampsvm.solvers.linear.storage import SUMS, inlined
from rampsvm.solvers.solver import GAP_SHARE

SOLVED, PAUSED, STRAYED, STALLED = range(4)
FINEST = 1e-13  # a KKT violation that float64 cannot better
MORE_SAFETY = 1.5  # the factor, each time that a row which was left out is needed

# A stall is this much idleness with no halving of the violation. A step that cannot move counts
# for most, and an ordinary one for least.
_PATIENCE, _IDLE_STAGE, _IDLE_STEP, _VAIN_STEP = 300, 5, 0.1, 10
# The penalty grows faster after a stage of few steps, and slower after one of many.
_GROWTH, _GROWTH_CHANGE, _FEW_STEPS, _MANY_STEPS = (2.0, 6.0), 1.6, 2, 5
# A stage has nearly ended once a long step switches few rows, as a share of the free ones.
_LONG_STEP, _FEW_SWITCHES = 0.5, 0.3
_SURPRISE = 3  # resting rows were needed if they multiply the violation by this
_FEW_FREE_PER_COLUMN = 6  # then the free rows mostly stay free in the next stage
_FEW_ACTIVE_PER_COLUMN, _FEW_ACTIVE = 8, 200  # so few are not worth thinning
_FLAT_ENOUGH = 0.01  # a line search ends at this share of its first slope

# What a paused minimisation needs in order to go on.
_PROGRESS = np.dtype(
    (
        np.record,
        [
            ("penalty", "f8"),
            ("active_radius", "f8"),  # rows this close to the margin are active
            ("band_radius", "f8"),  # rows this close to the margin are in the band
            ("safety", "f8"),  # widens the active radius
            ("tol", "f8"),
            ("exact", "?"),  # False for a sample, where a rough minimum is enough
            ("growth", "f8"),  # of the penalty, from one stage to the next
            ("idle", "f8"),
            ("residual", "f8"),
            ("least_residual", "f8"),
            ("n_active", "f8"),
            ("n_rows", "f8"),
            ("stage_steps", "i8"),
            ("steps", "i8"),
            ("work", "f8"),  # rows visited
        ],
    )
)
_AT_START = np.zeros(1, _PROGRESS)
_AT_START["growth"] = _GROWTH[0]
_AT_START["residual"] = _AT_START["least_residual"] = math.inf


def new_progress(**settings: float) -> Any:
    progress = _AT_START.copy()[0]
    for name, value in settings.items():
        progress[name] = value
    return progress


@compiled_sums
def newton_direction(gram: Floats, penalty: float, gradient: Floats, direction: Floats) -> None:
    """Solve (I + σ·gram) direction = -gradient, where I leaves out the intercept."""
    width = len(gram)
    hessian = np.empty((width, width))
    jitter = 1e-14
    while jitter < 1e3:
        for i in range(width):
            for j in range(np.uintp(i), np.uintp(width)):
                hessian[i, j] = penalty * gram[i, j]
            hessian[i, i] += jitter * abs(hessian[i, i]) + (i < width - 1)
            direction[i] = -gradient[i]
        if gram[width - 1, width - 1] <= 0:  # no free row holds the intercept
            hessian[width - 1, width - 1] = penalty
        if solve_definite(hessian, direction):
            return
        jitter *= 100


def _find_direction(band: Any, penalty: float, gradient: Floats, direction: Floats) -> None:
    local.update_gram(band)
    newton_direction(band.gram, penalty, gradient, direction)


def _operation(name: str, kernel: Any) -> Any:
    def method(band: Any, *arguments: Any) -> Any:
        return getattr(band, name)(*arguments)

    overload(method, SUMS, strict=False)(lambda *_: getattr(kernel, "py_func", kernel))
    return method


set_direction = _operation("set_direction", local.set_direction)
derivatives = _operation("derivatives", local.derivatives)
take_step = _operation("take_step", local.take_step)
begin_stage = _operation("begin_stage", local.begin_stage)
find_direction = _operation("find_direction", _find_direction)


@inlined
def _step_length(
    band: Any, penalty: float, slope: float, curvature: float, first: float, longest: float
) -> float:
    """Find the root of slope + curvature·t + the rows' piecewise linear part, `first` at t = 0.

    This is Newton's method, kept within a bracket by the secant or a geometric bisection.
    """
    low, high, low_slope, high_slope = 0.0, math.inf, first, math.inf
    length = min(1.0, longest)
    for attempt in range(60):
        rows_slope, rows_curvature = derivatives(band, length, penalty)
        here = slope + curvature * length + rows_slope
        if abs(here) <= -_FLAT_ENOUGH * first or (here < 0 and length == longest):
            return length
        if here < 0:
            low, low_slope = length, here
        else:
            high, high_slope = length, here
        length -= here / max(curvature + rows_curvature, 1e-300)
        if high == math.inf:
            length = min(length, 16 * low, longest)
        elif not low < length < high or attempt % 4 == 3:
            share = low_slope / (low_slope - high_slope)
            if low == 0:
                length = high * min(share, 0.125)
            elif high > 4 * low or attempt % 2:
                length = math.sqrt(low * high)
            else:
                length = low + (high - low) * share
    return low


@compiled_sums
def _inner(left: Floats, right: Floats, count: int) -> float:
    total = 0.0
    for j in range(count):
        total += left[j] * right[j]
    return total


@compiled_sums
def _combine(out: Floats, base: Floats, factor: float, other: Floats) -> None:
    for j in range(len(out)):
        out[j] = base[j] + factor * other[j]


@compiled
def minimise(band: Any, weights: Floats, dual_sums: Floats, progress: Any, budget: int) -> int:
    """Move `weights` = (w, b) and `dual_sums` = (Σ βx, Σ β - Δ, Σ α) to the band's optimum.

    Pauses after about `budget` steps, and gives up on a band that the scores have strayed from.
    """
    d, tol = len(weights) - 1, progress.tol
    gradient, direction, free_sums = np.empty(d + 1), np.empty(d + 1), np.zeros(d + 1)
    if progress.n_rows == 0:
        _, progress.n_active, progress.n_rows, _ = begin_stage(
            band, weights, progress.penalty, progress.active_radius, 1.0, free_sums
        )
    length, predicted = 0.0, False
    while True:
        residual, free, switched, slackness, moved = take_step(
            band, length, progress.penalty, dual_sums
        )
        progress.residual, move = residual, moved / max(progress.n_active, 1.0)
        _combine(gradient, weights, -1.0, dual_sums)
        gradient[d] = -dual_sums[d]
        half_square, excess = _inner(weights, weights, d) / 2, abs(dual_sums[d])
        size = max(dual_sums[d + 1] - half_square, half_square, 1e-300)  # about the objective's
        error = math.sqrt(_inner(gradient, gradient, d) / size)
        error = max(error, excess / max(dual_sums[d + 1], excess, 1e-300))
        if not error < math.inf or progress.idle > _PATIENCE:
            return STALLED

        # The function is piecewise quadratic: a full step that stays on one piece is exact.
        minimal = error < 1e-4 * min(tol, 1e-6) or (switched == 0 and length == 1 and not predicted)
        nearly = minimal or (switched <= _FEW_SWITCHES * free and length > _LONG_STEP)
        close, done = residual <= tol, nearly
        if progress.exact:
            close &= slackness <= GAP_SHARE / 2 * tol * size or residual < FINEST
            done = minimal and error <= 0.1 * tol
        done &= close
        stage_over, some_rest = nearly and not close, progress.n_active < progress.n_rows
        if done and not some_rest:
            return SOLVED

        predicted = False
        moved_far = move > (progress.active_radius if some_rest else progress.band_radius / 2)
        if done or stage_over or moved_far:
            _plan_stage(progress, stage_over, residual, move, d)
            free_sums.fill(0.0)
            radius, safety = progress.active_radius, MORE_SAFETY * progress.safety
            worst, progress.n_active, _, drift = begin_stage(
                band, weights, progress.penalty, radius, safety, free_sums
            )
            progress.work += progress.n_rows
            if done and worst <= residual + min(1e-10, tol - residual):
                return SOLVED
            if drift > progress.band_radius / 2 * progress.n_rows:
                return STRAYED
            length, surprised = 0.0, worst > _SURPRISE * max(residual, tol)
            progress.safety *= MORE_SAFETY if surprised else 1.0
            # Supposing that the free rows stay free predicts the next stage's minimum.
            predicted = stage_over and not surprised and free <= _FEW_FREE_PER_COLUMN * d
            if not predicted:
                continue
        elif budget <= 0:
            return PAUSED

        penalty = progress.penalty
        _combine(free_sums, gradient, -penalty if predicted else 0.0, free_sums)
        find_direction(band, penalty, free_sums, direction)
        slope, curvature = _inner(gradient, direction, d + 1), _inner(direction, direction, d)
        mean_move = set_direction(band, direction) / max(progress.n_active, 1.0)
        first = slope + derivatives(band, 0.0, penalty)[0] if predicted else slope
        length = 0.0
        if first < 0:
            some_rest = progress.n_active < progress.n_rows
            trusted = progress.active_radius if some_rest else progress.band_radius
            longest = 2 * trusted / max(mean_move, 1e-300)
            length = _step_length(band, penalty, slope, curvature, first, longest)
        _combine(weights, weights, length, direction)
        progress.steps += 1
        progress.stage_steps += 1
        progress.work += progress.n_active
        progress.idle += _VAIN_STEP if minimal or length == 0 else _IDLE_STEP
        budget -= 1


@inlined
def _plan_stage(progress: Any, stage_over: bool, residual: float, move: float, d: int) -> None:
    """Raise the penalty, and let the active radius follow how far the scores moved."""
    if stage_over:
        if progress.stage_steps <= _FEW_STEPS:
            progress.growth = min(progress.growth * _GROWTH_CHANGE, _GROWTH[1])
        elif progress.stage_steps >= _MANY_STEPS:
            progress.growth = max(progress.growth / _GROWTH_CHANGE, _GROWTH[0])
        progress.penalty *= progress.growth
    if residual < progress.least_residual / 2:
        progress.least_residual, progress.idle = residual, 0.0
    progress.idle += _IDLE_STAGE
    progress.stage_steps = 0
    wanted = progress.safety * (move + residual / 2)
    many_active = progress.n_active > _FEW_ACTIVE_PER_COLUMN * d + _FEW_ACTIVE
    if progress.active_radius == math.inf:
        progress.active_radius = wanted if many_active else math.inf
    elif wanted > progress.active_radius or many_active:
        progress.active_radius = max(wanted, progress.active_radius / 10)
