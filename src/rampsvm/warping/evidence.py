"""What kernel ridge regression on one block of rows says about the segments of a warp."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack

from rampsvm.kernels.gram import FormulaGram
from rampsvm.kernels.kernel import Kernel
from rampsvm.runtime.arrays import Floats, Matrix, Reals, is_sparse
from rampsvm.runtime.jit import compiled, compiled_sums
from rampsvm.runtime.threads import Workers
from rampsvm.warping.warp import Warp

_SAME_POINT = 1e-2  # a distance so short is mostly float32's rounding


class Block(NamedTuple):
    """Some rows, dense."""

    Z: Reals  # warped
    places: Floats  # each value as the number of the knot below it, plus its way to the next
    targets: Reals  # by row and direction among the classes
    weights: Floats

    @classmethod
    def of(cls, X: Matrix, warp: Warp, targets: Reals, weights: Floats) -> "Block":
        places = _places(X.toarray() if is_sparse(X) else X, warp)
        knots = places.astype(np.intp)
        Z = warp.values[knots] + (places - knots) * warp.lengths[knots]
        return cls(Z.astype(np.float32), places, targets, weights)


def _places(X: Floats, warp: Warp) -> Floats:
    return np.asarray(replace(warp, values=np.arange(len(warp.knots), dtype=np.float64))(X))


def squared_slopes(block: Block, warp: Warp, ridge: float) -> Floats:
    """The fit's squared slope along each feature, summed over the rows near each knot; and, in
    the second line, the number of those rows. The kernel is exp(-|x - z|₂)."""
    Z = block.Z - block.Z.mean(axis=0)
    lengths = np.einsum("ij,ij->i", Z, Z)
    distances = Z @ (-2 * Z.T) + lengths + lengths[:, None]
    np.sqrt(np.maximum(distances, 0, out=distances), out=distances)
    K = np.exp(-distances)
    distances[distances < _SAME_POINT] = np.inf
    pulls = K / distances
    K[np.diag_indices(len(K))] += ridge / block.weights
    beta = cho_solve(cho_factor(K.T, overwrite_a=True, check_finite=False), block.targets)
    squares = np.zeros_like(Z)
    for b in beta.T:
        squares += (pulls @ (b[:, None] * Z) - (pulls @ b)[:, None] * Z) ** 2
    return _tally(block.places, squares, len(warp.knots))


@compiled
def _tally(places: Floats, amounts: Reals, n_knots: int) -> Floats:
    totals = np.zeros((2, n_knots + 1))
    for i in range(places.shape[0]):
        for k in range(places.shape[1]):
            _share_out(totals[0], places[i, k], amounts[i, k])
            _share_out(totals[1], places[i, k], 1.0)
    return totals[:, :n_knots]


@compiled
def _share_out(totals: Floats, place: float, amount: float) -> None:
    """Between the knots on either side."""
    knot = int(place)
    totals[knot] += amount * (1 - (place - knot))
    totals[knot + 1] += amount * (place - knot)


class LikelihoodTerms(NamedTuple):
    """For a Gaussian process of variance s², the log marginal likelihood rises with a parameter
    in proportion to its `fit` / s² - `complexity`."""

    fit: Floats  # by the length of each segment
    complexity: Floats
    ridge_fit: float
    ridge_complexity: float
    variance: float  # s² is the sum of these over the blocks, by their number of rows
    n_rows: int


def likelihood_terms(block: Block, warp: Warp, ridge: float) -> LikelihoodTerms:
    """Of the kernel exp(-|x - z|₁), plus a constant. Its distance is a sum over the segments."""
    Z, rows = block.Z, np.arange(len(block.weights))
    panels = FormulaGram(Kernel("laplacian"), Z, rows).targets(rows, np.float32)
    K = panels.values(rows, Workers())[:, : len(rows)]
    covariance = K + np.float32(1)
    covariance[rows, rows] += ridge / block.weights
    factor = lapack.spotrf(covariance.T, overwrite_a=True)[0]
    upper = lapack.spotri(factor, overwrite_c=True)[0]
    inverse = np.ascontiguousarray(upper + upper.T)
    inverse[rows, rows] /= 2
    beta = inverse @ block.targets
    at_zero = _places(np.zeros((1, warp.kept[-1] + 1)), warp)[0]
    pairs = (beta @ beta.T) * K, inverse * K
    sums = _across_knots(np.ascontiguousarray(Z.T), block.places, at_zero, *pairs, len(warp.knots))
    return LikelihoodTerms(
        fit=-sums[0].cumsum(),
        complexity=-sums[1].cumsum(),
        ridge_fit=float(np.sum(beta**2 / block.weights[:, None])),
        ridge_complexity=float(inverse.diagonal() @ (1 / block.weights)),
        variance=float(np.sum(beta * block.targets)),
        n_rows=len(rows),
    )


@compiled_sums
def _across_knots(
    features: Reals, places: Floats, at_zero: Floats, first: Reals, second: Reals, n_knots: int
) -> Floats:
    """For two symmetric matrices, steps whose running sums are those over the pairs of rows that
    each segment separates.

    A feature's steps sum to 0, so those of its rows at 0, which are most of a sparse one's,
    follow from the others.
    """
    steps, one, zero = np.zeros((2, n_knots + 1)), np.float32(1), np.float32(0)
    for i in range(len(places)):
        for k in range(len(features)):
            if places[i, k] == at_zero[k]:
                continue
            own, a, b = features[k, i], zero, zero
            for j in range(len(places)):
                side = (one if features[k, j] > own else zero) - (
                    one if features[k, j] < own else zero
                )
                a += side * first[i, j]
                b += side * second[i, j]
            for line, amount in enumerate((a, b)):
                _share_out(steps[line], places[i, k], float(amount))
                _share_out(steps[line], at_zero[k], -float(amount))
    return steps[:, :n_knots]
