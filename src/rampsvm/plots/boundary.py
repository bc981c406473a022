"""A fitted model over its training rows, in two dimensions."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from rampsvm.plots import canvas
from rampsvm.runtime.arrays import Floats
from rampsvm.theory.inputs import dense

_GRID = 250


def plot_boundary(
    model: Any, X: Any, y: ArrayLike, *, ax: Any = None, slack: bool = True, legend: bool = True
) -> Any:
    """Draw the boundary, margins, support vectors, slack and outliers of a two-column model.

    `X` and `y` are the rows that `model` was fitted to; it may also be a pipeline that ends in
    one. Each slack line runs from a support vector to the nearest point of its class's margin.
    With more than two classes, the predicted regions stand in for margins and slack.
    """
    from matplotlib.collections import LineCollection

    points, labels = canvas.labelled_points(X, y, 2)
    classifier = model[-1] if hasattr(model, "steps") else model
    support, classes = classifier.support_, classifier.classes_
    outliers = getattr(classifier, "outliers_", support[:0])
    if np.r_[support, outliers].max(initial=0) >= len(points) or not np.isin(labels, classes).all():
        raise ValueError("X and y must be the rows that the model was fitted to.")

    ax = canvas.axes_or_new(ax)
    low, high = canvas.frame(points)
    if not (
        ax.get_autoscalex_on() or ax.get_autoscaley_on()
    ):  # fill the limits that the caller, or a shared axis, has set
        view = np.array([ax.get_xlim(), ax.get_ylim()])
        low, high = np.minimum(low, view.min(axis=1)), np.maximum(high, view.max(axis=1))
    mesh = np.meshgrid(*np.linspace(low, high, _GRID).T)
    grid = _as_fitted(model, np.reshape(mesh, (2, -1)).T)
    if len(classes) > 2:
        _draw_regions(ax, mesh, np.searchsorted(classes, model.predict(grid)), len(classes))
    else:
        margins = _draw_margins(ax, mesh, model.decision_function(grid).reshape(_GRID, _GRID))
        if slack and len(support):
            sign = np.where(labels[support] == classes[1], 1.0, -1.0)
            score = model.decision_function(_as_fitted(model, points[support]))
            short = sign * score < 1 - classifier.tol
            lines = _slack_lines(model, points[support][short], sign[short], score[short], margins)
            if len(lines):
                ax.add_collection(LineCollection(list(lines), colors="0.5", lw=0.7, label="slack"))

    canvas.scatter_classes(ax, points, labels, classes)
    ring = {"s": 4 * canvas.marker_area(len(points)), "zorder": 4}
    if len(support):
        style = {"facecolors": "none", "edgecolors": canvas.INK, "linewidths": 0.7}
        ax.scatter(*points[support].T, label="support vector", **style, **ring)
    if len(outliers):
        ax.scatter(*points[outliers].T, label="outlier", marker="x", c="#c00000", lw=1.1, **ring)
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    if 1 / 3 < (high[0] - low[0]) / (high[1] - low[1]) < 3:  # so that right angles look right
        ax.set_aspect("equal")
    canvas.name_axes(ax, X, 2)
    if legend:
        ax.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def _as_fitted(model: Any, points: Floats) -> Any:
    """The points as a table with the column names that the model was fitted with, if any."""
    if not hasattr(model, "feature_names_in_"):
        return points
    import pandas as pd

    return pd.DataFrame(points, columns=model.feature_names_in_)


def _draw_regions(ax: Any, mesh: Any, predicted: Any, n_classes: int) -> None:
    for number in range(n_classes):
        region = 1.0 * (predicted == number).reshape(_GRID, _GRID)
        ax.contourf(*mesh, region, levels=[0.5, 1.5], colors=[canvas.colour(number)], alpha=0.15)


def _draw_margins(ax: Any, mesh: Any, score: Floats) -> dict[int, Floats]:
    """Draw f = 0 and f = ±1, and return points along each margin that is in view."""
    sides = [canvas.colour(0), canvas.colour(1)]
    ax.contourf(*mesh, np.clip(score, -1, 1), levels=[-2, 0, 2], colors=sides, alpha=0.1)
    margins = {}
    for level, style, label in ((0, "-", "boundary"), (-1, "--", "margin"), (1, "--", None)):
        if score.min() < level < score.max():
            width = 0.8 if level else 1.5
            contour = ax.contour(
                *mesh, score, levels=[level], colors=canvas.INK, linestyles=style, linewidths=width
            )
            margins[level] = np.concatenate(contour.allsegs[0])
            ax.plot([], [], style, color=canvas.INK, lw=width, label=label)
    return margins


def _slack_lines(
    model: Any, points: Floats, sign: Floats, score: Floats, margins: dict[int, Floats]
) -> Floats:
    ends = np.full_like(points, np.nan)
    if getattr(model, "kernel", None) == "linear":  # exact, even where the margin is out of view
        w = dense(model.coef_)[0]
        if w.any():
            ends = points + np.outer(sign - score, w / (w @ w))
    else:
        for side in margins.keys() - {0}:
            nearest = KDTree(margins[side]).query(points[sign == side])[1]
            ends[sign == side] = margins[side][nearest]
    return np.stack([points, ends], axis=1)[np.isfinite(ends[:, 0])]
