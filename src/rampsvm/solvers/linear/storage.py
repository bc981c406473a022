"""A few operations on one row, for dense and CSR matrices alike, and the passes built on them.

A row is read as (x - centre, 1), so that the intercept is one more weight and an offset costs no
digits. Sparse storage holds its rows already centred. Sums are float64 whatever the matrix holds.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
import scipy.sparse as sp
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload, register_jitable

from rampsvm.kernels.distinct import read_only
from rampsvm.runtime.arrays import Floats, Indices, Matrix, Reals, is_sparse
from rampsvm.runtime.jit import compiled_sums
from rampsvm.solvers.linear.lapack import add_products

Storage: TypeAlias = Any  # a dense array, or the (data, indices, indptr) of a CSR matrix

_TILE_ROWS = 128
AHEAD = 20  # rows are visited in hash order, so each is requested this many rows early

SUMS: Any = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}

Function = TypeVar("Function", bound=Callable[..., Any])


def inlined(function: Function) -> Function:
    """Compile a helper only into its callers, which takes less time than an entry from Python."""
    return register_jitable(**SUMS)(function)


def as_storage(X: Matrix) -> Storage:
    """Read-only views, so that writable and read-only input share their compiled code."""
    if is_sparse(X):
        unsigned = X.indices.view(f"u{X.indices.itemsize}")  # spares the test for negative indices
        return read_only(X.data), read_only(unsigned), read_only(X.indptr)
    return read_only(X)


def row_bytes(X: Storage) -> float:
    """The mean size of a row."""
    if isinstance(X, tuple):
        return float((X[0].nbytes + X[1].nbytes) / max(len(X[2]) - 1, 1))
    return float(X.shape[1] * X.itemsize)


def take_rows(X: Storage, index: Indices, n_columns: int) -> Matrix:
    if not isinstance(X, tuple):
        return X[index]
    data, columns, starts = X
    parts = data, columns.view(f"i{columns.itemsize}"), starts
    return sp.csr_array(parts, shape=(len(starts) - 1, n_columns))[index]


def stack_rows(matrices: Sequence[Matrix], centre: Floats) -> Matrix:
    """Each block chose its own storage, and sparse rows are held centred."""
    if len(matrices) == 1:
        return matrices[0]
    if not any(is_sparse(matrix) for matrix in matrices):
        return np.vstack(matrices)
    centred = [m if is_sparse(m) else sp.csr_array(m - centre) for m in matrices]
    return sp.vstack(centred, format="csr")


def _emit_prefetch(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = builder.inttoptr(arguments[0], cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] + [cgutils.int32_t] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, *map(cgutils.int32_t, (0, 3, 1))])

    return types.void(types.intp), emit


_prefetch: Any = intrinsic(_emit_prefetch)


def _by_storage(dense: Any, sparse: Any) -> Any:
    """One name for two loops; the type of the table picks between them at compile time."""

    def operation(X: Storage, *arguments: Any) -> Any:
        return (sparse if isinstance(X, tuple) else dense)(X, *arguments)

    # Reordering lets dense sums vectorise; on sparse rows it would only buy slow gathers.
    if_dense = SUMS | {"forceinline": True}
    if_sparse = if_dense | {"fastmath": {"contract"}, "_nrt": False}  # no reference counting
    overload(operation, if_dense, strict=False)(
        lambda X, *_: dense if isinstance(X, types.Array) else None
    )
    overload(operation, if_sparse, strict=False)(
        lambda X, *_: None if isinstance(X, types.Array) else sparse
    )
    return operation


def _dense_request(X: Storage, row: int) -> None:
    start = np.intp(X.ctypes.data) + row * X.strides[0]
    for offset in range(0, min(X.strides[0], 1024) + 56, 64):
        _prefetch(start + offset)


def _sparse_request(X: Storage, row: int) -> None:
    data, columns, starts = X
    for line in range(2):
        _prefetch(np.intp(data.ctypes.data) + starts[row] * data.itemsize + 64 * line)
    _prefetch(np.intp(columns.ctypes.data) + starts[row] * columns.itemsize)


def _dense_dot(X: Storage, row: int, centre: Floats, weights: Floats) -> float:
    total = 0.0
    for j in range(X.shape[1]):
        total += (X[np.uintp(row), j] - centre[j]) * weights[j]
    return float(total + weights[len(centre)])


def _sparse_dot(X: Storage, row: int, centre: Floats, weights: Floats) -> float:
    data, columns, starts = X
    k, stop, one = np.uintp(starts[row]), np.uintp(starts[row + 1]), np.uintp(1)
    even, odd = weights[len(centre)], 0.0
    while k + one < stop:
        even += data[k] * weights[columns[k]]
        odd += data[k + one] * weights[columns[k + one]]
        k += one + one
    if k < stop:
        even += data[k] * weights[columns[k]]
    return float(even + odd)


def _dense_add(X: Storage, row: int, centre: Floats, factor: float, total: Floats) -> None:
    for j in range(X.shape[1]):
        total[j] += factor * (X[np.uintp(row), j] - centre[j])
    total[len(centre)] += factor


def _sparse_add(X: Storage, row: int, centre: Floats, factor: float, total: Floats) -> None:
    data, columns, starts = X
    for k in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
        total[columns[k]] += factor * data[k]
    total[len(centre)] += factor


def _dense_square(X: Storage, row: int, centre: Floats) -> float:
    total = 0.0
    for j in range(X.shape[1]):
        total += (X[np.uintp(row), j] - centre[j]) ** 2
    return total


def _sparse_square(X: Storage, row: int, centre: Floats) -> float:
    data, _, starts = X
    total = 0.0
    for k in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
        total += np.float64(data[k]) ** 2
    return total


def _dense_gram(X: Storage, rows: Indices, centre: Floats, factors: Floats, gram: Floats) -> None:
    width = len(gram)
    tile = np.empty((min(len(rows), _TILE_ROWS), width))
    for side in (1.0, -1.0):
        count = 0
        for i in range(len(rows)):
            if side * factors[i] > 0:
                row, root = np.uintp(rows[i]), np.sqrt(side * factors[i])
                for j in range(X.shape[1]):
                    tile[count, j] = root * (X[row, j] - centre[j])
                tile[count, width - 1] = root
                count += 1
            if count == len(tile) or (count and i == len(rows) - 1):
                add_products(tile, count, side, gram)
                count = 0


def _sparse_gram(X: Storage, rows: Indices, centre: Floats, factors: Floats, gram: Floats) -> None:
    data, columns, starts = X
    last = len(centre)
    for i in range(len(rows)):
        stop = np.uintp(starts[rows[i] + 1])
        for k in range(np.uintp(starts[rows[i]]), stop):
            value, column = factors[i] * data[k], columns[k]
            for other in range(k, stop):
                gram[column, columns[other]] += value * data[other]
            gram[column, last] += value
        gram[last, last] += factors[i]


request_row = _by_storage(_dense_request, _sparse_request)
dot_row = _by_storage(_dense_dot, _sparse_dot)
add_row = _by_storage(_dense_add, _sparse_add)
squared_norm = _by_storage(_dense_square, _sparse_square)
add_gram = _by_storage(_dense_gram, _sparse_gram)  # to the upper triangle


@compiled_sums
def score_rows(X: Storage, index: Indices, centre: Floats, weights: Floats, score: Floats) -> None:
    for i in range(len(index)):
        request_row(X, index[min(i + AHEAD, len(index) - 1)])
        score[i] = dot_row(X, index[i], centre, weights)


@compiled_sums
def add_rows(X: Storage, index: Indices, centre: Floats, factors: Floats, total: Floats) -> None:
    for i in range(len(index)):
        request_row(X, index[min(i + AHEAD, len(index) - 1)])
        add_row(X, index[i], centre, factors[i], total)


@compiled_sums
def add_outer_products(
    X: Storage, index: Indices, centre: Floats, factors: Floats, gram: Floats
) -> None:
    add_gram(X, index, centre, factors, gram)


@compiled_sums
def squared_norms(X: Storage, index: Indices, centre: Floats, norms: Floats) -> None:
    for i in range(len(index)):
        norms[i] = squared_norm(X, index[i], centre)


def compress(X: Reals, index: Indices, centre: Floats, most: int) -> Storage | None:
    """These rows less `centre` as a CSR table, unless that takes more than `most` entries."""
    room = most + X.shape[1]
    data = np.empty(room)
    columns: Any = np.empty(room, np.uint32)
    starts: Any = np.zeros(len(index) + 1, np.int32)
    if room >= 2**31 or not _compress(X, index, centre, most, data, columns, starts):
        return None
    return read_only(data[: starts[-1]]), read_only(columns[: starts[-1]]), read_only(starts)


@compiled_sums
def _compress(
    X: Reals, index: Indices, centre: Floats, most: int, data: Floats, columns: Any, starts: Any
) -> bool:
    count = np.uintp(0)
    for i in range(len(index)):
        request_row(X, index[min(i + 4, len(index) - 1)])
        row = np.uintp(index[i])
        for j in range(X.shape[1]):
            data[count], columns[count] = X[row, j] - centre[j], j
            count += np.uintp(X[row, j] != centre[j])
        starts[i + 1] = count
        if count > most:
            return False
    return True
