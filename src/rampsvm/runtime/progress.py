"""The progress bar of a fit."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any


class Progress:
    """Counts finished problems; within one, the KKT violation's way down to the tolerance."""

    def __init__(self, bar: Any, tol: float) -> None:
        self._bar, self._tol, self._done, self._lock = bar, tol, 0, Lock()

    def report(self, violation: float) -> None:
        way = math.log(max(violation, self._tol)) / math.log(min(self._tol, 0.5))
        with self._lock:
            self._bar.set_postfix_str(f"KKT violation {violation:.1e}", refresh=False)
            reached = min(self._done + 0.95 * min(way, 1.0), self._bar.total)
            self._bar.update(max(0.0, reached - self._bar.n))

    def finish_one(self) -> None:
        with self._lock:
            self._done += 1
            self._bar.update(max(0.0, self._done - self._bar.n))


@contextmanager
def progress_bar(show: bool, name: str, total: int, tol: float) -> Iterator[Progress | None]:
    if not show:
        yield None
        return
    from tqdm.auto import tqdm

    with tqdm(
        desc=name,
        total=total,
        miniters=0,
        leave=None,
        delay=0.5,
        bar_format="{l_bar}{bar}| {elapsed}{postfix}",
    ) as bar:
        yield Progress(bar, tol)
