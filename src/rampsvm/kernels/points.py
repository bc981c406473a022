"""Rows moved and scaled so that no built-in kernel has a γ left."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import scipy.sparse as sp

from rampsvm.kernels import tiles
from rampsvm.kernels.distinct import read_only
from rampsvm.kernels.kernel import Kernel
from rampsvm.kernels.simd import aligned_empty, lane_count
from rampsvm.runtime.arrays import Floats, Indices, Matrix, is_sparse
from rampsvm.runtime.cached import cached_property

_SAMPLE = 63  # rows that choose the centre and the storage
# The density at which skipping zeros starts to pay: in an inner product, and in an L1 distance.
_SPARSE_BELOW, _SPARSE_BELOW_FOR_L1 = 0.2, 0.35
_NARROW = 24  # with fewer columns than this it never does
_LARGE = 1e4  # a scaled value whose square leaves float32 no digits for a distance
_FAR = 2000.0  # beyond this squared length, |x|² + |z|² - 2<x, z> loses too much in float32


class Space:
    """The map x → scale·(x - centre), fitted to some rows of a matrix.

    A linear kernel is moved only if `centred`, which changes its values.
    """

    def __init__(self, kernel: Kernel, X: Matrix, rows: Indices, centred: bool = True) -> None:
        self.kernel = kernel
        self.n_features = n_features = X.shape[1]
        self.degree = kernel.degree if kernel.function == "poly" else 1
        to_base_two = 2 / math.log(2)
        root = math.sqrt(kernel.gamma * to_base_two)
        self.shape, self.scale, self.constant = {
            "linear": (tiles.POWER, 1.0, 0.0),
            "poly": (tiles.POWER, math.sqrt(kernel.gamma), kernel.coef0),
            "rbf": (tiles.GAUSSIAN, root, 0.0),
            "laplacian": (tiles.LAPLACIAN, kernel.gamma / math.log(2), 0.0),
            "blend": (tiles.BLEND, kernel.gamma / math.log(2), 0.0),
            "sigmoid": (tiles.TANH, root, kernel.coef0 * to_base_two),
        }[str(kernel.function)]
        thin = _SPARSE_BELOW_FOR_L1 if self.shape in tiles.WITH_L1 else _SPARSE_BELOW
        self.centre: Floats | None = None
        self.columns: Indices | None = None  # those in use, where there are very many
        self.shift: Matrix | None = None  # the centre of rows that stay sparse, as one such row

        if is_sparse(X):
            entries = (X.indptr[rows + 1] - X.indptr[rows]).sum() / max(len(rows), 1)
            self.sparse = n_features >= _NARROW and entries < thin * n_features
            # Only the dense loops can subtract, which large features need.
            if n_features <= 256 and np.abs(X.data).max(initial=0.0) * self.scale > _LARGE:
                self.sparse = False
            if self.sparse:
                if n_features > max(X.nnz, 1 << 16):
                    self.columns = np.unique(X.indices)
                elif kernel.is_stationary:
                    self.shift = _sparse_median(X[rows[:: len(rows) // _SAMPLE + 1]])
                return
        sample = X[rows[:: len(rows) // (_SAMPLE if n_features < 256 else _SAMPLE // 4) + 1]]
        sample = sample.toarray() if is_sparse(sample) else sample
        self.centre = np.zeros(n_features)
        if len(sample) and (kernel.is_stationary or (kernel.function == "linear" and centred)):
            # The median resists outliers, and leaves one-hot columns sparse however scaled.
            self.centre += np.sort(sample, axis=0)[len(sample) // 2]
        if kernel.is_stationary and len(sample):
            # A stand-in such as 99999999 as the centre would round the real values away.
            size = np.abs(self.centre)
            self.centre[(size * self.scale > _LARGE) & (np.abs(sample).min(axis=0) < size / 2)] = 0
        self.sparse = n_features >= _NARROW and bool(
            np.count_nonzero(sample != self.centre) < thin * sample.size
            and np.abs(sample - self.centre).max() * self.scale < 1e3
        )

    def embed(self, X: Matrix) -> "Points":
        if is_sparse(X) and self.centre is not None:
            X = X.toarray()
        return SparsePoints(self, X) if self.sparse else DensePoints(self, X)


def _sparse_median(sample: Matrix) -> Matrix | None:
    """In the columns where most rows hold it, which leaves fewer entries; or None."""
    columns, counts = np.unique(sample.indices, return_counts=True)
    columns = columns[2 * counts > sample.shape[0]]
    values = np.sort(sample[:, columns].toarray(), axis=0)
    medians = values[len(values) // 2 :][:1].ravel().astype(np.float64)
    if not (shared := 2 * (values == medians).sum(axis=0) > len(values)).any():
        return None
    return sp.csr_array((medians[shared], columns[shared], [0, shared.sum()]), (1, sample.shape[1]))


def _cycles(shape: int, n_terms: float, overhead: float) -> float:
    """A rough cost of one float32 kernel value, from that of an inner product."""
    per_term, more = {tiles.LAPLACIAN: (2, 5), tiles.BLEND: (2.5, 30)}.get(shape, (1, 0))
    return (per_term * n_terms + overhead + more) / 32


class Points(ABC):
    """The rows of a matrix in a `Space`."""

    cycles: float  # a rough cost of one float32 kernel value
    n_terms: float  # in an inner product

    def __init__(self, space: Space, squared_length: Floats) -> None:
        self.space = space
        self.squared_length = squared_length
        self.longest = float(squared_length.max(initial=0.0))
        if not self.longest < 10 ** (140 / max(space.degree, 1)):
            raise ValueError(
                "The kernel overflows on these features; scale them, for example with "
                "StandardScaler, or lower gamma or degree."
            )

    @cached_property
    def magnitude(self) -> Floats:
        """A kernel value's rounding error is about ε·magnitude[i]·magnitude[j]."""
        return self._magnitude()

    def _magnitude(self) -> Floats:
        space = self.space
        if space.shape == tiles.POWER:
            size = (self.squared_length + abs(space.constant)) ** space.degree
            return np.asarray(np.sqrt(max(space.degree, 1) * size))
        if self.shape in (tiles.DISTANCE, *tiles.WITH_L1):
            return np.asarray(np.sqrt(1 + 4 * np.sqrt(self.squared_length)))
        return np.sqrt(1 + abs(space.constant) + 2 * self.squared_length)

    @cached_property
    def diagonal(self) -> Floats:
        """Each row's kernel value with itself."""
        product = self.squared_length + self.space.constant
        if self.space.shape == tiles.POWER:
            return product**self.space.degree
        if self.space.shape == tiles.TANH:
            return np.tanh(product * (math.log(2) / 2))
        return np.ones(len(product))

    @property
    def fits_float32(self) -> bool:
        return self.longest < 1e7 and bool(1e-6 < self.magnitude.max(initial=0.0) < 3e3)

    def _offset(self, shape: int) -> Floats:
        """What each row adds to its inner products."""
        if shape == tiles.GAUSSIAN:
            return -0.5 * self.squared_length
        return np.full(len(self.squared_length), self.space.constant / 2)

    @property
    def shape(self) -> int:
        """The formula to use between these points and any others."""
        return self.space.shape

    @abstractmethod
    def as_targets(self, rows: Indices, dtype: Any, shape: int) -> Any: ...

    @abstractmethod
    def as_sources(self, rows: Indices, dtype: Any, shape: int) -> Any: ...

    @abstractmethod
    def evaluate(self, targets: Any, sources: Any, shape: int, *rest: Any) -> None:
        """Call the loop in `tiles` that suits the storage."""


