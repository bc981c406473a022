"""Working-set decomposition: float32 finds the way, float64 has the last word."""

import math
from typing import Any

import numpy as np

from rampsvm.kernels.cache import WORTH_CACHING, CachedPanels
from rampsvm.kernels.gram import Gram, Panels, Targets
from rampsvm.kernels.simd import lane_count
from rampsvm.kernels.tiles import sum_stored
from rampsvm.runtime.arrays import Floats, Indices, Reals
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import Workers
from rampsvm.solvers.kernel.loops import choose_working_set, extremes, may_move, pair_steps
from rampsvm.solvers.kernel.newton import newton_step
from rampsvm.solvers.kernel.scores import Evaluation
from rampsvm.solvers.rows import Rows
from rampsvm.solvers.seam import Solver
from rampsvm.theory.certificate import Stop

P = dict(whole=384, new=128, free=768, reduce=0.1, shrink=0.7, reach=0.0, patience=30)
STATS = dict(outer=0, evals=0, newton=0, passes=0)
_NO_ROWS = np.empty(0, np.intp)


class KernelSolver(Solver):
    """See `loops` for the names. `memory` bounds the bytes spent on cached kernel values."""

    def __init__(
        self,
        rows: Rows,
        gram: Gram,
        clock: Clock,
        workers: Workers,
        *,
        max_iter: float = math.inf,
        memory: float = 2e8,
        shrinking: bool = True,
    ) -> None:
        super().__init__(clock, max_iter)
        self.rows, self.gram, self.workers = rows, gram, workers
        self.memory, self.shrinking = memory, shrinking
        self.definite = gram.definite
        self._dtype: Any = np.float32 if gram.single_precision else np.float64
        self._evaluation = Evaluation(gram, rows.index, workers)
        self._everyone: Targets | None = None
        self._whole_block: Reals | None = None
        self._misled = 0  # checks in a row at which float32 had drifted past the tolerance
        self._size = float(gram.magnitude[rows.index].mean()) ** 2

    def start_from(self, alpha: Floats, intercept: float, coef: Floats | None = None) -> None:
        self.rows.alpha, self.intercept = alpha.copy(), intercept
        self._choose_precision(alpha)
        self.rows.score = self._evaluate(self.rows.sign * alpha) + intercept

    def linear_model(self) -> tuple[Floats, float]:
        support = self.rows.alpha.nonzero()[0]
        X: Any = self.rows.X
        vectors, beta = X[self.rows.index[support]], (self.rows.sign * self.rows.alpha)[support]
        if (centre := self.gram.centre) is None:
            return vectors.T @ beta, self.intercept
        coef = beta @ np.asarray(vectors - centre)
        return coef, self.intercept - float(coef @ centre)

    def inner_products(self, rows: Indices, columns: Indices) -> Floats:
        return self.gram.values(self.rows.index[rows], self.rows.index[columns])

    def refresh(self, tol: float) -> None:
        rows, evaluation = self.rows, self._evaluation
        beta = rows.sign * rows.alpha
        everyone = np.arange(len(beta))
        cheap = len(beta) * np.count_nonzero(beta) * self.gram.cycles < 1e5
        if self._dtype is np.float64 or tol < 1e-5 or cheap:
            evaluation.redo_in_float64(beta, everyone)
        else:
            violation = 1.0 - rows.sign * (self._evaluate(beta) + self.intercept)
            doubtful = np.abs(violation) <= evaluation.error + tol
            if self.mu < math.inf:
                # The row nearest the kink sets `max_step`, however far from it that is.
                distance = np.where(rows.price > 0, np.abs(violation - self.mu), math.inf)
                doubtful |= distance - evaluation.error <= (distance + evaluation.error).min() + tol
            if not evaluation.redo_in_float64(beta, doubtful.nonzero()[0]):
                evaluation.redo_in_float64(beta, everyone)
        score = evaluation.sums + self.intercept
        if self._dtype is np.float32:
            drift = np.abs(score - rows.score)[(rows.alpha > 0) & (rows.alpha < rows.price)]
            self._misled = self._misled + 1 if drift.max(initial=0.0) > tol / 2 else 0
            if self._misled == 3:
                self._use_float64()
        rows.score = score

    def _minimise(self, tol: float) -> Stop | None:
        rows = self.rows
        cost = rows.cost
        self._choose_precision(cost)
        bound = rows.sign * cost
        low, high = np.minimum(bound, 0.0), np.maximum(bound, 0.0)
        start = rows.sign * rows.alpha
        pull = rows.sign - (rows.score - self.intercept)
        beta = _feasible(start, pull, low, high)
        if len(moved := (beta != start).nonzero()[0]):
            change = (beta - start)[moved]
            pull -= self._all_targets().product(rows.index[moved], change, self.workers)

        while True:
            stop, complete = self._descend(pull, beta, low, high, tol)
            if stop == "stalled" and self._dtype is np.float32:
                self._use_float64()
                stop, complete = None, False
            if not complete:
                STATS["passes"] += 1
                pull = rows.sign - self._evaluate(beta)
            top, bottom = extremes(pull, beta, low, high)
            if stop or complete or top - bottom <= 1.5 * tol:
                break
        self.intercept = (top + bottom) / 2
        rows.alpha, rows.score = np.abs(beta), rows.sign - pull + self.intercept
        return stop

    def _descend(
        self, pull: Floats, all_beta: Floats, low: Floats, high: Floats, tol: float
    ) -> tuple[Stop | None, bool]:
        """Work until the rows still in play are optimal, setting aside those that look settled.

        Overwrites `all_beta`. Also says whether `pull` was kept up to date for every row.
        """
        n, beta, index = len(all_beta), all_beta, self.rows.index
        active, working = np.arange(n), _NO_ROWS
        targets: Targets | None = None
        least_spread, idle, turn = math.inf, 0, 0
        stop: Stop | None = None
        while True:
            turn += 1
            n_new = P["new"] - turn % 7  # so that the same rows do not keep sharing a strand
            working, top, bottom = choose_working_set(
                pull, beta, low, high, working, n_new, P["free"]
            )
            spread = top - bottom
            if spread <= tol:
                break
            if self.n_iter >= self.max_iter:
                stop = "max_iter"
            elif self.clock.out_of_time(spread / 2):
                stop = "max_time"
            elif idle > P["patience"] or not spread < math.inf:
                stop = "stalled"
            if stop:
                break

            if self._may_shrink(len(active), targets):
                reach = P["reach"] * spread
                keep = may_move(pull, beta, low, high, top - reach, bottom + reach)
                keep[working] = True
                if np.count_nonzero(keep) < P["shrink"] * len(active):
                    all_beta[active] = beta
                    working = np.cumsum(keep)[working] - 1
                    active, index, pull = active[keep], index[keep], pull[keep]
                    beta, low, high = beta[keep], low[keep], high[keep]
                    targets = None
            whole = len(active) <= P["whole"]
            if whole:
                working = np.arange(len(active))
            if len(active) == n and whole:
                if self._whole_block is None:
                    self._whole_block = self.gram.block(index, self._dtype, self.workers)
                K = self._whole_block
            else:
                K = self.gram.block(index[working], self._dtype, self.workers)

            before, pulled = beta[working], pull[working]
            target = 0.9 * tol if whole else max(0.9 * tol, P["reduce"] * spread)
            after = self._solve_block(K, pulled, before, low[working], high[working], target)
            beta[working] = after
            change = after - before
            if whole:
                pull -= _combine(K, change)
            else:
                if targets is None:
                    targets = self._all_targets() if len(active) == n else self._targets(index)
                moved = change.nonzero()[0]
                pull -= targets.product(index[working[moved]], change[moved], self.workers)
                STATS["evals"] += len(moved) * len(index)
            STATS["outer"] += 1
            STATS["evals"] += K.size
            # The dual's rise, against what rounding could pass off as one.
            gain = change @ (pulled + pull[working] - (top + bottom)) / 2
            progress = spread < least_spread or gain > 1e-13 * np.abs(after).sum()
            least_spread, idle = min(least_spread, spread), 0 if progress else idle + 1
        all_beta[active] = beta
        return stop, len(active) == n

    def _solve_block(
        self, K: Reals, pull: Floats, start: Floats, low: Floats, high: Floats, target: float
    ) -> Floats:
        """Alternate pairwise steps, which find the free rows, with Newton steps on them."""
        beta, now = start.copy(), pull
        for _ in range(20):
            most = int(min(self.max_iter - self.n_iter, 1e8 / K.shape[1]))
            steps, reached = pair_steps(K, now, beta, low, high, target, most)
            self.n_iter += steps
            if reached or self.n_iter >= self.max_iter or self.clock.out_of_time():
                break
            STATS["newton"] += 1
            newton_step(K, pull - _combine(K, beta - start), beta, low, high)
            now = pull - _combine(K, beta - start)
        return beta

    def _may_shrink(self, n_active: int, targets: Targets | None) -> bool:
        if not self.shrinking or n_active <= P["whole"] or n_active * self.gram.cycles < 1000:
            return False
        # While the cache has room, each value is computed once; shrinking would discard it.
        targets = targets or self._all_targets()
        return not isinstance(targets, CachedPanels) or targets.full

    def _targets(self, index: Indices) -> Targets:
        targets = self.gram.targets(index, self._dtype)
        if isinstance(targets, Panels) and self.gram.cycles > WORTH_CACHING:
            return CachedPanels(targets, len(index), self.memory / 2)
        return targets

    def _all_targets(self) -> Targets:
        if self._everyone is None:
            self._everyone = self._targets(self.rows.index)
        return self._everyone

    def _evaluate(self, beta: Floats) -> Floats:
        self._evaluation.move_to(beta, self._all_targets().product, self._dtype)
        return self._evaluation.sums

    def _choose_precision(self, cost: Floats) -> None:
        """Leave float32 where its error in one term of a score could rival the margin."""
        if self._dtype is np.float32 and cost.max() * self._size > 1e5:
            self._use_float64()

    def _use_float64(self) -> None:
        self._dtype, self._everyone, self._whole_block = np.float64, None, None
        self._evaluation = Evaluation(self.gram, self.rows.index, self.workers)


def _combine(K: Reals, weights: Floats) -> Floats:
    sums = np.zeros(K.shape[1])
    moved = weights.nonzero()[0]
    sum_stored(K, moved, weights[moved].astype(K.dtype), sums, 0, K.shape[1] // lane_count(K.dtype))
    return sums[: len(weights)]


def _feasible(beta: Floats, pull: Floats, low: Floats, high: Floats) -> Floats:
    """Clip β to its box, then restore Σβ = 0 by shrinking the multipliers that are least wanted."""
    beta = np.minimum(np.maximum(beta, low), high)
    excess = beta.sum()
    if abs(excess) > 1e-13 * np.abs(beta).sum():
        side = math.copysign(1.0, excess)
        donors = (side * beta > 0).nonzero()[0]
        donors = donors[np.argsort(side * pull[donors], kind="stable")]
        sizes = side * beta[donors]
        left = np.cumsum(sizes) - abs(excess)
        beta[donors] = side * np.where(left > 1e-13 * abs(excess), np.minimum(left, sizes), 0.0)
    return beta
