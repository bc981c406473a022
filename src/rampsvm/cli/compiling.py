"""Says why a first run is slow."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from numba.core import event


class _Announcer(event.Listener):
    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell, self._told = tell, False

    def on_start(self, event: Any) -> None:
        if not self._told:
            self._told = True
            self._tell("compiling for this machine; later runs skip this")

    def on_end(self, event: Any) -> None:
        pass


def announce_compiling(tell: Callable[[str], None]) -> AbstractContextManager[Any]:
    """Numba reports only what it did not find in its cache."""
    return event.install_listener("numba:compile", _Announcer(tell))
