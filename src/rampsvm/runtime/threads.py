"""Threads for work that releases the GIL. Results never depend on how many there are."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from itertools import count
from threading import Event, Lock, get_ident
from typing import Any, Self, TypeVar

from joblib import cpu_count
from joblib.parallel import get_active_backend

Item = TypeVar("Item")
Result = TypeVar("Result")

_WAIT_SECONDS = 0.1  # on Windows, Ctrl-C cannot interrupt a wait for a thread

_outermost: set["Workers"] = set()  # one for each of the user's threads that is at work
_enclosing: ContextVar["Workers | None"] = ContextVar("enclosing", default=None)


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
        self._outer: Workers | None = None
        self._busy_threads: list[int] = []

    @property
    def count(self) -> int:
        """Nested pools split the outer one's threads; fits in the user's threads, the cores."""
        if self._outer is not None:
            share = self._outer.count // (len(set(self._outer._busy_threads)) or 1)
        else:
            share = _cores() // n_fits if (n_fits := len(_outermost)) > 1 else self._count
        return min(self._count, max(share, 1))

    def __enter__(self) -> Self:
        self._outer = _enclosing.get()
        if self._outer is None:
            _outermost.add(self)
        _enclosing.set(self)
        return self

    def __exit__(self, *error: object) -> None:
        _enclosing.set(self._outer)
        _outermost.discard(self)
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
            self._busy_threads.append(get_ident())
            entered = _enclosing.set(self)
            try:
                while not errors and (ticket := next(tickets)) < len(items):
                    results[ticket] = self._unless_cancelled(work, items[ticket])
            except BaseException as error:
                errors.append(error)
                self.cancelled.set()
            finally:
                _enclosing.reset(entered)
                self._busy_threads.remove(get_ident())

        self._pool = self._pool or ThreadPoolExecutor(self._count - 1, "rampsvm")
        try:
            helpers = [self._pool.submit(drain) for _ in range(n_threads - 1)]
            drain()
            for helper in helpers:
                helper.cancel()  # if it has not started, there is nothing left for it
                while not helper.done():
                    with suppress(TimeoutError):
                        helper.result(_WAIT_SECONDS)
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

        def run(item: Item) -> Result:
            with Workers(self._count, self.cancelled) as share:
                return work(item, share)

        return self.map(run, items, at_once)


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
    _outermost.clear()
    _enclosing.set(None)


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
