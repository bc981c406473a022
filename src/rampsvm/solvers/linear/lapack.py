"""SciPy's BLAS and LAPACK, called from compiled loops without the GIL.

The routines are linked by name, which unlike a function pointer lets the callers be cached.
"""

from typing import Any

import numpy as np
from llvmlite.binding import add_symbol
from numba import types
from numba.extending import get_cython_function_address

from rampsvm.runtime.arrays import Floats
from rampsvm.runtime.jit import compiled

_LOWER, _PLAIN = ord("L"), ord("N")  # Fortran's lower triangle is the upper one in C order


def _routine(library: str, name: str, n_arguments: int) -> Any:
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    add_symbol(f"rampsvm_{name}", address)
    return types.ExternalFunction(f"rampsvm_{name}", types.void(*[types.intp] * n_arguments))


_syrk = _routine("blas", "dsyrk", 10)
_posv = _routine("lapack", "dposv", 8)


@compiled
def add_products(tile: Floats, count: int, factor: float, gram: Floats) -> float:
    """Add `factor` times the outer products of the first `count` rows to the upper triangle."""
    scalars = np.empty(5)
    scalars[0], scalars[1] = factor, 1.0
    letters, sizes = scalars[2:3].view(np.uint8), scalars[3:].view(np.int32)
    letters[0], letters[1], sizes[0], sizes[1] = _LOWER, _PLAIN, len(gram), count
    at = np.intp(scalars.ctypes.data)
    rows, out, width = np.intp(tile.ctypes.data), np.intp(gram.ctypes.data), at + 24
    _syrk(at + 16, at + 17, width, at + 28, at, rows, width, at + 8, out, width)
    return float(scalars[0])  # keeps the scalars alive until the call has returned


@compiled
def solve_definite(matrix: Floats, vector: Floats) -> bool:
    """Overwrite `vector` with the solution and the upper triangle with its Cholesky factor."""
    scalars = np.empty(4, np.int32)
    scalars.view(np.uint8)[0], scalars[1], scalars[2] = _LOWER, len(vector), 1
    at = np.intp(scalars.ctypes.data)
    factor, out, width = np.intp(matrix.ctypes.data), np.intp(vector.ctypes.data), at + 4
    _posv(at, width, at + 8, factor, width, out, width, at + 12)
    return bool(scalars[3] == 0)
