"""When a fit must stop, and how it tells of its progress."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from threading import Event
from typing import Any

_SHORTEST = 0.02  # seconds that a stage is given even when none are left


@dataclass(frozen=True)
class Clock:
    """Shared by all the parts of one job, which consult it between bounded pieces of work."""

    deadline: float = math.inf
    report: Callable[[float], None] | None = None  # told the current KKT violation
    cancelled: Event = field(default_factory=Event)

    @classmethod
    def starting_now(cls, max_time: float | None) -> "Clock":
        return cls(math.inf if max_time is None else time.monotonic() + max_time)

    @property
    def is_limited(self) -> bool:
        return self.deadline < math.inf

    @property
    def seconds_left(self) -> float:
        return max(self.deadline - time.monotonic(), 0.0)

    @property
    def max_time(self) -> float | None:
        """The time left, as an estimator's option."""
        return max(self.seconds_left, _SHORTEST) if self.is_limited else None

    def share(self, fraction: float) -> "Clock":
        """For a stage. Time that it leaves unused goes to the later ones."""
        if not self.is_limited:
            return self
        return replace(self, deadline=self.deadline - (1 - fraction) * self.seconds_left)

    def out_of_time(self, violation: float | None = None) -> bool:
        """Whether the deadline has passed. Raises in a thread whose fit was interrupted."""
        self.raise_if_cancelled()
        if self.report is not None and violation is not None:
            self.report(violation)
        return time.monotonic() >= self.deadline

    def raise_if_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise KeyboardInterrupt

    def __reduce__(self) -> tuple[Any, ...]:
        """The deadline travels by the wall clock, which machines have in common."""
        return _ending_at, (self.deadline - time.monotonic() + time.time(),)


def _ending_at(wall_time: float) -> Clock:
    return Clock(wall_time - time.time() + time.monotonic())
