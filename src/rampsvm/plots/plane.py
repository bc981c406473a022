"""A plane among labelled rows, in three dimensions."""

from itertools import combinations, product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rampsvm.plots import canvas
from rampsvm.runtime.arrays import Floats
from rampsvm.theory.hyperplane import Hyperplane


def plot_plane(
    plane: Any,
    X: Any,
    y: ArrayLike,
    *,
    ax: Any = None,
    margins: bool = True,
    legend: bool = True,
) -> Any:
    """Draw a `Hyperplane`, or that of a fitted linear model, and rows of three columns.

    `margins` adds the planes f = ±1. An `ax` must have been made with `projection="3d"`. The view
    looks almost along the plane, so that the two sides can be told apart.
    """
    from mpl_toolkits.mplot3d.art3d import Poly3DCollection  # type: ignore[import-untyped]

    if not isinstance(plane, Hyperplane):
        plane = Hyperplane(plane.coef_, plane.intercept_)
    points, labels = canvas.labelled_points(X, y, 3)
    ax = canvas.axes_or_new(ax, "3d")
    if ax.name != "3d":
        raise ValueError("ax must be three-dimensional: make it with projection='3d'.")
    low, high = canvas.frame(points)
    for level in (-1, 0, 1) if margins else (0,):
        corners = _section(Hyperplane(plane.normal, plane.intercept - level), low, high)
        if len(corners) >= 3:
            style = (
                {"facecolor": "#00000000", "linestyle": "--"}
                if level
                else {"facecolor": "#80808050"}
            )
            label = {0: "boundary", 1: "margin"}.get(level)
            ax.add_collection3d(
                Poly3DCollection([corners], edgecolor=canvas.INK, lw=0.8, label=label, **style)
            )
    canvas.scatter_classes(ax, points, labels, np.unique(labels))
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), zlim=(low[2], high[2]))
    ax.set_box_aspect((1, 1, 1), zoom=0.88)
    ax.set_proj_type("ortho")
    ax.locator_params(nbins=4)
    ax.view_init(*_grazing_view(plane.normal * (high - low)))
    canvas.name_axes(ax, X, 3)
    if legend:
        ax.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def _section(plane: Hyperplane, low: Floats, high: Floats) -> Floats:
    """The corners, in order, of the polygon that the plane cuts from a box."""
    box = np.array(list(product(*zip(low, high, strict=True))))
    score = plane.decision_function(box)
    corners = np.array(
        [
            box[i] + (box[j] - box[i]) * score[i] / (score[i] - score[j])
            for i, j in combinations(range(8), 2)
            if (i ^ j).bit_count() == 1 and (score[i] > 0) != (score[j] > 0)
        ]
    )
    if not len(corners):
        return corners
    flat = np.linalg.svd(corners - corners.mean(axis=0))[0]
    return corners[np.argsort(np.arctan2(flat[:, 0], flat[:, 1]))]


def _grazing_view(normal: Floats) -> tuple[float, float]:
    """The elevation and azimuth, in degrees, from which the plane is seen at a shallow angle."""
    elevation, azimuth = (angle.ravel() for angle in np.mgrid[8:30:2, -180:180:2])
    up, around = np.radians(elevation), np.radians(azimuth)
    eye = np.c_[np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)]
    facing = np.abs(eye @ normal) / np.linalg.norm(normal)
    # Among views that graze it, prefer one from which no axis is seen end on.
    best = np.argmin(np.abs(facing - 0.12) - 0.05 * np.abs(np.sin(2 * around)))
    return float(elevation[best]), float(azimuth[best])
