"""Pictures. Each function draws on the `ax` that it is given, or on a new one, and returns it."""

from rampsvm.plots.boundary import plot_boundary
from rampsvm.plots.curves import plot_losses, plot_margin_path, plot_prox
from rampsvm.plots.plane import plot_plane

__all__ = ["plot_boundary", "plot_losses", "plot_margin_path", "plot_plane", "plot_prox"]
