"""The linear engine's outer loop: samples of growing size, and bands around the margin."""

import math
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from rampsvm.runtime.arrays import Floats, Indices, is_sparse
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import Workers
from rampsvm.solvers.conditions import DUAL, Conditions
from rampsvm.solvers.linear import newton, passes
from rampsvm.solvers.linear.blockwise import BlockwiseBand
from rampsvm.solvers.linear.passes import DISTANCES, RowSummary, Workspace
from rampsvm.solvers.linear.setup import attach_workspace, find_centre
from rampsvm.solvers.linear.storage import row_bytes, take_rows
from rampsvm.solvers.problem import DualProblem, Solution
from rampsvm.solvers.rows import Rows
from rampsvm.solvers.solver import GAP_SHARE, Solver, Traits
from rampsvm.theory.certificate import Stop

MOST_FACTORED_COLUMNS = 1500  # for more, see `wide`
_MOST_BANDS = 40
_MOST_IN_ONE_STEP = 4e9  # products; longer steps are led from Python, and use the threads
_NUMBERS_PER_CALL = 2e8  # read or multiplied between two looks at the clock
_SAMPLE_RATIO = 6
_FIRST_PENALTY = 50  # at most, over the rows' variance: a higher one makes the first stage slow
_ROUGH = 0.01  # a stalled warm solve that is not within this is begun again
_NARROWEST = 1e-3  # of a band's radii


class _RowCount(NamedTuple):
    """So many rows, for a problem of `d` columns in which `crossing` rows will cross the margin."""

    per_crossing: float
    per_column: float
    more: float

    def of(self, d: int, crossing: float = 0.0) -> float:
        return self.per_crossing * crossing + self.per_column * d + self.more


# A sample settles w only with many rows a column, and with some of the rarer sign.
_IN_SAMPLE, _OF_RARER_SIGN = _RowCount(0, 80, 100), _RowCount(0, 2, 20)
_SMOOTHED, _ACTIVE, _IN_BAND = _RowCount(1, 1, 0), _RowCount(3, 4, 100), _RowCount(8, 10, 1000)


class _Totals(NamedTuple):
    """Over the rows that have a cost."""

    n_rows: float
    n_positive: float
    cost: float
    alpha: float


class _BandPlan(NamedTuple):
    """How to set out: see `passes.form_band` and `newton.new_progress`."""

    start: float
    penalty: float
    active_radius: float = math.inf
    band_radius: float = math.inf

    def wider_than(self, other: "_BandPlan") -> "_BandPlan":
        return self._replace(
            penalty=min(self.penalty, other.penalty),
            active_radius=max(self.active_radius, other.active_radius),
            band_radius=max(self.band_radius, 2 * other.band_radius),
        )


