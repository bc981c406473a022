"""Tiles of the kernels that are no function of an inner product. `tiles` explains the layout.

Points are scaled so that every exponent is to base 2.
"""

import math
from typing import Any

import numpy as np

from rampsvm.kernels.kernel import L1_SHARE
from rampsvm.kernels.simd import (
    absolute,
    exp2,
    fma,
    lanes,
    load,
    maximum,
    splat,
    square_root,
    store,
)
from rampsvm.runtime.arrays import Indices, Reals
from rampsvm.runtime.jit import compiled

_LN_2 = math.log(2)


@compiled
def dense_distances(
    panels: Reals, base: int, sources: Reals, first: int, count: int, blend: bool, tile: Reals
) -> None:
    """The kernel values of one panel with `count` sources: the Laplacian's, or the `blend`'s."""
    width, n_columns, last = lanes(panels), panels.shape[1] - 1, len(sources) - 1
    for s in range(0, count, 2):
        i, j = np.uintp(first + s), np.uintp(min(first + s + 1, last))
        a = b = aa = bb = splat(panels, 0.0)
        for k in range(n_columns):
            x = load(panels, base + k * width)
            u, v = x - sources[i, k], x - sources[j, k]
            a, b = a + absolute(u), b + absolute(v)
            if blend:
                aa, bb = fma(u, u, aa), fma(v, v, bb)
        _store_pair(tile, s, a, aa)
        _store_pair(tile, s + 1, b, bb)
    _to_values(tile, count, blend)


@compiled
def sparse_distances(
    panel: Reals,
    place: Any,
    sources: tuple[Indices, Any, Any, Reals, Reals],
    first: int,
    count: int,
    blend: bool,
    tile: Reals,
) -> None:
    """The same for a sparse panel, whose lines 1 and 2 hold its targets' |x|₁ and |x|₂².

    The squares of a target's entries are summed here just as for line 2. So where the source has
    them all they cancel exactly, and leave no rounding for the square root to magnify.
    """
    rows, indptr, indices, data, _ = sources
    width = lanes(panel)
    for s in range(count):
        row = rows[first + s]
        l1 = load(panel, width)
        squares = shared = splat(panel, 0.0)
        for entry in range(indptr[row], indptr[row + 1]):
            x = load(panel, place[indices[entry]])
            u = x - data[entry]
            l1 = l1 + (absolute(u) - absolute(x))
            if blend:
                squares, shared = fma(u, u, squares), shared + x * x
        rest = maximum(load(panel, 2 * width) - shared, 0.0)
        _store_pair(tile, s, maximum(l1, 0.0), squares + rest)
    _to_values(tile, count, blend)


@compiled
def _store_pair(tile: Reals, s: int, l1: Any, squares: Any) -> None:
    """The squared distances go in the tile's second half."""
    store(tile, s * lanes(tile), l1)
    store(tile, s * lanes(tile) + len(tile) // 2, squares)


@compiled
def _to_values(tile: Reals, count: int, blend: bool) -> None:
    for at in range(0, count * lanes(tile), lanes(tile)):
        l1, squares = load(tile, at), load(tile, at + len(tile) // 2)
        if blend:
            euclidean = exp2(0.0 - square_root(squares)) + exp2(squares * -_LN_2)
            store(tile, at, (exp2(l1 * -L1_SHARE) + euclidean) * (1 / 3))
        else:
            store(tile, at, exp2(0.0 - l1))
