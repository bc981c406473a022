"""The kernel matrix of a training set, as the solver sees it: square blocks and products."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from rampsvm.kernels.block import KernelBlock
from rampsvm.kernels.distinct import read_only
from rampsvm.kernels.kernel import Kernel
from rampsvm.kernels.points import Points, Space
from rampsvm.kernels.simd import aligned_empty, lane_count
from rampsvm.kernels.tiles import gather_block
from rampsvm.runtime.arrays import Floats, Indices, Matrix, Reals
from rampsvm.runtime.threads import Workers

_WORTH_A_THREAD = 4e5  # cycles
_WORTH_MIRRORING = 10  # cycles per value, above which copying half a matrix beats evaluating it
_WORTH_ROW_BY_ROW = 2.5  # cycles per value, up to which a few rows at a time are as quick as all
_FEW_ROWS = 256  # their whole matrix is evaluated at once, whatever it costs
_LONGEST_CALL = 3e8  # cycles; Ctrl-C waits for one call
_PACKED_VALUES = 1 << 22  # the most that a one-off product packs at a time
NO_SLOTS = np.empty(0, np.intp)


def padded(count: int, dtype: Any) -> int:
    """`count` rounded up to whole vectors."""
    return count + -count % lane_count(dtype)


def square_piece(matrix: Reals, rows: Indices) -> Floats:
    """matrix[rows][:, rows] in float64, `padded` with zeros."""
    piece = np.zeros((len(rows), padded(len(rows), np.float64)))
    gather_block(read_only(matrix), rows, rows, piece)
    return piece


def in_shares(
    work: Callable[[int, int], None], n_panels: int, cycles: float, workers: Workers
) -> None:
    """Call work(start, stop) on ranges of panels, in threads where the work is worth it."""
    if cycles < _WORTH_A_THREAD or (workers.count == 1 and cycles < _LONGEST_CALL):
        work(0, n_panels)
        return
    per_thread = min(1 + int(cycles / (8 * _WORTH_A_THREAD * workers.count)), 8)
    wanted = min(workers.count * per_thread, 2 * cycles / _WORTH_A_THREAD)
    shares = min(n_panels, int(max(wanted, cycles / _LONGEST_CALL)))
    workers.map(lambda k: work(n_panels * k // shares, n_panels * (k + 1) // shares), range(shares))


class Targets(ABC):
    """Rows made ready to have their kernel values with many sources summed."""

    @abstractmethod
    def product(self, sources: Indices, weights: Floats, workers: Workers) -> Floats:
        """Σ weights[s]·k(sources[s], t) for each target t."""

    @abstractmethod
    def block(self, chosen: Indices, workers: Workers) -> Reals:
        """The square matrix of the targets at these sorted places, `padded` with finite values."""

    def mass(self, sources: Indices, weights: Floats, workers: Workers) -> Floats | None:
        """Σ abs(weights)·magnitude·k for each target, where k is in [0, 1] and that is cheap."""
        return None


class Gram(ABC):
    """Rows are named by their place in the training matrix; all binary problems share one Gram."""

    definite: bool | None
    cycles: float  # a rough cost of one float32 value
    magnitude: Floats  # see `Points.magnitude`
    is_linear = is_bounded = False
    single_precision = False  # whether float32 is available, and safe from overflow
    row_by_row = False  # whether a `block` leaves rows until they are needed
    centre: Floats | None = None  # the origin of a linear kernel

    @abstractmethod
    def values(self, rows: Indices, columns: Indices) -> Floats:
        """A piece of the matrix."""

    @abstractmethod
    def whole(self, rows: Indices, workers: Workers) -> Reals:
        """The square matrix of these rows in float64, `padded` with finite values."""

    def block(self, rows: Indices, workers: Workers) -> KernelBlock:
        """`whole`, but perhaps with rows left until they are needed."""
        return KernelBlock.complete(self.whole(rows, workers))

    @abstractmethod
    def targets(self, rows: Indices, dtype: Any) -> Targets: ...

    def product(
        self, rows: Indices, sources: Indices, weights: Floats, dtype: Any, workers: Workers
    ) -> Floats:
        """`Targets.product`, once."""
        return self.targets(rows, dtype).product(sources, weights, workers)

    def rounding(self, sources: Indices, weights: Floats, mass: Floats | None = None) -> Any:
        """Times a target's magnitude, a generous estimate of a float32 product's error."""
        return 0.0


def float32_rounding(
    points: Points, sources: Indices, weights: Floats, mass: Floats | None = None
) -> Any:
    """`Gram.rounding`, for each row of weights; or, sharper, for each target of a `Targets.mass`.

    Roundings in the inner products are independent and add in squares; those in the exponential
    and the sum may all lean one way.
    """
    sizes = np.abs(weights) * points.magnitude[sources]
    squares, total = np.square(sizes).sum(axis=-1), sizes.sum(axis=-1)
    if mass is not None:
        squares, total = np.minimum(squares, sizes.max() * mass), mass
    return 2.0**-24 * ((8 + math.sqrt(points.n_terms)) * np.sqrt(squares) + 3 * total)


class Panels(Targets):
    """Some of `points` as targets, evaluated by the formula `shape`."""

    def __init__(self, points: Points, rows: Indices, dtype: Any, shape: int) -> None:
        self.points = points
        self.dtype = dtype
        self.rows = rows
        self.count = len(rows)
        self.width = padded(len(rows), dtype)
        self.n_panels = self.width // lane_count(dtype)
        self.shape = shape
        self._packed = points.as_targets(rows, dtype, self.shape)
        self._cycles = self.width * points.cycles * (1 if dtype is np.float32 else 2.5)
        self._nothing = np.empty((0, 0), dtype)

    def evaluate(
        self,
        sources: Any,
        n_sources: int,
        weights: Floats | None,
        workers: Workers,
        slots: Indices = NO_SLOTS,
        values: Reals | None = None,
    ) -> Floats:
        """Sum packed sources with each row of `weights`; store the values if there are slots."""
        factors = self._nothing if weights is None else np.ascontiguousarray(weights, self.dtype)
        sums = np.zeros((len(factors), self.width))
        arguments = (self._packed, sources, self.shape, factors, sums, slots)
        stored = self._nothing if values is None else values

        def work(start: int, stop: int) -> None:
            self.points.evaluate(*arguments, stored, start, stop)

        in_shares(work, self.n_panels, self._cycles * n_sources, workers)
        return sums[:, : self.count]

    def product(
        self,
        sources: Indices,
        weights: Floats,
        workers: Workers,
        slots: Indices = NO_SLOTS,
        values: Reals | None = None,
    ) -> Floats:
        packed = self.points.as_sources(sources, self.dtype, self.shape)
        return self.evaluate(packed, len(sources), weights[None], workers, slots, values).ravel()

    def block(self, chosen: Indices, workers: Workers) -> Reals:
        rows = self.rows[chosen]
        return Panels(self.points, rows, self.dtype, self.shape).values(rows, workers)

    def values(self, sources: Indices, workers: Workers) -> Reals:
        """k(s, t), with a row for each source and padded columns."""
        packed = self.points.as_sources(sources, self.dtype, self.shape)
        return self.values_with(packed, len(sources), workers)

    def values_with(self, sources: Any, n_sources: int, workers: Workers) -> Reals:
        """`values` for sources that are already packed."""
        values = aligned_empty((n_sources, self.width), self.dtype)
        self.evaluate(sources, n_sources, None, workers, np.arange(n_sources), values)
        return values  # type: ignore[no-any-return]


class FormulaGram(Gram):
    """A built-in kernel, evaluated when needed and never stored whole."""

    def __init__(self, kernel: Kernel, X: Matrix, rows: Indices, centred: bool = True) -> None:
        self.points = Space(kernel, X, rows, centred).embed(X)
        self._remembered: tuple[Reals, Indices] | None = None
        self.cycles = self.points.cycles
        self.row_by_row = not self.points.space.sparse and self.cycles <= _WORTH_ROW_BY_ROW
        self.centre = self.points.space.centre
        self.is_linear, self.is_bounded = kernel.function == "linear", kernel.is_bounded
        self.magnitude = self.points.magnitude
        self.single_precision = self.points.fits_float32
        self.definite = kernel.function != "sigmoid" and (
            kernel.function != "poly" or kernel.coef0 >= 0 or kernel.degree <= 1
        )

    def values(self, rows: Indices, columns: Indices) -> Floats:
        values = self.targets(columns, np.float64).values(rows, Workers())
        return np.asarray(values[:, : len(columns)], np.float64)

    def remember(self, rows: Indices, workers: Workers) -> None:
        """Keep the whole matrix of these rows, for `whole` to take pieces of."""
        if self._remembered is not None:
            return
        place = np.zeros(len(self.magnitude), np.intp)
        place[rows] = np.arange(len(rows))
        worth_starting_threads = len(rows) ** 2 * self.cycles > 5 * _WORTH_A_THREAD
        self._remembered = self.whole(rows, workers if worth_starting_threads else Workers()), place

    def whole(self, rows: Indices, workers: Workers) -> Reals:
        if self._remembered is not None:
            matrix, place = self._remembered
            return square_piece(matrix, place[rows])
        if self.cycles < _WORTH_MIRRORING or len(rows) < _FEW_ROWS:
            return self.targets(rows, np.float64).values(rows, workers)
        matrix = np.zeros((len(rows), padded(len(rows), np.float64)))
        step = padded(len(rows) // 8, np.float64)
        for start in range(0, len(rows), step):
            strip = rows[start : start + step]
            values = self.targets(strip, np.float64).values(rows[start:], workers)[:, : len(strip)]
            matrix[start:, start : start + len(strip)] = values
            matrix[start : start + len(strip), start : len(rows)] = values.T
        return matrix

    def block(self, rows: Indices, workers: Workers) -> KernelBlock:
        if not self.row_by_row or len(rows) < _FEW_ROWS:
            return super().block(rows, workers)
        points, shape = self.points, self.points.shape
        packed = (
            points.as_targets(rows, np.float64, shape),
            points.as_sources(rows, np.float64, shape),
        )
        return KernelBlock(
            aligned_empty((len(rows), padded(len(rows), np.float64)), np.float64),
            np.full(len(rows), -1),
            points.diagonal[rows],
            (*packed, shape, points.space.degree, np.zeros(1, np.intp)),
        )

    def targets(self, rows: Indices, dtype: Any) -> Panels:
        return Panels(self.points, rows, dtype, self.points.shape)

    def product(
        self, rows: Indices, sources: Indices, weights: Floats, dtype: Any, workers: Workers
    ) -> Floats:
        step = max(int(_PACKED_VALUES / (self.points.n_terms + 1)), 256)
        sums = np.zeros(len(rows))
        for start in range(0, len(rows), step):
            panels = self.targets(rows[start : start + step], dtype)
            for first in range(0, len(sources), step):
                some = slice(first, first + step)
                sums[start : start + step] += panels.product(sources[some], weights[some], workers)
        return sums

    def rounding(self, sources: Indices, weights: Floats, mass: Floats | None = None) -> Any:
        return float32_rounding(self.points, sources, weights, mass)
