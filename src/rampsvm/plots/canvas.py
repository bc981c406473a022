"""What the pictures share: axes, colours and the scatter of labelled rows."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rampsvm.runtime.arrays import Floats
from rampsvm.theory.inputs import check_rows, dense

# Okabe and Ito's colours, which stay distinct under colour blindness.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442")
_MARKERS = "os^Dv"
INK = "#222222"


def colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]


def axes_or_new(ax: Any, projection: str | None = None) -> Any:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.figure(layout="constrained").add_subplot(projection=projection)


def labelled_points(X: Any, y: ArrayLike, n_features: int) -> tuple[Floats, NDArray[Any]]:
    points, labels = check_rows(X, n_features), np.asarray(y)
    if labels.shape != points.shape[:1]:
        raise ValueError(f"y must have shape {points.shape[:1]}, not {labels.shape}.")
    return dense(points), labels


def frame(points: Floats) -> tuple[Floats, Floats]:
    """The corners of a box a little larger than the points."""
    low, high = points.min(axis=0), points.max(axis=0)
    padding = np.where(high > low, 0.08 * (high - low), 1.0)
    return low - padding, high + padding


def marker_area(n_rows: int) -> float:
    return float(np.clip(3000 / n_rows, 3, 20))


def scatter_classes(ax: Any, points: Floats, labels: NDArray[Any], classes: NDArray[Any]) -> None:
    for number, label in enumerate(classes):
        ax.scatter(
            *points[labels == label].T,
            s=marker_area(len(points)),
            color=colour(number),
            marker=_MARKERS[number % len(_MARKERS)],
            linewidths=0,
            label=plain(f"class {label}"),
            zorder=3,
        )


def name_axes(ax: Any, X: Any, n_features: int) -> None:
    names = getattr(X, "columns", ["x₁", "x₂", "x₃"][:n_features])
    ax.set(**{f"{axis}label": plain(name) for axis, name in zip("xyz", names, strict=False)})


def plain(text: object) -> str:
    """Keep matplotlib from reading dollar signs as mathematics."""
    return str(text).replace("$", r"\$")
