"""A kernel problem, approximated by the linear engine on Nyström features."""

from dataclasses import replace

import numpy as np

from rampsvm.kernels.kernel import Kernel
from rampsvm.kernels.nystrom import Landmarks
from rampsvm.runtime.arrays import Floats, Indices, Matrix
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import Workers
from rampsvm.solvers.linear.choice import attach_block, find_centre
from rampsvm.solvers.linear.coordinate import CoordinateSolver
from rampsvm.solvers.rows import Rows
from rampsvm.theory.certificate import Certificate


class LowRankSolver(CoordinateSolver):
    """The landmarks are the first `n_components` rows with a price, which is a fair sample."""

    def __init__(
        self,
        rows: Rows,
        kernel: Kernel,
        n_components: int,
        clock: Clock,
        workers: Workers,
        max_iter: float,
    ) -> None:
        X: Matrix = rows.X
        candidates = np.flatnonzero(rows.price)[:n_components]
        landmarks = Landmarks.among(kernel, X[rows.index[candidates]])
        self._landmark_rows, self._whitening = candidates[landmarks.chosen], landmarks.whitening
        everyone = np.arange(len(rows.sign))
        features = np.zeros(
            (len(everyone), len(landmarks.chosen)), landmarks.precision(len(everyone))
        )
        landmarks.fill(features, X, rows.index, clock, workers)
        centre = find_centre(features, everyone)
        super().__init__(
            centre, attach_block(rows, features, everyone, centre, workers), clock, max_iter
        )
        self.rows, self._features = rows, features
        self.unbounded = kernel.function == "poly"

    def expansion(self) -> tuple[Indices, Floats]:
        order = self._landmark_rows.argsort()
        rows = self._landmark_rows[order]
        return rows, (self._whitening @ self.coef)[order] * self.rows.sign[rows]

    def start_from(self, alpha: Floats, intercept: float, coef: Floats | None = None) -> None:
        """Another fit's weights are on other landmarks, so only true multipliers are of use."""
        if coef is None and alpha.min() >= 0:
            super().start_from(alpha, intercept)

    def inner_products(self, rows: Indices, columns: Indices) -> Floats:
        left, right = self._features[rows] - self._centre, self._features[columns] - self._centre
        return np.asarray(left @ right.T)

    def certify(self, tol: float) -> Certificate:
        return replace(super().certify(tol), approximate=True)
