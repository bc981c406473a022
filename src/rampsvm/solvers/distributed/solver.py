"""The linear engine, with `each` reaching the rows across a cluster."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rampsvm.kernels.nystrom import Landmarks
from rampsvm.runtime.arrays import Floats, Indices, Matrix
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import Workers
from rampsvm.solvers.distributed import twins
from rampsvm.solvers.distributed.crew import Crew
from rampsvm.solvers.distributed.worker import Order
from rampsvm.solvers.linear import block, spread
from rampsvm.solvers.linear.band import ALPHA, Band, store_multipliers
from rampsvm.solvers.linear.block import Survey, total
from rampsvm.solvers.linear.choice import attach_block, find_centre
from rampsvm.solvers.linear.solver import NewtonSolver
from rampsvm.solvers.linear.spread import SpreadBand
from rampsvm.solvers.linear.storage import as_table, is_sparse, row_bytes, stack_rows, take_rows
from rampsvm.solvers.ramp import descent
from rampsvm.solvers.rows import Rows
from rampsvm.theory.certificate import Certificate, Stop
from rampsvm.theory.evidence import Evidence

MOST_GATHERED = 1 << 25  # bytes; a band this small is quicker to fetch than to consult
_MOST_NAMED = 1000  # rows at fault, from each worker


def _merge_evidence(parts: Sequence[Evidence]) -> Evidence:
    evidence = Evidence.merge(parts)
    order = evidence.near_kink.argsort()
    return evidence._replace(
        rows_at_fault=np.sort(evidence.rows_at_fault)[:_MOST_NAMED],
        near_kink=evidence.near_kink[order],
        kink_distance=evidence.kink_distance[order],
        kink_is_convex=evidence.kink_is_convex[order],
    )


def _band_bytes(rows: Rows) -> float:
    band: Band = rows.engine.band
    return len(band.members) * (row_bytes(band.X) + 64)


# Orders whose answers a worker adds up itself, so that traffic does not grow with its shards.
_SUMMED: list[Callable[..., Any]] = [
    Rows.class_costs,
    block.fix_costs,
    block.pull,
    block.count_near,
    block.count_free,
    block.select,
    descent.place,
    descent._sort_rows,
    twins.weigh_points,
    _band_bytes,
    *spread.SUMMED,
]
_MERGES: dict[Callable[..., Any], Callable[[Sequence[Any]], Any]] = {
    **dict.fromkeys(_SUMMED, total),
    block.survey: Survey.merge,
    spread.collect: spread.merge_collected,
    Rows.examine: _merge_evidence,
}


class DistributedSolver(NewtonSolver):
    """Solves the problem that the crew's shards hold, on the features of any `landmarks`."""

    def __init__(
        self, crew: Crew, landmarks: Landmarks | None, n_rows: int, clock: Clock, max_iter: float
    ) -> None:
        self._crew, self.clock, self._approximate = crew, clock, landmarks is not None
        centres = self.each(_make_features, landmarks, n_rows)
        centre = np.sort(centres, axis=0)[len(centres) // 2]
        super().__init__(centre, float(np.mean(self.each(_attach, centre))), clock, max_iter)
        self.unbounded = landmarks is None or landmarks.kernel.function == "poly"

    def each(self, order: Callable[..., Any], *args: Any, **kwargs: Any) -> list[Any]:
        work = partial(order, **kwargs) if kwargs else order
        message = Order(work, args, True, _MERGES.get(order))
        if order.__annotations__.get("return", ...) is None:
            self._crew.tell(message)
            return []
        self.clock.raise_if_cancelled()
        return self._crew.ask(message)

    def examine(self, tol: float) -> Evidence:
        evidence = _merge_evidence(self.each(Rows.examine, self.mu, tol))
        # At a rough solution the band about the kink is wide, and holds rows that are not on it.
        if self.mu == 2 and evidence.residual < 1e-6:
            places = evidence.near_kink.searchsorted(rows := evidence.unexplained_kink_rows)
            if len(rows):
                evidence.kink_is_convex[places] = twins.outweighed(self, rows)
        return evidence

    def certify(self, tol: float) -> Certificate:
        return replace(super().certify(tol), approximate=self._approximate)

    def inner_products(self, rows: Indices, columns: Indices) -> Floats:
        found, pieces = zip(*self.each(_fetch_rows, np.union1d(rows, columns)), strict=True)
        places = np.concatenate(found)
        order = places.argsort()
        stacked = stack_rows(pieces, self._centre)
        points = stacked.toarray() if is_sparse(stacked) else stacked - self._centre
        left, right = (points[order[places[order].searchsorted(k)]] for k in (rows, columns))
        return np.asarray(left @ right.T)

    def _descend(self, course: Any) -> tuple[int, Stop | None]:
        if self._width and sum(self.each(_band_bytes)) <= MOST_GATHERED:
            return self._descend_here(course)
        self.each(_pack_band)
        outcome = self._descend_on(SpreadBand(self, self._centre, has_gram=self._width > 0), course)
        self.each(block.release)
        return outcome

    def _descend_here(self, course: Any) -> tuple[int, Stop | None]:
        pieces = sorted(self.each(_send_band), key=lambda piece: piece[0])
        firsts, matrices, lines = zip(*pieces, strict=True)
        X, rows = stack_rows(matrices, self._centre), np.ascontiguousarray(np.hstack(lines))
        band = Band.of(as_table(X), self._centre, np.arange(X.shape[0]), rows, self._width)
        outcome = self._descend_on(band, course)
        store_multipliers(band)
        ends = np.cumsum([matrix.shape[0] for matrix in matrices])[:-1]
        self.each(_take_back, dict(zip(firsts, np.split(rows[ALPHA], ends), strict=True)))
        return outcome


def _make_features(rows: Rows, landmarks: Landmarks | None, n_rows: int) -> Floats:
    """Leave the features in `rows.engine` for `_attach`. Returns a point among them."""
    X, index = rows.X, rows.index
    if landmarks is not None:
        X = np.empty((len(index), len(landmarks.chosen)), landmarks.precision(n_rows))
        landmarks.fill(X, rows.X, index, Clock(), Workers())
        index = np.arange(len(index))
    rows.engine = X, index
    return find_centre(X, index)


def _attach(rows: Rows, centre: Floats) -> float:
    X, index = rows.engine
    return attach_block(rows, X, index, centre, Workers())


def _fetch_rows(rows: Rows, wanted: Indices) -> tuple[Indices, Matrix]:
    own = wanted[(wanted >= rows.first_row) & (wanted < rows.first_row + len(rows.sign))]
    engine = rows.engine
    return own, take_rows(engine.X, engine.index[own - rows.first_row], len(engine.centre))


def _pack_band(rows: Rows) -> None:
    """Copy a narrow band's rows together, so that its steps leave a spilled shard on disk."""
    band: Band = rows.engine.band
    if len(band.members) < len(rows.sign) / 4:
        X = as_table(take_rows(band.X, band.members, len(band.centre)))
        rows.engine.band = band._replace(X=X, members=np.arange(len(band.members)))


def _send_band(rows: Rows) -> tuple[int, Matrix, Floats]:
    band: Band = rows.engine.band
    return rows.first_row, take_rows(band.X, band.members, len(band.centre)), band.rows


def _take_back(rows: Rows, multipliers: dict[int, Floats]) -> None:
    rows.engine.band.rows[ALPHA] = multipliers[rows.first_row]
    block.release(rows)
