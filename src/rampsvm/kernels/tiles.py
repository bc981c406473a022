"""The compiled loops that evaluate kernels.

*Targets* lie across the lanes of a vector, in panels; *sources* are taken one by one. A tile of
inner products is turned into kernel values and summed while it is still in the first-level cache.
Each target's result depends on nothing but the sources and their order, so not on the threads.
"""

from typing import Any

import numpy as np

from rampsvm.kernels.distances import dense_distances, sparse_distances
from rampsvm.kernels.simd import add_to, exp2, fma, lanes, load, minimum, splat, store
from rampsvm.runtime.arrays import Floats, Indices, Reals
from rampsvm.runtime.jit import compiled, compiled_sums

# What to make of t = <x, z> + offset(x) + offset(z). DISTANCE is GAUSSIAN by subtraction.
# The last two shapes have no use for t: see `distances`.
POWER, GAUSSIAN, DISTANCE, TANH, LAPLACIAN, BLEND = range(6)
WITH_L1 = LAPLACIAN, BLEND
TILE = 48  # sources per tile; a multiple of the six that share a pass over a panel


@compiled_sums
def squared_lengths(X: Reals, centre: Floats, scale: float) -> Floats:
    lengths = np.empty(X.shape[0])
    for i in range(X.shape[0]):
        total = 0.0
        for k in range(X.shape[1]):
            value = (X[i, k] - centre[k]) * scale
            total += value * value
        lengths[i] = total
    return lengths


@compiled
def pack(
    X: Reals, rows: Indices, centre: Floats, scale: float, offset: Floats, panels: Reals
) -> None:
    """Fill panels[p, column, lane] with centred, scaled rows; the last column is their offset."""
    n_columns, width = X.shape[1], panels.shape[2]
    if width == 1:
        flat = panels.reshape(panels.shape[0], n_columns + 1)
        for i in range(len(rows)):
            row = rows[i]
            for k in range(n_columns):
                flat[i, k] = (X[row, k] - centre[k]) * scale
            flat[i, n_columns] = offset[row]
        return
    last = len(rows) - 1
    for p in range(panels.shape[0]):
        for lane in range(0, width, 4):
            i = p * width + lane
            a, b = rows[min(i, last)], rows[min(i + 1, last)]
            c, d = rows[min(i + 2, last)], rows[min(i + 3, last)]
            for k in range(n_columns):
                shift = centre[k]
                w, x, y, z = X[a, k] - shift, X[b, k] - shift, X[c, k] - shift, X[d, k] - shift
                panels[p, k, lane] = w * scale
                panels[p, k, lane + 1] = x * scale
                panels[p, k, lane + 2] = y * scale
                panels[p, k, lane + 3] = z * scale
        for lane in range(width):
            panels[p, n_columns, lane] = offset[rows[min(p * width + lane, last)]]


@compiled
def _aligned(size: int, like: Reals) -> Any:
    raw = np.zeros(size + 16, like.dtype)
    skip = (-raw.ctypes.data % 64) // raw.itemsize
    return raw[skip : skip + size]


@compiled
def _finish_tile(
    tile: Reals,
    first: int,
    count: int,
    column: int,
    shape: int,
    degree: int,
    weights: Reals,
    sums: Floats,
    slots: Indices,
    values: Reals,
) -> None:
    """Turn the tile of sources first..first+count into kernel values; sum and store them."""
    width = lanes(tile)
    gaussian = shape in (GAUSSIAN, DISTANCE)
    if gaussian and len(weights) == 1 and not len(slots):  # the common case, in one pass
        total = splat(tile, 0.0)
        for s in range(count):
            value = exp2(minimum(load(tile, s * width), 0.0))
            total = fma(value, weights[0, np.uintp(first + s)], total)
        add_to(sums, column, total)
        return
    if gaussian:
        for s in range(count):
            store(tile, s * width, exp2(minimum(load(tile, s * width), 0.0)))
    elif shape == TANH:
        for s in range(count):
            store(tile, s * width, 1.0 - 2.0 / (exp2(minimum(load(tile, s * width), 60.0)) + 1.0))
    elif degree != 1:
        for s in range(count):
            base, power, left = load(tile, s * width), splat(tile, 1.0), degree
            while left:
                if left & 1:
                    power = power * base
                base = base * base
                left >>= 1
            store(tile, s * width, power)
    if len(slots):
        for s in range(count):
            store(values, slots[first + s] * values.shape[1] + column, load(tile, s * width))
    for output in range(weights.shape[0]):
        total = splat(tile, 0.0)
        for s in range(count):
            total = fma(load(tile, s * width), weights[output, np.uintp(first + s)], total)
        add_to(sums, output * sums.shape[1] + column, total)


