"""Kernel values kept for reuse, where each one is dearer to compute than to fetch."""

import numpy as np

from rampsvm.kernels.gram import Panels, Targets, in_shares, padded
from rampsvm.kernels.simd import aligned_empty
from rampsvm.kernels.tiles import sum_stored
from rampsvm.runtime.arrays import Floats, Indices, Reals
from rampsvm.runtime.jit import compiled
from rampsvm.runtime.threads import Workers

WORTH_CACHING = 2.5  # cycles per value


class CachedPanels(Targets):
    """Keeps each source's values with all the targets, until `memory` bytes are used."""

    def __init__(self, panels: Panels, n_sources: int, memory: float) -> None:
        self.panels = panels
        row_bytes = max(panels.width, 1) * np.dtype(panels.dtype).itemsize
        capacity = int(min(n_sources, memory / row_bytes))
        self._values = aligned_empty((capacity, panels.width), panels.dtype)
        self._slot = np.full(len(panels.points.squared_length), -1)
        self._used = 0

    @property
    def full(self) -> bool:
        return self._used == len(self._values)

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
        room = len(self._values) - self._used
        if len(new := missing[:room]):
            free_slots = np.arange(self._used, self._used + len(new))
            sums += panels.product(sources[new], weights[new], workers, free_slots, self._values)
            self._slot[sources[new]] = free_slots
            self._used += len(new)
        if len(rest := missing[room:]):
            sums += panels.product(sources[rest], weights[rest], workers)
        return sums


@compiled
def _assemble(
    values: Reals, slots: Indices, chosen: Indices, missing: Indices, fresh: Reals, block: Reals
) -> None:
    """Fill `block` from stored rows, their mirror images, and the `fresh` block of the rest."""
    n = len(chosen)
    for i in range(n):
        if slots[i] >= 0:
            for j in range(n):
                block[i, j] = values[np.uintp(slots[i]), np.uintp(chosen[j])]
        for j in range(n, block.shape[1]):
            block[i, j] = 0.0
    for a, i in enumerate(missing):
        for j in range(n):
            block[i, j] = block[j, i]
        for b, j in enumerate(missing):
            block[i, j] = fresh[a, b]
