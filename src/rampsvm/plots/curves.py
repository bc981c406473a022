"""The losses, the prox, and the margin as a function of C or the budget."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rampsvm.estimators.max_margin import MaxMarginClassifier
from rampsvm.estimators.svc import SVC
from rampsvm.plots import canvas
from rampsvm.theory.loss import prox_set, prox_threshold, ramp_loss


def plot_losses(*, mus: Sequence[float] = (math.inf, 2.0, 1.0), ax: Any = None) -> Any:
    """Draw the ramp loss for each μ (`inf` is the hinge loss) and the count of errors."""
    ax = canvas.axes_or_new(ax)
    levels = [mu for mu in mus if mu < math.inf]
    u = np.unique([-1.0, 0.0, *levels, 1.75 * max([2.0, *levels])])
    for number, mu in enumerate(mus):
        label = "hinge" if mu == math.inf else f"ramp, μ = {mu:g}"
        # Earlier curves are wider, so that all stay visible where they coincide.
        width = 1.5 * (len(mus) - number)
        ax.plot(u, ramp_loss(u, mu=mu), color=canvas.colour(number), lw=width, label=label)
    ax.plot([u[0], 1, 1, u[-1]], [0, 0, 1, 1], ":", color=canvas.INK, label="misclassified")
    ax.set(xlabel="violation u = 1 − y·f(x)", ylabel="loss")
    ax.legend(fontsize="small", frameon=False)
    return ax


def plot_prox(*, step: float, C: float = 1.0, mu: float = 2.0, ax: Any = None) -> Any:
    """Draw the ramp loss's proximal operator, with both of its values at the jump."""
    threshold, reach = float(prox_threshold(step=step, C=C, mu=mu)), step * C
    ax = canvas.axes_or_new(ax)
    jumps = threshold < math.inf
    end = 1.5 * threshold if jumps else 2 * reach + 1
    s = np.array([-end / 4, 0, min(reach, threshold), min(threshold, end)])
    below, above = prox_set(s, step=step, C=C, mu=mu)
    ax.plot([s[0], end], [s[0], end], ":", color="0.5", label="s")
    ax.plot(s, below, color=canvas.colour(0), lw=2, label="prox(s)")
    if jumps:
        ax.plot([threshold, end], [threshold, end], color=canvas.colour(0), lw=2)
        tie = [threshold, threshold], [below[-1], above[-1]]
        ax.plot(*tie, "o", color=canvas.colour(1), label=f"both, at s = {threshold:.3g}")
    ax.set(xlabel="s", ylabel="prox(s)", title=f"step × C = {reach:g}, μ = {mu:g}")
    ax.legend(fontsize="small", frameon=False)
    return ax


def plot_margin_path(
    X: Any,
    y: ArrayLike,
    *,
    Cs: Sequence[float] | None = None,
    budgets: Sequence[float] | None = None,
    ax: Any = None,
    **options: Any,
) -> Any:
    """Draw the margin 1/|w| of two classes against each of `Cs`, or of `budgets`.

    `options` go to `SVC` or `MaxMarginClassifier`; the kernel is linear unless they say otherwise.
    """
    if (Cs is None) == (budgets is None):
        raise ValueError("Give either Cs or budgets.")
    if (n_classes := len(np.unique(y))) != 2:
        raise ValueError(f"y must hold two classes, not {n_classes}.")
    name, estimator = ("budget", MaxMarginClassifier) if Cs is None else ("C", SVC)
    values = np.sort(np.asarray(budgets if Cs is None else Cs, dtype=np.float64))
    options = {"kernel": "linear"} | options
    models = (estimator(**options | {name: value}).fit(X, y) for value in values)
    margins = [model.certificate_.margin for model in models]
    ax = canvas.axes_or_new(ax)
    ax.plot(values, margins, "o-", color=canvas.colour(0), markersize=3)
    if values[-1] == math.inf:
        ax.axhline(margins[-1], color=canvas.INK, linestyle="--", lw=0.8, label="hard margin")
        ax.legend(fontsize="small", frameon=False)
    ax.set(xlabel=name, ylabel="margin 1/|w|", xscale="linear" if Cs is None else "log")
    ax.set_ylim(bottom=0)
    return ax
