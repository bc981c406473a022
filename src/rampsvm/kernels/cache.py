"""Kernel values kept for reuse, where each one is dearer to compute than to fetch."""

import numpy as np

from rampsvm.kernels.gram import Panels, Targets, in_shares, padded
from rampsvm.kernels.simd import aligned_empty
from rampsvm.kernels.tiles import GAUSSIAN, sum_stored
from rampsvm.runtime.arrays import Floats, Indices, Reals
from rampsvm.runtime.jit import compiled
from rampsvm.runtime.threads import Workers

WORTH_CACHING = 4.0  # cycles per value


class CachedPanels(Targets):
    """Keeps each source's values with all the targets, until `memory` bytes are used."""

    def __init__(self, panels: Panels, n_sources: int, memory: float) -> None:
        self.panels = panels
        row_bytes = max(panels.width, 1) * np.dtype(panels.dtype).itemsize
        capacity = int(min(n_sources, memory / row_bytes))
        self._values = aligned_empty((capacity, panels.width), panels.dtype)
        self._slot = np.full(len(panels.points.squared_length), -1)
        self.n_stored = 0

    @property
    def full(self) -> bool:
        return self.n_stored == len(self._values)

    def mass(self, sources: Indices, weights: Floats, workers: Workers) -> Floats | None:
        if self.panels.shape != GAUSSIAN or (self._slot[sources] < 0).mean() > 0.2:
            return None
        sizes = np.abs(weights) * self.panels.points.magnitude[sources]
        # A floor, since the error of a tiny value is mostly that of its large exponent.
        return self.product(sources, sizes, workers) + 0.02 * float(sizes.sum())

    def block(self, chosen: Indices, workers: Workers) -> Reals:
        slots = self._slot[self.panels.rows[chosen]]
        missing = (slots < 0).nonzero()[0]
        fresh = self.panels.block(chosen[missing], workers)
        if len(missing) == len(chosen):
            return fresh
        block: Reals = aligned_empty((len(chosen), padded(len(chosen), fresh.dtype)), fresh.dtype)
        _assemble(self._values, slots, chosen, missing, fresh, block)
        return block

    def product(self, sources: Indices, weights: Floats, workers: Workers) -> Floats:
        panels = self.panels
        known = self._slot[sources] >= 0
        slots, factors = self._slot[sources[known]], weights[known].astype(panels.dtype)
        padded_sums = np.zeros(panels.width)
        in_shares(
            lambda start, stop: sum_stored(self._values, slots, factors, padded_sums, start, stop),
            panels.n_panels,
            0.4 * panels.width * len(slots),
            workers,
        )
        sums = padded_sums[: panels.count]
        missing = np.flatnonzero(~known)
        room = len(self._values) - self.n_stored
        if len(new := missing[:room]):
            free_slots = np.arange(self.n_stored, self.n_stored + len(new))
            sums += panels.product(sources[new], weights[new], workers, free_slots, self._values)
            self._slot[sources[new]] = free_slots
            self.n_stored += len(new)
        if len(rest := missing[room:]):
            sums += panels.product(sources[rest], weights[rest], workers)
        return sums


@compiled
def _assemble(
    values: Reals, slots: Indices, chosen: Indices, missing: Indices, fresh: Reals, block: Reals
) -> None:
    """Fill `block` from stored rows and the `fresh` block of the rest.

    Fetching is the cost, so a row is read only from its own column on (`chosen` is sorted), and
    the rest is mirrored.
    """
    n = len(chosen)
    for i in range(n):
        if slots[i] >= 0:
            row = np.uintp(slots[i])
            for j in missing:
                if j < i:
                    block[j, i] = values[row, np.uintp(chosen[j])]
            for k in range(np.uintp(i), np.uintp(n)):
                block[i, k] = values[row, np.uintp(chosen[k])]
        for j in range(n, block.shape[1]):
            block[i, j] = 0.0
    for a, i in enumerate(missing):
        for b, j in enumerate(missing):
            block[i, j] = fresh[a, b]
    for first in range(0, n, 16):
        for j in range(min(first + 16, n)):
            for i in range(max(first, j + 1), min(first + 16, n)):
                block[np.uintp(i), np.uintp(j)] = block[np.uintp(j), np.uintp(i)]
