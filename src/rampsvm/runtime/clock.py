"""When a fit must stop, and how it tells of its progress."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Event


@dataclass(frozen=True)
class Clock:
    """Shared by all the solvers of one fit, which consult it between bounded pieces of work."""

    deadline: float = math.inf
    report: Callable[[float], None] | None = None  # told the current KKT violation
    cancelled: Event = field(default_factory=Event)

    @classmethod
    def starting_now(
        cls, max_time: float | None, report: Callable[[float], None] | None = None
    ) -> "Clock":
        return cls(math.inf if max_time is None else time.monotonic() + max_time, report)

    @property
    def seconds_left(self) -> float:
        return max(self.deadline - time.monotonic(), 0.0)

    def out_of_time(self, violation: float | None = None) -> bool:
        """Whether the deadline has passed. Raises in a thread whose fit was interrupted."""
        self.raise_if_cancelled()
        if self.report is not None and violation is not None:
            self.report(violation)
        return time.monotonic() > self.deadline

    def raise_if_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise KeyboardInterrupt
