"""The linear engine's outer loop: samples of growing size, and bands around the margin."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from rampsvm.runtime.arrays import Floats
from rampsvm.runtime.clock import Clock
from rampsvm.solvers.linear import block
from rampsvm.solvers.linear.block import DISTANCES, Survey, total
from rampsvm.solvers.linear.newton import (
    GAP_SHARE,
    PAUSED,
    SOLVED,
    STALLED,
    STRAYED,
    descend,
    new_course,
)
from rampsvm.solvers.linear.spread import SpreadBand
from rampsvm.solvers.linear.storage import row_bytes
from rampsvm.solvers.seam import Solver
from rampsvm.theory.certificate import Stop

MOST_FACTORED_COLUMNS = 1500  # for more, see `wide`
_SAMPLE_RATIO = 6
_MOST_BANDS = 40
_MOST_IN_ONE_STEP = 4e9  # products; longer steps are led from Python, and use the threads
_NUMBERS_PER_CALL = 2e8  # read or multiplied between two looks at the clock


class _Totals(NamedTuple):
    """Over the rows that have a cost."""

    n_rows: float
    n_positive: float
    cost: float
    alpha: float


class _Plan(NamedTuple):
    """How to set out: see `block.select` and `newton.new_course`."""

    start: float
    stiffness: float
    reach: float
    limit: float

    def wider_than(self, other: "_Plan") -> "_Plan":
        stiffness = min(self.stiffness, other.stiffness)
        return _Plan(
            self.start, stiffness, max(self.reach, other.reach), max(self.limit, 2 * other.limit)
        )


class NewtonSolver(Solver):
    """Holds w apart from the multipliers, and sees the rows only through `each`.

    `centre` is any point among the rows and `spread` their mean squared distance from it.
    """

    coef: Floats
    _totals: _Totals

    def __init__(self, centre: Floats, spread: float, clock: Clock, max_iter: float) -> None:
        super().__init__(clock, max_iter)
        self.coef = np.zeros(len(centre))
        self.work = 0.0  # rows visited
        self._centre, self._spread = centre, spread or 1.0
        self._width = len(centre) + 1 if len(centre) <= MOST_FACTORED_COLUMNS else 0
        self._weights = np.zeros(len(centre) + 1)  # w, and the score of the centre
        self._pull = np.zeros(len(centre) + 2)  # Σ αy(x - centre), Σ yα, Σ α
        self._scored: tuple[Floats, float] = self.coef, self.intercept
        self._drifted = False  # whether `_pull` was kept up by differences
        self._saved_sums: dict[str, tuple[Floats, Floats]] = {}

    def refresh(self, tol: float) -> None:
        """Every solve ends by scoring all rows from w, so only Σ αyx can have drifted."""
        self._follow_model()
        if self._drifted:
            self._sum_up()

    def _follow_model(self) -> None:
        if self._scored[0] is not self.coef or self._scored[1] != self.intercept:
            self._adopt_model()
            self._score()
            self._sum_up()

    def _adopt_model(self) -> None:
        self._weights = np.append(self.coef, self.intercept + self.coef @ self._centre)
        self._scored = self.coef, self.intercept

    def start_from(self, alpha: Floats, intercept: float, coef: Floats | None = None) -> None:
        self.rows.alpha = np.array(alpha, dtype=np.float64)
        self._sum_up()
        if coef is None:
            coef = self._pull[:-2] + self._pull[-2] * self._centre
        self.coef, self.intercept = np.array(coef, dtype=np.float64), intercept
        self._adopt_model()
        self._score()

    def save(self, name: str) -> None:
        self._follow_model()
        super().save(name)
        self._saved_sums[name] = self._weights.copy(), self._pull.copy()

    def restore(self, name: str) -> None:
        super().restore(name)
        self._weights, self._pull = (sums.copy() for sums in self._saved_sums[name])
        self._scored, self._drifted = (self.coef, self.intercept), True

    def _weight_terms(self) -> tuple[float, float]:
        error = self.coef - self._pull[:-2]
        return float(self.coef @ self.coef), math.sqrt(error @ error)

    def _minimise(self, tol: float) -> Stop | None:
        self._follow_model()
        self._totals = _Totals(*total(self.each(block.fix_costs)).tolist())
        stop = self._search(tol, warm=self._totals.alpha > 0)
        self.coef = self._weights[:-1].copy()
        self.intercept = float(self._weights[-1] - self.coef @ self._centre)
        self._scored = self.coef, self.intercept
        return stop

    def _search(self, tol: float, warm: bool) -> Stop | None:
        if warm:
            stop = self._solve_sample(1.0, tol, None)
            # An old solution can mislead, as when the classes have just become separable.
            if stop != "stalled" or self._is_solved(self._survey(1.0, 0.01), 0.01, 1e-14):
                return stop
        n_rows, n_positive, cost, _ = self._totals
        self.each(block.forget)
        self._weights[:], self._pull[:] = 0.0, 0.0
        d, n_rare, fraction = len(self.coef), min(n_positive, n_rows - n_positive), 1.0
        shares = [1.0]
        while n_rows * (fraction := fraction / _SAMPLE_RATIO) > 80 * d + 100:
            if n_rare * fraction > 2 * d + 20:
                shares.insert(0, fraction)
        stiffness = min(cost / n_rows / shares[0] / 2, 50 / self._spread)
        plan = _Plan(-1.0, stiffness, math.inf, math.inf)
        for share, next_share in pairwise(shares):
            # A sample is worth solving only as far as it agrees with the whole.
            stop = self._solve_sample(share, 2 * math.sqrt(d / (n_rows * share)), plan)
            if stop in ("max_time", "max_iter"):
                self.each(block.scale_multipliers, share)
                self._pull *= share
                self._score()
                return stop
            self.each(block.scale_multipliers, 1 / _SAMPLE_RATIO)
            self._pull /= _SAMPLE_RATIO
            self._score(next_share)
            survey = self._survey(next_share, tol)
            crossing = math.sqrt(_SAMPLE_RATIO * d * survey.n_inside)
            plan = self._plan(next_share, survey, crossing, 1.0, afresh=True)
        return self._solve_sample(1.0, tol, plan)

    def _solve_sample(self, share: float, tol: float, plan: _Plan | None) -> Stop | None:
        """Solve on a band, score every row, and try again if a row outside the band objects."""
        d, caution, reached, stop = len(self.coef), 1.0, 0.0, None
        strayed = None
        for attempt in range(_MOST_BANDS):
            if plan is None:
                survey = self._survey(share, tol)
                if share == 1 and self._is_solved(survey, tol, reached):
                    return self._centre_intercept(survey, tol)
                if stop is not None:
                    return stop
                crossing = math.sqrt(d * survey.n_violators) + survey.n_switching
                plan = self._plan(share, survey, crossing, caution, afresh=survey.n_violators > d)
                if strayed is not None:
                    plan = plan.wider_than(strayed)
            course = new_course(*plan[1:], caution, tol, exact=share == 1)
            self._pull += total(self.each(block.select, share, *plan[:2], plan.limit, self._width))
            self._drifted = True
            end, stop = self._descend(course)
            if share < 1 and end != STRAYED:
                return stop
            self._score(share, track=True)
            if attempt > 0:
                self._sum_up(share)
            strayed = plan if end == STRAYED else None
            plan, caution, reached = None, 1.5 * caution, course.residual * (end == SOLVED)
        return "stalled"

    def _is_solved(self, survey: Survey, tol: float, reached: float) -> bool:
        """The gap is waived where the band `reached` this violation and could do no better."""
        if survey.residual > tol:
            return False
        coef = self._weights[:-1]
        error, objective = coef - self._pull[:-2], coef @ coef / 2 + survey.loss
        return bool(
            error @ error <= tol**2 * objective
            and abs(self._pull[-2]) <= min(tol, 1e-8) * self._pull[-1]
            and (survey.slackness <= GAP_SHARE * tol * objective or 0 < reached < 1e-13)
        )

    def _plan(
        self, share: float, survey: Survey, crossing: float, caution: float, afresh: bool
    ) -> _Plan:
        """Size the band, and the smoothing, for about this many rows `crossing` the margin."""
        near = total(self.each(block.count_near, share))
        d = len(self.coef)
        in_band = caution * (8 * crossing + 10 * d + 1000)
        in_band = in_band if in_band < share * self._totals.n_rows / 2 else math.inf
        counts = crossing + d, caution * (3 * crossing + 4 * d + 100), in_band
        width, reach, limit = (
            max(DISTANCES[place], 1e-3) if place < len(near) else math.inf
            for place in near.searchsorted(counts)
        )
        # Rows piled on the margin, as where w = 0, say nothing of how far the scores will move.
        width = min(max(width, crossing / (share * self._totals.n_rows)), 1.0)
        reach = max(reach, 2 * width)
        typical = survey.alpha_sum / survey.n_support if survey.n_support else 1 / self._spread
        start = typical / 2 if afresh else -1.0
        return _Plan(start, typical / width, reach, max(limit, 2 * reach))

    def _descend(self, course: Any) -> tuple[int, Stop | None]:
        band = self.rows.engine.band
        if not self._width or len(band.members) * (row_bytes(band.X) / 8) ** 2 > _MOST_IN_ONE_STEP:
            band = SpreadBand(self, self._centre, has_gram=self._width > 0)
        outcome = self._descend_on(band, course)
        self.each(block.release)
        return outcome

    def _descend_on(self, band: Any, course: Any) -> tuple[int, Stop | None]:
        compiled = not isinstance(band, SpreadBand)
        run = descend if compiled else descend.py_func  # type: ignore[attr-defined]
        before, end = self.n_iter, PAUSED
        stop: Stop | None = None
        while end == PAUSED and stop is None:
            budget = 1.0
            if compiled:
                numbers = (course.n_active or len(band.members)) * (self._width + 30)
                budget = _NUMBERS_PER_CALL / (numbers + self._width**3 / 30)
            budget = math.ceil(min(budget, self.max_iter - self.n_iter))
            end = run(band, self._weights, self._pull, course, budget)
            self.n_iter = before + int(course.steps)
            stop = self._limit_reached(float(course.residual))
        self.work += course.work
        return end, "stalled" if end == STALLED else stop

    def _limit_reached(self, violation: float) -> Stop | None:
        if self.clock.out_of_time(violation):
            return "max_time"
        return "max_iter" if self.n_iter >= self.max_iter else None

    def _centre_intercept(self, survey: Survey, tol: float) -> Stop | None:
        """With no free row the intercept may lie anywhere in an interval: take its midpoint."""
        if survey.n_free != abs(survey.free_signs) or survey.n_free > 3:
            return None
        if survey.n_free > 1 and tol > 1e-9:  # rows of one class may be sharing one row's cost
            stop = self._search(1e-9, warm=True)
            return None if self._survey(1.0, tol).residual <= tol else stop
        noise = 1e-10 * survey.alpha_sum / survey.n_support
        if not sum(self.each(block.count_free, noise)):
            shifts = np.array(self.each(block.round_multipliers, noise))
            self._weights[-1] += (shifts[:, 0].max() + shifts[:, 1].min()) / 2
            self._score()
            self._drifted = True
        return None

    def _score(self, share: float = 1.0, track: bool = False) -> None:
        self.each(block.score, self._weights, share, track)

    def _sum_up(self, share: float = 1.0) -> None:
        self._pull, self._drifted = total(self.each(block.pull, share)), False

    def _survey(self, share: float, tol: float) -> Survey:
        return Survey.merge(self.each(block.survey, share, tol))
