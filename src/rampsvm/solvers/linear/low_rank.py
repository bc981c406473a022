"""A kernel problem, approximated by the linear engine on Nyström features."""

from dataclasses import replace

import numpy as np

from rampsvm.kernels.kernel import Kernel
from rampsvm.kernels.nystrom import Landmarks
from rampsvm.runtime.arrays import Floats, Indices, Reals
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import Workers
from rampsvm.solvers.conditions import DUAL, Conditions
from rampsvm.solvers.linear.coordinate import CoordinateSolver
from rampsvm.solvers.problem import DualProblem, Solution
from rampsvm.solvers.solver import Traits


class LowRankSolver(CoordinateSolver):
    """The landmarks are the first `n_components` rows with a cost, which is a fair sample."""

    def __init__(
        self,
        problem: DualProblem,
        kernel: Kernel,
        n_components: int,
        clock: Clock,
        workers: Workers,
        max_iter: float,
    ) -> None:
        candidates = np.flatnonzero(problem.cost)[:n_components]
        self._landmarks = Landmarks.among(kernel, problem.X[problem.index[candidates]])
        self._landmark_rows = candidates[self._landmarks.chosen]
        self.traits = Traits(linear=False, primal=True, bounded=kernel.is_bounded, approximate=True)
        super().__init__(problem, clock, workers, max_iter)

    def _features(
        self, problem: DualProblem, clock: Clock, workers: Workers
    ) -> tuple[Reals, Indices]:
        n_rows = len(problem.index)
        features = self._landmarks.features(problem.X, problem.index, n_rows, clock, workers)
        return features, np.arange(n_rows)

    def solution(self, conditions: Conditions = DUAL) -> Solution:
        order = self._landmark_rows.argsort()
        support = self._landmark_rows[order]
        weights = (self._landmarks.whitening @ self.coef)[order] * self._rows.sign[support]
        return Solution(support=support, multipliers=weights, intercept=self.intercept)

    def warm_start(self, conditions: Conditions = DUAL) -> Solution:
        return replace(super().warm_start(conditions), coef=None)  # w is on these landmarks only

    def start_from(self, alpha: Floats, intercept: float, coef: Floats | None = None) -> None:
        """Another fit's weights are on other landmarks, so only true multipliers are of use."""
        if coef is None and alpha.min() >= 0:
            super().start_from(alpha, intercept)
