"""Threads for work that releases the GIL. Results never depend on how many there are."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import count
from threading import Event, Lock
from typing import Any, Self, TypeVar

from joblib import cpu_count
from joblib.parallel import get_active_backend

Item = TypeVar("Item")
Result = TypeVar("Result")

_running: set["Workers"] = set()


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: None is every core that this process may use, -2 all but one."""
    cores = _cores()
    if n_jobs is None:
        # joblib sets this variable in its worker processes to their share of the cores.
        share = os.environ.get("NUMBA_NUM_THREADS", "")
        configured = get_active_backend()[1]
        if configured is None:
            return min(cores, int(share)) if share.isdigit() and int(share) else cores
        n_jobs = int(configured)
    return n_jobs if n_jobs > 0 else max(cores + 1 + n_jobs, 1)


@cache
def _cores() -> int:
    return int(cpu_count())


class Workers:
    """The caller's thread and `count - 1` helpers, started on first need, joined on exit."""

    def __init__(self, count: int = 1, cancelled: Event | None = None) -> None:
        self._count = count
        self.cancelled = cancelled or Event()
        self._pool: ThreadPoolExecutor | None = None
        self._peers = _running

    @property
    def count(self) -> int:
        """Fits that run at the same time, from the user's own threads, split the cores."""
        if len(self._peers) < 2:
            return self._count
        return min(self._count, max(_cores() // (len(self._peers) or 1), 1))

    def __enter__(self) -> Self:
        self._peers.add(self)
        return self

    def __exit__(self, *error: object) -> None:
        self._peers.discard(self)
        if self._pool is not None:
            self._pool.shutdown()
            self._pool = None

    def map(
        self, work: Callable[[Item], Result], items: Sequence[Item], at_once: int | None = None
    ) -> list[Result]:
        """Apply `work` to each item. The first error, Ctrl-C included, cancels the rest."""
        n_threads = min(self.count, at_once or len(items), len(items))
        if n_threads <= 1:
            return [self._unless_cancelled(work, item) for item in items]
        results: list[Any] = [None] * len(items)
        tickets = count()
        errors: list[BaseException] = []

        def drain() -> None:
            try:
                while not errors and (ticket := next(tickets)) < len(items):
                    results[ticket] = self._unless_cancelled(work, items[ticket])
            except BaseException as error:
                errors.append(error)
                self.cancelled.set()

        self._pool = self._pool or ThreadPoolExecutor(self._count - 1, "rampsvm")
        helpers = [self._pool.submit(drain) for _ in range(n_threads - 1)]
        drain()
        try:
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
        except BaseException as error:
            errors.append(error)
            self.cancelled.set()
        if errors:
            # Work that was cancelled reports an interrupt; the cause matters more.
            raise min(errors, key=lambda error: isinstance(error, KeyboardInterrupt))
        return results

    def _unless_cancelled(self, work: Callable[[Item], Result], item: Item) -> Result:
        if self.cancelled.is_set():
            raise KeyboardInterrupt
        return work(item)

    def share_out(
        self, work: Callable[[Item, "Workers"], Result], items: Sequence[Item], at_once: int
    ) -> list[Result]:
        """`map` for work that can use threads itself: those running split the threads evenly."""
        if min(at_once, len(items), self.count) == 1:
            return [work(item, self) for item in items]
        running: set[Workers] = set()

        def run(item: Item) -> Result:
            with _Share(self, running) as share:
                return work(item, share)

        return self.map(run, items, at_once)


class _Share(Workers):
    def __init__(self, whole: Workers, running: set[Workers]) -> None:
        super().__init__(whole._count, whole.cancelled)
        self._whole, self._peers = whole, running

    @property
    def count(self) -> int:
        return max(self._whole.count // (len(self._peers) or 1), 1)


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that it is limited too)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


_blas_lock = Lock()
_blas_limits: list[Any] = []


def _forget_other_threads() -> None:
    global _blas_lock
    _blas_lock = Lock()
    _running.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS on the calling thread. That is process-wide, so the last user restores it."""
    with _blas_lock:
        _blas_limits.append(_blas_limits[0] if _blas_limits else _blas().limit(limits=1))
    try:
        yield
    finally:
        with _blas_lock:
            limit = _blas_limits.pop()
            if not _blas_limits:
                limit.restore_original_limits()
