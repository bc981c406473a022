"""The linear engine, with its tasks run on the rows across a cluster."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rampsvm.cluster import twins
from rampsvm.cluster.pool import WorkerPool
from rampsvm.cluster.worker import Task
from rampsvm.kernels.nystrom import Landmarks
from rampsvm.runtime.arrays import Floats, Indices, Matrix, is_sparse
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import Workers
from rampsvm.searches.ramp.state import SYMMETRIC_MU
from rampsvm.solvers.conditions import DUAL, Conditions
from rampsvm.solvers.linear.band import ALPHA, Band, store_multipliers
from rampsvm.solvers.linear.blockwise import BlockwiseBand
from rampsvm.solvers.linear.passes import Workspace, release_band
from rampsvm.solvers.linear.setup import attach_workspace, find_centre
from rampsvm.solvers.linear.solver import NewtonSolver
from rampsvm.solvers.linear.storage import as_storage, row_bytes, stack_rows, take_rows
from rampsvm.solvers.rows import Rows
from rampsvm.solvers.solver import Result, Traits
from rampsvm.theory.certificate import Stop
from rampsvm.theory.kkt import KKTSums

MOST_GATHERED = 1 << 25  # bytes; a band this small is quicker to fetch than to consult
_MOST_NAMED = 1000  # rows at fault, from each worker
_SHARP = 1e-6  # at a rougher solution the band about the kink holds rows that are not on it


def _merge_sums(parts: Sequence[KKTSums]) -> KKTSums:
    sums = KKTSums.merge(parts)
    order = sums.near_kink.argsort()
    return sums._replace(
        rows_at_fault=np.sort(sums.rows_at_fault)[:_MOST_NAMED],
        near_kink=sums.near_kink[order],
        kink_distance=sums.kink_distance[order],
        kink_is_convex=sums.kink_is_convex[order],
    )


class DistributedSolver(NewtonSolver):
    """Solves the problem that the pool's shards hold, on the features of any `landmarks`."""

    def __init__(
        self,
        pool: WorkerPool,
        landmarks: Landmarks | None,
        n_rows: int,
        clock: Clock,
        max_iter: float,
    ) -> None:
        self._pool, self.clock = pool, clock
        if landmarks is not None:
            self.traits = Traits(
                linear=False, primal=True, bounded=landmarks.kernel.is_bounded, approximate=True
            )
        centres = self.gather(_make_features, landmarks, n_rows)
        centre = np.sort(centres, axis=0)[len(centres) // 2]
        self._set_up(centre, float(np.mean(self.gather(_attach, centre))), clock, max_iter)

    def apply(self, task: Callable[..., None], *arguments: Any) -> None:
        self._pool.tell(Task(task, arguments, on_rows=True))

    def gather(self, task: Callable[..., Result], *arguments: Any) -> list[Result]:
        self.clock.raise_if_cancelled()
        return self._pool.ask(Task(task, arguments, on_rows=True))

    def merged(
        self,
        merge: Callable[[Sequence[Result]], Result],
        task: Callable[..., Result],
        *arguments: Any,
    ) -> Result:
        """Each worker merges its own shards' answers, so traffic does not grow with them."""
        self.clock.raise_if_cancelled()
        return merge(self._pool.ask(Task(task, arguments, True, merge)))

    def examine(self, tol: float, conditions: Conditions = DUAL) -> KKTSums:
        sums = self.merged(_merge_sums, conditions.examine, tol)
        rows = sums.unexplained_kink_rows
        if (
            conditions.mu == SYMMETRIC_MU
            and sums.residual < _SHARP
            and len(rows)
            and self.coef.any()
        ):
            sums.kink_is_convex[sums.near_kink.searchsorted(rows)] = twins.outweighed(self, rows)
        return sums

    def inner_products(self, rows: Indices, columns: Indices) -> Floats:
        found, pieces = zip(*self.gather(_fetch_rows, np.union1d(rows, columns)), strict=True)
        places = np.concatenate(found)
        order = places.argsort()
        stacked = stack_rows(pieces, self._centre)
        points = stacked.toarray() if is_sparse(stacked) else stacked - self._centre
        left, right = (points[order[places[order].searchsorted(k)]] for k in (rows, columns))
        return np.asarray(left @ right.T)

    def _solve_band(self, progress: Any) -> tuple[int, Stop | None]:
        if self._width and self.summed(_band_bytes) <= MOST_GATHERED:
            return self._solve_band_here(progress)
        self.apply(_pack_band)
        outcome = self._run_newton(
            BlockwiseBand(self, self._centre, has_gram=self._width > 0), progress
        )
        self.apply(release_band)
        return outcome

    def _solve_band_here(self, progress: Any) -> tuple[int, Stop | None]:
        pieces = sorted(self.gather(_send_band), key=lambda piece: piece[0])
        firsts, matrices, lines = zip(*pieces, strict=True)
        X, rows = stack_rows(matrices, self._centre), np.ascontiguousarray(np.hstack(lines))
        band = Band.of(as_storage(X), self._centre, np.arange(X.shape[0]), rows, self._width)
        outcome = self._run_newton(band, progress)
        store_multipliers(band)
        ends = np.cumsum([matrix.shape[0] for matrix in matrices])[:-1]
        self.apply(_take_back, dict(zip(firsts, np.split(rows[ALPHA], ends), strict=True)))
        return outcome


class _LandmarkFeatures(NamedTuple):
    """A shard's features, made before the shards have agreed on a centre."""

    X: Matrix
    rows: Indices


def _make_features(rows: Rows, landmarks: Landmarks | None, n_rows: int) -> Floats:
    """Returns a point among them."""
    features = _LandmarkFeatures(rows.X, rows.index)
    if landmarks is not None:
        X = landmarks.features(rows.X, rows.index, n_rows, Clock(), Workers())
        features = _LandmarkFeatures(X, np.arange(len(X)))
    rows.attach(features)
    return find_centre(*features)


def _attach(rows: Rows, centre: Floats) -> float:
    return attach_workspace(rows, *rows.attached(_LandmarkFeatures), centre, Workers())


def _fetch_rows(rows: Rows, wanted: Indices) -> tuple[Indices, Matrix]:
    own, space = rows.own(wanted), rows.attached(Workspace)
    return rows.first_row + own, take_rows(space.X, space.index[own], len(space.centre))


def _band_bytes(rows: Rows) -> float:
    band = rows.attached(Workspace).band
    return len(band.members) * row_bytes(band.X) + band.rows.nbytes


def _pack_band(rows: Rows) -> None:
    """Copy a narrow band's rows together, so that its steps leave a spilled shard on disk."""
    space = rows.attached(Workspace)
    if len((band := space.band).members) < len(rows.sign) / 4:
        X = as_storage(take_rows(band.X, band.members, len(band.centre)))
        space.band = band._replace(X=X, members=np.arange(len(band.members)))


def _send_band(rows: Rows) -> tuple[int, Matrix, Floats]:
    band = rows.attached(Workspace).band
    return rows.first_row, take_rows(band.X, band.members, len(band.centre)), band.rows


def _take_back(rows: Rows, multipliers: dict[int, Floats]) -> None:
    rows.attached(Workspace).band.rows[ALPHA] = multipliers[rows.first_row]
    release_band(rows)
