"""The ramp loss, its subdifferential and its proximal operator."""

import numpy as np
from numpy.typing import ArrayLike

from rampsvm.runtime.arrays import Floats
from rampsvm.theory.inputs import check_positive


def ramp_loss(u: ArrayLike, *, mu: float = 2.0) -> Floats:
    """min(max(u, 0), μ) for each violation u = 1 - y·f(x). `mu=inf` is the hinge loss."""
    return np.clip(np.asarray(u, dtype=np.float64), 0.0, check_positive("mu", mu))


def ramp_subdifferential(u: ArrayLike, *, mu: float = 2.0) -> tuple[Floats, Floats]:
    """The ends (low, high) of Clarke's subdifferential of the ramp loss at each u.

    It is {1} for 0 < u < μ, [0, 1] at u = 0 and u = μ, and {0} elsewhere.
    """
    u, mu = np.asarray(u, dtype=np.float64), check_positive("mu", mu)
    low, high = (np.heaviside(u, end) * np.heaviside(mu - u, end) for end in (0.0, 1.0))
    return low, high


def prox_threshold(*, step: float, C: ArrayLike = 1.0, mu: float = 2.0) -> Floats:
    """The point T above which the prox leaves s alone, and at which it has two values.

    With κ = step × C, T is μ + κ/2 where κ < 2μ and √(2κμ) from there on.
    """
    reach, mu = _reach(step, C), check_positive("mu", mu)
    with np.errstate(invalid="ignore"):  # 0 × ∞, in the branch that is not taken
        return np.where(reach < 2 * mu, mu + reach / 2, np.sqrt(2 * reach * mu))[()]


def prox_set(
    s: ArrayLike, *, step: float, C: ArrayLike = 1.0, mu: float = 2.0
) -> tuple[Floats, Floats]:
    """The least and the greatest minimiser over v of C·ramp_loss(v) + (v - s)² / (2·step).

    They differ only at s = `prox_threshold`, and nothing between them is a minimiser.
    """
    s = np.asarray(s, dtype=np.float64)
    threshold = prox_threshold(step=step, C=C, mu=mu)
    # The hinge's prox. Where κ ≥ 2μ the threshold is at most κ, so this is 0 all the way to it.
    pulled = s - np.clip(s, 0.0, _reach(step, C))
    return np.where(s <= threshold, pulled, s)[()], np.where(s < threshold, pulled, s)[()]


def prox(s: ArrayLike, *, step: float, C: ArrayLike = 1.0, mu: float = 2.0) -> Floats:
    """The proximal operator of the ramp loss; `C` may hold a cost for each element of `s`.

    It is s for s ≤ 0 and from `prox_threshold` up, and max(s - step·C, 0) between. At the
    threshold itself there is a second minimiser, which `prox_set` also returns.
    """
    return prox_set(s, step=step, C=C, mu=mu)[1]


def _reach(step: float, C: ArrayLike) -> Floats:
    cost = np.asarray(C, dtype=np.float64)
    if not (cost >= 0).all():
        raise ValueError(f"C must be non-negative, not {C!r}.")
    return check_positive("step", step, finite=True) * cost