class NewtonSolver(Solver):
    """Holds w apart from the multipliers, and solves through tasks alone."""

    traits = Traits(linear=True, primal=True, bounded=False)
    _totals: _Totals

    def __init__(
        self, problem: DualProblem, clock: Clock, workers: Workers, max_iter: float
    ) -> None:
        self._rows = Rows(problem)
        X, index = self._features(problem, clock, workers)
        # Moving the origin changes the problem unless Σβ is 0.
        centre = np.zeros(X.shape[1]) if problem.total else find_centre(X, index)
        variance = attach_workspace(self._rows, X, index, centre, workers)
        self._set_up(centre, variance, clock, max_iter, problem)

    def _features(
        self, problem: DualProblem, clock: Clock, workers: Workers
    ) -> tuple[Any, Indices]:
        return problem.X, problem.index

    def _set_up(
        self,
        centre: Floats,
        variance: float,
        clock: Clock,
        max_iter: float,
        problem: DualProblem | None = None,
    ) -> None:
        """`variance` is the rows' about `centre`. Without a `problem`, it is a plain one."""
        Solver.__init__(self, clock, max_iter, problem.total if problem else 0.0)
        self._is_plain = problem is None or problem.is_plain
        self.coef = np.zeros(len(centre))
        self.work = 0.0  # rows visited
        self._centre, self._variance = centre, variance or 1.0
        self._width = len(centre) + 1 if len(centre) <= MOST_FACTORED_COLUMNS else 0
        self._weights = np.zeros(len(centre) + 1)  # w, and the score of the centre
        self._dual_sums = np.zeros(len(centre) + 2)  # Σ β(x - centre), Σ β - Δ, Σ α
        self._dual_sums[-2] = -self._total
        self._drifted = False  # whether `_dual_sums` was kept up by differences
        self._saved_sums: dict[str, tuple[Floats, Floats]] = {}

    def start_from(self, alpha: Floats, intercept: float, coef: Floats | None = None) -> None:
        self._rows.alpha = np.array(alpha, dtype=np.float64)
        self._sum_up()
        if coef is None:
            coef = self._dual_sums[:-2] + self._dual_sums[-2] * self._centre
        self._weights = np.append(coef, intercept + coef @ self._centre)
        self._publish()
        self._score()

    def expect_higher_costs(self, ratio: float) -> None:
        """A solve forms its band from the scores, so the multipliers hardly matter."""

    def inner_products(self, rows: Indices, columns: Indices) -> Floats:
        space = self._rows.attached(Workspace)
        left, right = (take_rows(space.X, space.index[k], len(self.coef)) for k in (rows, columns))
        if is_sparse(left):
            return np.asarray((left.astype(np.float64) @ right.T).toarray())
        return np.asarray((left - self._centre) @ (right - self._centre).T)

    def solution(self, conditions: Conditions = DUAL) -> Solution:
        return self.warm_start(conditions)

    def warm_start(self, conditions: Conditions = DUAL) -> Solution:
        return replace(super().warm_start(conditions), coef=self.coef)

    def refresh(self, tol: float, conditions: Conditions = DUAL) -> float:
        """Every solve ends by scoring all rows from w, so only Σ βx can have drifted."""
        if self._drifted:
            self._sum_up()
        return 0.0

    def weight_terms(self) -> tuple[float, float]:
        error = self.coef - self._dual_sums[:-2]
        return float(self.coef @ self.coef), math.sqrt(error @ error)

    def become_constant(self, intercept: float) -> None:
        super().become_constant(intercept)
        self._weights[:-1], self._weights[-1], self._dual_sums[:] = 0.0, intercept, 0.0
        self._dual_sums[-2] = -self._total
        self._publish()

    def save(self, name: str) -> None:
        super().save(name)
        self._saved_sums[name] = self._weights.copy(), self._dual_sums.copy()

    def restore(self, name: str) -> None:
        super().restore(name)
        self._weights, self._dual_sums = (sums.copy() for sums in self._saved_sums[name])
        self._drifted = True
        self._publish()

    def _publish(self) -> None:
        """Set `coef` and `intercept` about the caller's origin."""
        self.coef = self._weights[:-1].copy()
        self.intercept = float(self._weights[-1] - self.coef @ self._centre)

    def _minimise(self, tol: float, intermediate: bool) -> Stop | None:
        self._totals = _Totals(*self.summed(passes.count_costs))
        stop = self._search(tol, warm=self._totals.alpha > 0)
        self._publish()
        return stop

    def _search(self, tol: float, warm: bool) -> Stop | None:
        if warm:
            stop = self._solve_sample(1.0, tol, None)
            # An old solution can mislead, as when the classes have just become separable.
            if stop != "stalled" or self._is_solved(self._summarise(1.0, _ROUGH), _ROUGH, True):
                return stop
        self.become_constant(0.0)
        d, n_rows, shares = len(self.coef), self._totals.n_rows, self._sample_shares()
        penalty = min(self._totals.cost / n_rows / shares[0] / 2, _FIRST_PENALTY / self._variance)
        plan = _BandPlan(-1.0, penalty)
        for share, next_share in pairwise(shares):
            # A sample is worth solving only as far as it agrees with the whole.
            stop = self._solve_sample(share, 2 * math.sqrt(d / (n_rows * share)), plan)
            cut_short = stop in ("max_time", "max_iter")
            factor = share if cut_short else 1 / _SAMPLE_RATIO
            self.apply(passes.scale_multipliers, factor)
            self._dual_sums *= factor
            self._score(1.0 if cut_short else next_share)
            if cut_short:
                return stop
            summary = self._summarise(next_share, tol)
            crossing = math.sqrt(_SAMPLE_RATIO * d * summary.n_inside)
            plan = self._plan(next_share, summary, crossing, 1.0, afresh=True)
        return self._solve_sample(1.0, tol, plan)

    def _sample_shares(self) -> list[float]:
        """Of the rows, rising to 1."""
        n_rows, n_positive = self._totals[:2]
        d, shares, share = len(self.coef), [1.0], 1.0
        while self._is_plain and n_rows * (share := share / _SAMPLE_RATIO) > _IN_SAMPLE.of(d):
            if min(n_positive, n_rows - n_positive) * share > _OF_RARER_SIGN.of(d):
                shares.insert(0, share)
        return shares

    def _solve_sample(self, share: float, tol: float, plan: _BandPlan | None) -> Stop | None:
        """Solve on a band, score every row, and try again if a row outside the band objects."""
        d, safety, at_finest, stop, strayed = len(self.coef), 1.0, False, None, None
        for attempt in range(_MOST_BANDS):
            if plan is None:
                summary = self._summarise(share, tol)
                if share == 1 and self._is_solved(summary, tol, at_finest):
                    return self._centre_intercept(summary, tol)
                if stop is not None:
                    return stop
                crossing = math.sqrt(d * summary.n_violators) + summary.n_switching
                plan = self._plan(share, summary, crossing, safety, summary.n_violators > d)
                plan = plan if strayed is None else plan.wider_than(strayed)
            progress = newton.new_progress(
                penalty=plan.penalty,
                active_radius=plan.active_radius,
                band_radius=plan.band_radius,
                safety=safety,
                tol=tol,
                exact=share == 1,
            )
            band = share, plan.start, plan.penalty, plan.band_radius, self._width
            self._dual_sums += self.summed(passes.form_band, *band)
            self._drifted = True
            end, stop = self._solve_band(progress)
            if share < 1 and end != newton.STRAYED:
                return stop
            self._score(share, track=True)
            if attempt > 0:
                self._sum_up(share)
            strayed = plan if end == newton.STRAYED else None
            at_finest = end == newton.SOLVED and 0 < progress.residual < newton.FINEST
            plan, safety = None, newton.MORE_SAFETY * safety
        return "stalled"

    def _is_solved(self, summary: RowSummary, tol: float, waive_gap: bool) -> bool:
        if summary.residual > tol:
            return False
        coef = self._weights[:-1]
        error, size = coef - self._dual_sums[:-2], coef @ coef / 2 + summary.loss
        return bool(
            error @ error <= tol**2 * size
            and abs(self._dual_sums[-2]) <= min(tol, 1e-8) * self._dual_sums[-1]
            and (summary.slackness <= GAP_SHARE * tol * size or waive_gap)
        )

    def _plan(
        self, share: float, summary: RowSummary, crossing: float, safety: float, afresh: bool
    ) -> _BandPlan:
        """Size the band, and the smoothing, for about this many rows `crossing` the margin."""
        near = self.summed(passes.count_near, share)
        d, n_rows = len(self.coef), share * self._totals.n_rows
        in_band = safety * _IN_BAND.of(d, crossing)
        counts = (
            _SMOOTHED.of(d, crossing),
            safety * _ACTIVE.of(d, crossing),
            in_band if in_band < n_rows / 2 else math.inf,
        )
        smoothed, active, band = (
            max(DISTANCES[place], _NARROWEST) if place < len(near) else math.inf
            for place in near.searchsorted(counts)
        )
        # Rows piled on the margin, as where w = 0, say nothing of how far the scores will move.
        smoothed = min(max(smoothed, crossing / n_rows), 1.0)
        active = max(active, 2 * smoothed)
        typical = summary.alpha_sum / summary.n_support if summary.n_support else 1 / self._variance
        start = typical / 2 if afresh and self._is_plain else -1.0
        return _BandPlan(start, typical / smoothed, active, max(band, 2 * active))

    def _solve_band(self, progress: Any) -> tuple[int, Stop | None]:
        band: Any = self._rows.attached(Workspace).band
        if not self._width or len(band.members) * (row_bytes(band.X) / 8) ** 2 > _MOST_IN_ONE_STEP:
            band = BlockwiseBand(self, self._centre, has_gram=self._width > 0)
        outcome = self._run_newton(band, progress)
        self.apply(passes.release_band)
        return outcome

    def _run_newton(self, band: Any, progress: Any) -> tuple[int, Stop | None]:
        compiled = not isinstance(band, BlockwiseBand)
        run = newton.minimise if compiled else newton.minimise.py_func  # type: ignore[attr-defined]
        before, end = self.n_iter, newton.PAUSED
        stop: Stop | None = None
        while end == newton.PAUSED and stop is None:
            budget = 1.0
            if compiled:  # a step reads the active rows, and factors the Gram matrix
                numbers = (progress.n_active or len(band.members)) * (self._width + 30)
                budget = _NUMBERS_PER_CALL / (numbers + self._width**3 / 30)
            budget = math.ceil(min(budget, self.max_iter - self.n_iter))
            end = run(band, self._weights, self._dual_sums, progress, budget)
            self.n_iter = before + int(progress.steps)
            stop = self._limit_reached(float(progress.residual))
        self.work += progress.work
        return end, "stalled" if end == newton.STALLED else stop

    def _centre_intercept(self, summary: RowSummary, tol: float) -> Stop | None:
        """With no free row the intercept may lie anywhere in an interval: take its midpoint."""
        if summary.n_free != abs(summary.free_signs) or summary.n_free > 3 or not self._is_plain:
            return None
        if summary.n_free > 1 and tol > 1e-9:  # rows of one class may be sharing one row's cost
            stop = self._search(1e-9, warm=True)
            return None if self._summarise(1.0, tol).residual <= tol else stop
        noise = 1e-10 * summary.alpha_sum / max(summary.n_support, 1)
        if not self.summed(passes.count_free, noise):
            shifts = np.array(self.gather(passes.round_multipliers, noise))
            self._weights[-1] += (shifts[:, 0].max() + shifts[:, 1].min()) / 2
            self._score()
            self._drifted = True
        return None

    def _score(self, share: float = 1.0, track: bool = False) -> None:
        self.apply(passes.score, self._weights, share, track)

    def _sum_up(self, share: float = 1.0) -> None:
        self._dual_sums, self._drifted = self.summed(passes.dual_sums, share), False
        self._dual_sums[-2] -= self._total

    def _summarise(self, share: float, tol: float) -> RowSummary:
        return self.merged(RowSummary.merge, passes.summarise, share, tol)
