"""An augmented Lagrangian method for the hinge problem, minimised by semismooth Newton steps.

Each stage minimises ½|w|² plus a smoothed hinge whose slope is the multiplier of `band`. The
multipliers then become the new centre, and the stiffness grows.

`descend` is compiled whole for a `Band`. For any other band it runs as Python, and each operation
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

SOLVED, PAUSED, STRAYED, STALLED = range(4)
GAP_SHARE = 0.1  # the relative duality gap is brought under this share of the tolerance
_PATIENCE = 300  # of `idle`: some 60 stages, or 3,000 steps, that do not halve the violation

# What a paused descent needs in order to go on.
_COURSE = np.dtype(
    (
        np.record,
        [
            ("stiffness", "f8"),
            ("reach", "f8"),  # rows this close to the margin are active
            ("limit", "f8"),  # rows this close to the margin are in the band
            ("caution", "f8"),  # widens the reach; grows whenever a resting row was needed
            ("tol", "f8"),
            ("exact", "?"),  # False for a sample, where a rough minimum is enough
            ("growth", "f8"),  # of the stiffness, from one stage to the next
            ("idle", "f8"),
            ("least", "f8"),
            ("residual", "f8"),
            ("n_active", "f8"),
            ("n_rows", "f8"),
            ("stage_steps", "i8"),
            ("steps", "i8"),
            ("work", "f8"),  # rows visited
        ],
    )
)


def new_course(
    stiffness: float, reach: float, limit: float, caution: float, tol: float, exact: bool
) -> Any:
    start = (
        stiffness,
        reach,
        limit,
        caution,
        tol,
        exact,
        2.0,
        0,
        math.inf,
        math.inf,
        0,
        0,
        0,
        0,
        0,
    )
    return np.array([start], _COURSE)[0]


@compiled_sums
def newton_direction(gram: Floats, stiffness: float, gradient: Floats, direction: Floats) -> None:
    """Solve (I + σ·gram) direction = -gradient, where I leaves out the intercept."""
    width = len(gram)
    hessian = np.empty((width, width))
    jitter = 1e-14
    while jitter < 1e3:
        for i in range(width):
            for j in range(np.uintp(i), np.uintp(width)):
                hessian[i, j] = stiffness * gram[i, j]
            hessian[i, i] += jitter * abs(hessian[i, i]) + (i < width - 1)
            direction[i] = -gradient[i]
        if gram[width - 1, width - 1] < 0.5:  # no free row holds the intercept
            hessian[width - 1, width - 1] = stiffness
        if solve_definite(hessian, direction):
            return
        jitter *= 100


def _find_direction(band: Any, stiffness: float, gradient: Floats, direction: Floats) -> None:
    local.update_gram(band)
    newton_direction(band.gram, stiffness, gradient, direction)


def _operation(name: str, kernel: Any) -> Any:
    def method(band: Any, *arguments: Any) -> Any:
        return getattr(band, name)(*arguments)

    overload(method, SUMS, strict=False)(lambda *_: getattr(kernel, "py_func", kernel))
    return method


aim = _operation("aim", local.aim)
probe = _operation("probe", local.probe)
advance = _operation("advance", local.advance)
review = _operation("review", local.review)
find_direction = _operation("find_direction", _find_direction)


@inlined
def _step_length(
    band: Any, stiffness: float, slope: float, bend: float, first: float, longest: float
) -> float:
    """Minimise along the step: find the root of slope + bend·t + the rows' piecewise linear part.

    `first` is that sum at t = 0.
    """
    low, high, low_slope, high_slope = 0.0, math.inf, first, math.inf
    length = min(1.0, longest)
    for attempt in range(60):
        added, curvature = probe(band, length, stiffness)
        here = slope + bend * length + added
        if abs(here) <= -0.01 * first or (here < 0 and length == longest):
            return length
        if here < 0:
            low, low_slope = length, here
        else:
            high, high_slope = length, here
        length -= here / max(bend + curvature, 1e-300)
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
def descend(band: Any, weights: Floats, pull: Floats, course: Any, budget: int) -> int:
    """Move `weights` = (w, b) and `pull` = (Σ αyx, Σ yα, Σ α) to the band's optimum.

    Pauses after about `budget` steps, and gives up on a band that the scores have strayed from.
    """
    d, tol = len(weights) - 1, course.tol
    gradient, direction, lean = np.empty(d + 1), np.empty(d + 1), np.zeros(d + 1)
    if course.n_rows == 0:
        _, course.n_active, course.n_rows, _ = review(
            band, weights, course.stiffness, course.reach, 1.0, lean
        )
    length, predicted = 0.0, False
    while True:
        residual, free, switched, slackness, moved = advance(band, length, course.stiffness, pull)
        course.residual, move = residual, moved / max(course.n_active, 1.0)
        _combine(gradient, weights, -1.0, pull)
        gradient[d] = -pull[d]
        half_square = _inner(weights, weights, d) / 2
        objective = max(pull[d + 1] - half_square, half_square, 1e-300)
        error = math.sqrt(_inner(gradient, gradient, d) / objective)
        error = max(error, abs(pull[d]) / max(pull[d + 1], 1e-300))
        if not error < math.inf or course.idle > _PATIENCE:
            return STALLED

        # The function is piecewise quadratic: a full step that stays on one piece is exact.
        minimal = error < 1e-4 * min(tol, 1e-6) or (switched == 0 and length == 1 and not predicted)
        nearly = minimal or (switched <= 0.3 * free and length > 0.5)
        close, done = residual <= tol, nearly
        if course.exact:
            close &= slackness <= GAP_SHARE / 2 * tol * objective or residual < 1e-13
            done = minimal and error <= 0.1 * tol
        done &= close
        stiffen, resting = nearly and not close, course.n_active < course.n_rows
        if done and not resting:
            return SOLVED

        predicted = False
        if done or stiffen or move > (course.reach if resting else course.limit / 2):
            _plan_stage(course, stiffen, residual, move, d)
            lean.fill(0.0)
            worst, course.n_active, _, drift = review(
                band, weights, course.stiffness, course.reach, 1.5 * course.caution, lean
            )
            course.work += course.n_rows
            if done and worst <= residual + min(1e-10, tol - residual):
                return SOLVED
            if drift > course.limit / 2 * course.n_rows:
                return STRAYED
            length, surprised = 0.0, worst > 3 * max(residual, tol)
            course.caution *= 1.5 if surprised else 1.0
            # With few free rows, supposing that they stay free predicts the next stage's minimum.
            predicted = stiffen and not surprised and free <= 6 * d
            if not predicted:
                continue
        elif budget <= 0:
            return PAUSED

        _combine(lean, gradient, -course.stiffness if predicted else 0.0, lean)
        find_direction(band, course.stiffness, lean, direction)
        slope, bend = _inner(gradient, direction, d + 1), _inner(direction, direction, d)
        spread = aim(band, direction) / max(course.n_active, 1.0)
        trusted = course.reach if course.n_active < course.n_rows else course.limit
        first = slope + probe(band, 0.0, course.stiffness)[0] if predicted else slope
        length = 0.0
        if first < 0:
            longest = 2 * trusted / max(spread, 1e-300)
            length = _step_length(band, course.stiffness, slope, bend, first, longest)
        _combine(weights, weights, length, direction)
        course.steps += 1
        course.stage_steps += 1
        course.work += course.n_active
        course.idle += 10 if minimal or length == 0 else 0.1
        budget -= 1


@inlined
def _plan_stage(course: Any, stiffen: bool, residual: float, move: float, d: int) -> None:
    """Stiffen faster after a quick stage, and let the reach follow how far the scores moved."""
    if stiffen:
        if course.stage_steps <= 2:
            course.growth = min(course.growth * 1.6, 6.0)
        elif course.stage_steps >= 5:
            course.growth = max(course.growth / 1.6, 2.0)
        course.stiffness *= course.growth
    if residual < course.least / 2:
        course.least, course.idle = residual, 0.0
    course.idle += 5
    course.stage_steps = 0
    wanted = course.caution * (move + residual / 2)
    if course.reach == math.inf:
        course.reach = wanted if course.n_active > 8 * d + 200 else math.inf
    elif wanted > course.reach or course.n_active > 8 * d + 200:
        course.reach = max(wanted, course.reach / 10)
