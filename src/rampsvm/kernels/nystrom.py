"""Nyström's low-rank approximation: features whose inner products stand in for the kernel."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from rampsvm.kernels.gram import FormulaGram, Panels
from rampsvm.kernels.kernel import Kernel
from rampsvm.kernels.points import Space
from rampsvm.runtime.arrays import Floats, Indices, Matrix, Reals
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import Workers

_REDUNDANT = 1e-8  # a landmark that adds less than this share of the largest k(x, x) is left out
_VALUES_AT_A_TIME = 1 << 19
_MOST_IN_FLOAT64 = 1 << 24  # features


@dataclass(frozen=True)
class Landmarks:
    """The map φ(x) = k(x, points) @ whitening, which projects onto the span of the points."""

    kernel: Kernel
    points: Matrix
    chosen: Indices  # their places among the candidates
    whitening: Floats

    @classmethod
    def among(cls, kernel: Kernel, candidates: Matrix) -> "Landmarks":
        """A pivoted Cholesky factor both whitens the candidates and drops the redundant ones."""
        everyone = np.arange(candidates.shape[0])
        gram = FormulaGram(kernel, candidates, everyone).values(everyone, everyone)
        factor, pivots, rank, _ = lapack.dpstrf(gram, tol=_REDUNDANT * abs(gram.diagonal()).max())
        if rank == 0:
            return cls(kernel, candidates[:1], everyone[:1], np.zeros((1, 1)))
        chosen = pivots[:rank].astype(np.intp) - 1
        inverse, _ = lapack.dtrtri(factor[:rank, :rank])
        return cls(kernel, candidates[chosen], chosen, np.triu(inverse))

    def features(
        self, X: Matrix, index: Indices, n_rows: int, clock: Clock, workers: Workers
    ) -> Reals:
        """φ of these rows, among `n_rows` in all; 0 for those that the clock left no time for."""
        count = len(self.chosen)
        # Many features are kept in float32, which moves a score by about 1e-7·|w|.
        dtype = np.float64 if n_rows * count <= _MOST_IN_FLOAT64 else np.float32
        features = np.zeros((len(index), count), dtype)
        space = Space(self.kernel, self.points, np.arange(count))
        points = space.embed(self.points)
        sources = points.as_sources(np.arange(count), np.float64, points.shape)
        size = _VALUES_AT_A_TIME // count + 1

        def work(first: int) -> None:
            if clock.out_of_time():
                return
            rows = index[first : first + size]
            panels = Panels(space.embed(X[rows]), np.arange(len(rows)), np.float64, points.shape)
            values = panels.values_with(sources, count, Workers())[:, : len(rows)]
            features[first : first + size] = values.T @ self.whitening

        workers.map(work, range(0, len(index), size))
        return features
