"""The values of C, γ and μ to try."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from rampsvm.models.options import FitOptions
from rampsvm.models.training import TrainingSet
from rampsvm.selection.candidates import Candidate

# Ranges in powers of 4. γ is a multiple of "scale".
_C_POWERS = (-1, 4)
_LINEAR_C_POWERS = (-1, 6)
_GAMMA_POWERS = {
    "rbf": (-3, 2),
    "laplacian": (-2, 1),
    "blend": (-1, 1),
    "poly": (-1, 1),
    "sigmoid": (-2, 0),
}
_MUS = (math.inf, 2.0, 1.5)


def make_grid(
    training: TrainingSet, options: FitOptions, *, Cs: Any, gammas: Any, mus: Any
) -> list[Candidate]:
    """Sorted by γ, then C, then falling μ. Defaults follow the scale of the features."""
    kernel, has_gamma = options.kernel, options.has_gamma
    if Cs is None or isinstance(Cs, Integral):
        Cs = _powers(_LINEAR_C_POWERS if kernel == "linear" else _C_POWERS, Cs) / kernel_size(
            training, kernel
        )
    if not has_gamma:
        gammas = [0.0]
    elif gammas is None and kernel == "poly" and options.coef0 == 0:
        gammas = ["scale"]  # γ would only rescale C
    elif gammas is None or isinstance(gammas, Integral):
        gammas = _powers(_GAMMA_POWERS[kernel], gammas) * training.resolve_gamma("scale", kernel)
    gammas = [training.resolve_gamma(g, kernel) if g in ("scale", "auto") else g for g in gammas]
    return [
        Candidate(C, gamma, mu)
        for gamma in (_checked("gammas", gammas) if has_gamma else gammas)
        for C in _checked("Cs", Cs)
        for mu in reversed(_checked("mus", _MUS if mus is None else mus, finite=False))
    ]


def _powers(span: tuple[int, int], count: Any) -> Any:
    low, high = span
    if count == 1:
        return np.ones(1)
    return 4.0 ** np.linspace(low, high, count or high - low + 1)


def kernel_size(training: TrainingSet, kernel: Any) -> float:
    """A typical k(x, x), for the kernels that are not of size 1 by themselves."""
    if kernel == "linear":
        return 1 / training.resolve_gamma("scale")
    if kernel == "precomputed":
        diagonal = np.abs(training.X[training.entry_row, training.entry_row])
        return float(np.average(diagonal, weights=training.entry_weight)) or 1.0
    return 1.0


def _checked(name: str, values: Any, finite: bool = True) -> list[float]:
    try:
        numbers = np.unique(np.asarray(values, dtype=np.float64))
    except (TypeError, ValueError):
        numbers = np.empty(0)
    if not (len(numbers) and (numbers > 0).all() and (numbers[-1] < math.inf or not finite)):
        kind = "finite numbers" if finite else "numbers"
        raise ValueError(f"{name} must be one or more {kind} above 0; got {values!r}.")
    return numbers.tolist()  # type: ignore[no-any-return]