@compiled
def evaluate_dense(
    panels: Reals,
    sources: Reals,
    shape: int,
    degree: int,
    weights: Reals,
    sums: Floats,
    slots: Indices,
    values: Reals,
    start: int,
    stop: int,
) -> None:
    """For the targets t of panels start..stop, add Σ weights[m, s]·k(s, t) to sums[m, t].

    If there are slots, also write k(s, t) to values[slots[s], t].
    """
    width, n_columns, n_sources = lanes(panels), panels.shape[1] - 1, sources.shape[0]
    tile = _aligned(2 * TILE * width, panels)
    for p in range(start, stop):
        base = p * (n_columns + 1) * width
        for first in range(0, n_sources, TILE):
            count = min(TILE, n_sources - first)
            if shape in WITH_L1:
                dense_distances(panels, base, sources, first, count, shape == BLEND, tile)
            else:
                _dense_products(panels, base, sources, first, count, shape, tile)
            _finish_tile(tile, first, count, p * width, shape, degree, weights, sums, slots, values)


@compiled
def _dense_products(
    panels: Reals, base: int, sources: Reals, first: int, count: int, shape: int, tile: Reals
) -> None:
    width, n_columns, last = lanes(panels), panels.shape[1] - 1, len(sources) - 1
    for s in range(0, count, 6):
        i = first + s
        i0, i1 = np.uintp(i), np.uintp(min(i + 1, last))
        i2, i3 = np.uintp(min(i + 2, last)), np.uintp(min(i + 3, last))
        i4, i5 = np.uintp(min(i + 4, last)), np.uintp(min(i + 5, last))
        x = load(panels, base + n_columns * width)
        end = np.uintp(n_columns)
        a, b = x + sources[i0, end], x + sources[i1, end]
        c, d = x + sources[i2, end], x + sources[i3, end]
        e, f = x + sources[i4, end], x + sources[i5, end]
        if shape == DISTANCE:
            for k in range(n_columns):
                x = load(panels, base + k * width)
                u, v, w = x - sources[i0, k], x - sources[i1, k], x - sources[i2, k]
                a, b, c = fma(u, u, a), fma(v, v, b), fma(w, w, c)
                u, v, w = x - sources[i3, k], x - sources[i4, k], x - sources[i5, k]
                d, e, f = fma(u, u, d), fma(v, v, e), fma(w, w, f)
            a, b, c, d, e, f = a * -0.5, b * -0.5, c * -0.5, d * -0.5, e * -0.5, f * -0.5
        else:
            for k in range(n_columns):
                x = load(panels, base + k * width)
                a, b = fma(x, sources[i0, k], a), fma(x, sources[i1, k], b)
                c, d = fma(x, sources[i2, k], c), fma(x, sources[i3, k], d)
                e, f = fma(x, sources[i4, k], e), fma(x, sources[i5, k], f)
        store(tile, s * width, a)
        store(tile, (s + 1) * width, b)
        store(tile, (s + 2) * width, c)
        store(tile, (s + 3) * width, d)
        store(tile, (s + 4) * width, e)
        store(tile, (s + 5) * width, f)


