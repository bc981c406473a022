"""All that a fit depends on besides its data."""

import math
from dataclasses import dataclass
from typing import Any

from rampsvm.kernels.kernel import NAMES, Kernel
from rampsvm.models.training import TrainingSet
from rampsvm.runtime import options as allow
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import thread_count
from rampsvm.solvers.engines import Engines

RULES = {
    "C": allow.POSITIVE_OR_INFINITE,
    "mu": allow.POSITIVE_OR_INFINITE,
    "smoothing": allow.NOT_NEGATIVE,
    "effort": allow.NOT_NEGATIVE,
    "kernel": allow.one_of(*NAMES) | allow.FUNCTION,
    "degree": allow.whole(0),
    "gamma": allow.one_of("scale", "auto") | allow.NOT_NEGATIVE,
    "coef0": allow.FINITE,
    "shrinking": allow.FLAG,
    "tol": allow.POSITIVE,
    "cache_size": allow.POSITIVE,
    "class_weight": allow.one_of("balanced") | allow.instance("a dict", dict) | allow.NONE,
    "verbose": allow.FLAG | allow.whole(0),
    "max_iter": allow.whole(-1),
    "break_ties": allow.FLAG,
    "random_state": allow.RANDOM_STATE,
    "n_jobs": allow.THREADS,
    "multi_class": allow.one_of("ovo", "ovr"),
    "n_components": allow.whole(1) | allow.NONE,
}


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """As the options of `RampSVC` of the same names, with hinge loss by default."""

    C: float = 1.0
    mu: float = math.inf
    smoothing: float = 0.0
    effort: float = 1.0
    kernel: Any = "rbf"
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0
    shrinking: bool = True
    tol: float = 1e-3
    cache_size: float = 200
    class_weight: Any = None
    verbose: bool | int = False
    max_iter: int = -1
    break_ties: bool = True
    random_state: Any = None
    n_jobs: int | None = None
    multi_class: str = "ovo"
    n_components: int | None = None

    @property
    def has_gamma(self) -> bool:
        return Kernel(self.kernel).has_gamma

    @property
    def most_steps(self) -> float:
        return math.inf if self.max_iter == -1 else self.max_iter

    def kernel_at(self, gamma: float) -> Kernel:
        return Kernel(self.kernel, gamma, int(self.degree), float(self.coef0))

    def engines(self, training: TrainingSet, clock: Clock) -> Engines:
        gamma = training.resolve_gamma(self.gamma, self.kernel) if self.has_gamma else 0.0
        return Engines(
            kernel=self.kernel_at(gamma),
            X=training.X,
            rows=training.entry_row,
            clock=clock,
            n_threads=thread_count(self.n_jobs),
            memory=self.cache_size * 2**20,
            shrinking=self.shrinking,
            max_iter=self.most_steps,
            n_components=self.n_components,
        )
