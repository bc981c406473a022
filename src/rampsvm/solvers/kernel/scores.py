"""Scores evaluated from the multipliers, apart from the solver's running gradient."""

from typing import Any

import numpy as np

from rampsvm.kernels.gram import Gram, Targets
from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.runtime.threads import Workers


class Evaluation:
    """Kβ for every row at the β it was last asked about, with each value's float32 error.

    Kβ is linear, so where few multipliers have changed only their terms are evaluated.
    """

    def __init__(self, gram: Gram, index: Indices, workers: Workers) -> None:
        self._gram, self._index, self._workers = gram, index, workers
        self.beta = np.zeros(len(index))
        self.sums = np.zeros(len(index))
        self.error = np.zeros(len(index))

    def move_to(self, beta: Floats, targets: Targets, dtype: Any) -> None:
        """`targets` are all the rows, in `dtype`."""
        change = beta - self.beta
        if np.count_nonzero(change) >= np.count_nonzero(beta):
            change, self.sums, self.error = beta, np.zeros(len(beta)), np.zeros(len(beta))
        moved = change.nonzero()[0]
        if len(moved):
            sources, weights = self._index[moved], change[moved]
            self.sums += targets.product(sources, weights, self._workers)
            if dtype is np.float32:
                mass = targets.mass(sources, weights, self._workers)
                rounding = self._gram.rounding(sources, weights, mass)
                self.error += rounding * self._gram.magnitude[self._index]
        self.beta = beta.copy()

    def redo_in_float64(self, beta: Floats, rows: Indices) -> bool:
        """Evaluate these rows from nothing. False if one was off by near its estimated error."""
        if not len(rows):
            return True
        support = beta.nonzero()[0]
        exact = self._gram.product(
            self._index[rows], self._index[support], beta[support], np.float64, self._workers
        )
        error = self.error[rows]
        trusted = not ((error > 0) & (np.abs(exact - self.sums[rows]) > error / 2 + 1e-12)).any()
        self.beta, self.sums[rows], self.error[rows] = beta.copy(), exact, 0.0
        return trusted