@compiled
def evaluate_sparse(
    targets: tuple[Indices, Any, Any, Reals, Reals],
    sources: tuple[Indices, Any, Any, Reals, Reals],
    n_columns: int,
    shape: int,
    degree: int,
    weights: Reals,
    sums: Floats,
    slots: Indices,
    values: Reals,
    start: int,
    stop: int,
) -> None:
    """`evaluate_dense` for (rows, indptr, indices, data, offset) with unsigned CSR indices.

    Each panel is made on the spot, with a line for each column that one of its targets uses.
    """
    rows, indptr, indices, data, offset = targets
    width = lanes(data)
    most_entries, n_sources = 0, len(sources[0])
    for p in range(start, stop):
        entries = 0
        for i in range(p * width, min((p + 1) * width, len(rows))):
            entries += int(indptr[rows[i] + 1] - indptr[rows[i]])
        most_entries = max(most_entries, entries)
    most_lines = min(most_entries, n_columns) + 3  # line 0 stays zero; 1 and 2 hold sums by row
    panel = _aligned(most_lines * width, data)
    tile = _aligned(2 * TILE * width, data)
    place = np.zeros(n_columns, np.uint32)
    columns = np.zeros(most_lines, np.uint32)
    for p in range(start, stop):
        n_lines = 3
        for lane in range(min(width, len(rows) - p * width)):
            row = rows[p * width + lane]
            panel[width + lane], panel[2 * width + lane] = offset[row], 0.0
            for entry in range(indptr[row], indptr[row + 1]):
                column = indices[entry]
                if place[column] == 0:
                    place[column], columns[n_lines] = n_lines * width, column
                    n_lines += 1
                panel[np.uintp(place[column] + lane)] = data[entry]
                panel[2 * width + lane] += data[entry] * data[entry]
        for first in range(0, n_sources, TILE):
            count = min(TILE, n_sources - first)
            if shape in WITH_L1:
                sparse_distances(panel, place, sources, first, count, shape == BLEND, tile)
            else:
                _sparse_products(panel, place, sources, first, count, tile)
            _finish_tile(tile, first, count, p * width, shape, degree, weights, sums, slots, values)
        for line in range(3, n_lines):
            place[columns[line]] = 0
            store(panel, line * width, splat(panel, 0.0))


@compiled
def _sparse_products(
    panel: Reals,
    place: Any,
    sources: tuple[Indices, Any, Any, Reals, Reals],
    first: int,
    count: int,
    tile: Reals,
) -> None:
    rows, indptr, indices, data, offset = sources
    width, one = lanes(panel), np.uint64(1)
    for s in range(count):
        row = rows[first + s]
        total = load(panel, width) + offset[row]
        other = splat(panel, 0.0)  # two sums, so that neither waits for the last product
        entry, end = indptr[row], indptr[row + 1]
        while entry + one < end:
            total = fma(load(panel, place[indices[entry]]), data[entry], total)
            other = fma(load(panel, place[indices[entry + one]]), data[entry + one], other)
            entry += one + one
        if entry < end:
            total = fma(load(panel, place[indices[entry]]), data[entry], total)
        store(tile, s * width, total + other)


@compiled
def count_off_centre(X: Reals, centre: Floats) -> Any:
    """The `indptr` of X - centre as a CSR matrix."""
    indptr = np.zeros(X.shape[0] + 1, np.uint64)
    total = 0
    for i in range(X.shape[0]):
        for k in range(X.shape[1]):
            total += X[i, k] != centre[k]
        indptr[i + 1] = total
    return indptr


@compiled
def gather_off_centre(X: Reals, centre: Floats, indices: Any, data: Floats) -> None:
    """The entries of X - centre; both outputs need one spare element."""
    entry = 0
    for i in range(X.shape[0]):
        for k in range(X.shape[1]):
            indices[np.uintp(entry)], data[np.uintp(entry)] = k, X[i, k] - centre[k]
            entry += X[i, k] != centre[k]


@compiled
def sum_stored(
    values: Reals, slots: Indices, weights: Reals, sums: Floats, start: int, stop: int
) -> None:
    """Add Σ weights[s]·values[slots[s], t] to sums[t], for the targets of panels start..stop."""
    width = lanes(values)
    for first in range(0, len(slots), 16):
        for p in range(start, stop):
            total = splat(values, 0.0)
            for s in range(first, min(first + 16, len(slots))):
                total = fma(load(values, slots[s] * values.shape[1] + p * width), weights[s], total)
            add_to(sums, p * width, total)


@compiled
def gather_block(matrix: Reals, rows: Indices, columns: Indices, block: Reals) -> None:
    """Copy matrix[rows][:, columns] into the first columns of `block`."""
    for i in range(len(rows)):
        row = np.uintp(rows[i])
        for j in range(len(columns)):
            block[i, j] = matrix[row, np.uintp(columns[j])]