class DensePoints(Points):
    def __init__(self, space: Space, X: Matrix) -> None:
        assert space.centre is not None
        self.X = read_only(X)
        self.centre = space.centre
        self.n_terms = X.shape[1]
        self.cycles = _cycles(space.shape, X.shape[1], 10)
        self._offsets: dict[int, Floats] = {}
        super().__init__(space, tiles.squared_lengths(self.X, space.centre, space.scale))

    @property
    def shape(self) -> int:
        # Only two far rows can be near each other, and so lose their distance in the expansion.
        far = self.space.shape == tiles.GAUSSIAN and self.longest > _FAR
        return tiles.DISTANCE if far else self.space.shape

    def _pack(self, rows: Indices, shape: int, panels: Any) -> Any:
        if shape not in self._offsets:
            self._offsets[shape] = self._offset(shape)
        tiles.pack(self.X, rows, self.centre, self.space.scale, self._offsets[shape], panels)
        return panels

    def as_targets(self, rows: Indices, dtype: Any, shape: int) -> Any:
        width = lane_count(dtype)
        panels = aligned_empty((-(-len(rows) // width), self.X.shape[1] + 1, width), dtype)
        return self._pack(rows, shape, panels)

    def as_sources(self, rows: Indices, dtype: Any, shape: int) -> Any:
        return self._pack(rows, shape, np.empty((len(rows), self.X.shape[1] + 1, 1), dtype))[..., 0]

    def evaluate(self, targets: Any, sources: Any, shape: int, *rest: Any) -> None:
        tiles.evaluate_dense(targets, sources, shape, self.space.degree, *rest)


class SparsePoints(Points):
    def __init__(self, space: Space, X: Matrix) -> None:
        if space.centre is None:
            X = X if is_sparse(X) else sp.csr_array(X)
            if space.shift is not None:
                X = X - sp.csr_array(np.ones((X.shape[0], 1))) @ space.shift
            indptr, indices, data = X.indptr.astype(np.uint64), X.indices, X.data
        else:
            X = read_only(X)
            indptr = tiles.count_off_centre(X, space.centre)
            indices, data = np.empty(indptr[-1] + 1, np.uint32), np.empty(indptr[-1] + 1)
            tiles.gather_off_centre(X, space.centre, indices, data)
            indices, data = indices[:-1], data[:-1]
        data = np.multiply(data, space.scale, dtype=np.float64)
        self._starts, self._data = indptr.astype(np.intp), data
        with np.errstate(over="ignore"):
            super().__init__(space, self._by_row(np.add, data * data))

        self.n_columns = space.n_features
        if space.columns is not None:
            # A column that the space never saw counts in the length, but matches nothing.
            self.n_columns = len(space.columns) + 1
            places = np.searchsorted(space.columns, indices)
            known = np.append(space.columns, -1)[places] == indices
            indices = np.where(known, places, len(space.columns))
        self.n_terms = len(data) / max(X.shape[0], 1)
        self.cycles = _cycles(space.shape, self.n_terms * (3 if self.n_columns < 1000 else 6), 20)
        self._structure = indptr, indices.astype(np.uint32)
        self._values = {np.float64: (data, self._offset(space.shape))}

    def _by_row(self, operation: np.ufunc, by_entry: Floats) -> Floats:
        """0 for a row without entries."""
        results = operation.reduceat(np.append(by_entry, 0.0), self._starts[:-1])
        return np.where(np.diff(self._starts) > 0, results, 0.0)

    def _offset(self, shape: int) -> Floats:
        if shape not in tiles.WITH_L1:
            return super()._offset(shape)
        return self._by_row(np.add, np.abs(self._data))

    def _magnitude(self) -> Floats:
        if self.shape not in tiles.WITH_L1:
            return super()._magnitude()
        squares = 1 + 4 * self._offset(self.shape)
        if self.shape == tiles.BLEND:
            # A row may differ from another by its least entry alone, which |x|² has rounded.
            least = 1 / (self._by_row(np.maximum, 1 / (np.abs(self._data) + 1e-30)) + 1e-30)
            squares += self.squared_length / np.maximum(least, np.sqrt(self.squared_length) / 4096)
        return np.sqrt(squares)

    def as_targets(self, rows: Indices, dtype: Any, shape: int) -> Any:
        if dtype not in self._values:
            data, offset = self._values[np.float64]
            self._values[dtype] = data.astype(dtype), offset.astype(dtype)
        return (rows, *self._structure, *self._values[dtype])

    as_sources = as_targets

    def evaluate(self, targets: Any, sources: Any, shape: int, *rest: Any) -> None:
        tiles.evaluate_sparse(targets, sources, self.n_columns, shape, self.space.degree, *rest)
