"""Kernel blocks and products on an NVIDIA GPU: a matrix product, then one pass over its tile."""

from functools import cache
from typing import Any

import cupy
import cupyx.scipy.sparse
import numpy as np

from rampsvm.kernels import tiles
from rampsvm.kernels.gram import FormulaGram, Targets, padded
from rampsvm.kernels.kernel import Kernel
from rampsvm.kernels.points import DensePoints, SparsePoints
from rampsvm.runtime.arrays import Floats, Indices, Matrix, Reals
from rampsvm.runtime.threads import Workers

_TILE_VALUES = 1 << 26  # the most kernel values that one thread holds on the card
_STRIP = 32  # sources summed in the tile's own precision
_THREADS = 128

_SOURCE = f"""
template <typename T>
__device__ T kernel_value(T t, int shape, int degree) {{
    if (shape == {tiles.TANH}) return tanh(t * T(0.34657359027997264));
    if (shape != {tiles.POWER}) return exp2(min(t, T(0)));
    T power = 1;
    for (; degree; degree >>= 1, t *= t) if (degree & 1) power *= t;
    return power;
}}

// Each thread takes one target and a strip of sources. Without weights, it stores the values.
template <typename T>
__global__ void finish(T* tile, const T* source_offset, const T* target_offset, long long n_sources,
                       long long n_targets, int shape, int degree, const double* weights,
                       double* sums) {{
    long long t = blockIdx.x * (long long)blockDim.x + threadIdx.x, first = blockIdx.y * {_STRIP};
    if (t >= n_targets) return;
    T offset = target_offset[t], total = 0;
    #pragma unroll 8
    for (long long s = first; s < min(first + {_STRIP}, n_sources); ++s) {{
        T value = kernel_value(tile[s * n_targets + t] + offset + source_offset[s], shape, degree);
        if (weights) total += value * T(weights[s]); else tile[s * n_targets + t] = value;
    }}
    if (weights) sums[blockIdx.y * n_targets + t] = total;
}}
"""

_half_distances = cupy.ElementwiseKernel(
    "raw T sources, raw T targets, int64 n_targets, int64 n_columns",
    "T exponent",
    """
    T total = 0;
    for (long long k = 0; k < n_columns; ++k) {
        T gap = sources[i / n_targets * n_columns + k] - targets[i % n_targets * n_columns + k];
        total += gap * gap;
    }
    exponent = T(-0.5) * total;
    """,
)


@cache
def _finish(dtype: Any) -> Any:
    name = "finish<float>" if dtype is np.float32 else "finish<double>"
    return cupy.RawModule(code=_SOURCE, name_expressions=[name]).get_function(name)


class CudaGram(FormulaGram):
    """The points live on the card; the solver, and everything per row, stay on the host."""

    def __init__(self, kernel: Kernel, X: Matrix, rows: Indices) -> None:
        super().__init__(kernel, X, rows)
        self.row_by_row, self.cycles = False, 0.5  # what a value costs the host to fetch
        points = self.points
        if isinstance(points, DensePoints):
            features = cupy.asarray(points.X).astype(np.float64, copy=False)
            features -= cupy.asarray(points.centre)
            features *= points.space.scale
        else:
            assert isinstance(points, SparsePoints)
            features = cupyx.scipy.sparse.csr_matrix(points.as_csr())
        offset = cupy.asarray(points.offset(points.shape))
        self._resident = {
            np.float32: (features.astype(np.float32), offset.astype(np.float32)),
            np.float64: (features, offset),
        }
        cupy.cuda.get_current_stream().synchronize()

    def take(self, rows: Indices, dtype: Any) -> tuple[Any, Any]:
        """The features and offsets of these rows, on the card."""
        (features, offset), places = self._resident[dtype], cupy.asarray(rows)
        if isinstance(features, cupy.ndarray):
            return features.take(places, axis=0), offset.take(places)
        return features[places], offset.take(places)

    def targets(self, rows: Indices, dtype: Any) -> "_CudaTargets":  # type: ignore[override]
        return _CudaTargets(self, rows, dtype)


class _CudaTargets(Targets):
    """Each host thread has a stream of its own, so that binary problems overlap on the card."""

    fewest_new = 512  # a round trip costs more than many kernel values

    def __init__(self, gram: CudaGram, rows: Indices, dtype: Any) -> None:
        self.gram, self.rows, self.dtype = gram, rows, dtype
        with cupy.cuda.Stream.ptds:
            self._features, self._offset = gram.take(rows, dtype)

    def _evaluate(self, sources: Any, offset: Any, weights: Any = None) -> Any:
        """The weighted sums for each strip of sources or, without weights, the values."""
        points, targets = self.gram.points, self._features
        n_sources, n_targets = sources.shape[0], len(self.rows)
        if points.shape == tiles.DISTANCE:
            tile = cupy.empty((n_sources, n_targets), self.dtype)
            _half_distances(sources, targets, n_targets, targets.shape[1], tile)
        elif isinstance(targets, cupy.ndarray):
            tile = sources.dot(targets.T)
        else:
            tile = cupy.ascontiguousarray((targets @ sources.toarray().T).T)
        grid = -(-n_targets // _THREADS), -(-n_sources // _STRIP)
        result = tile if weights is None else cupy.empty((grid[1], n_targets))
        formula = np.int32(points.shape), np.int32(points.space.degree)
        arguments = tile, offset, self._offset, n_sources, n_targets, *formula
        _finish(self.dtype)(
            grid, (_THREADS,), (*arguments, 0 if weights is None else weights, result)
        )
        return result

    def product(self, sources: Indices, weights: Floats, workers: Workers) -> Floats:
        step = max(_TILE_VALUES // max(self._features.shape) // _STRIP, 1) * _STRIP
        with cupy.cuda.Stream.ptds:
            sums = cupy.zeros(len(self.rows))
            if len(sources):
                (features, offset), factors = (
                    self.gram.take(sources, self.dtype),
                    cupy.asarray(weights),
                )
            for first in range(0, len(sources), step):
                some = slice(first, first + step)
                sums += self._evaluate(features[some], offset[some], factors[some]).sum(axis=0)
            return sums.get()  # type: ignore[no-any-return]

    def values(self, sources: Indices, workers: Workers) -> Reals:
        with cupy.cuda.Stream.ptds:
            values = cupy.zeros((len(sources), padded(len(self.rows), self.dtype)), self.dtype)
            values[:, : len(self.rows)] = self._evaluate(*self.gram.take(sources, self.dtype))
            return values.get()  # type: ignore[no-any-return]

    def block(self, chosen: Indices, workers: Workers) -> Reals:
        rows = self.rows[chosen]
        return _CudaTargets(self.gram, rows, self.dtype).values(rows, workers)
