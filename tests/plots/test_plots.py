import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from ramp_oracles import linear_hinge, noisy_blobs
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from rampsvm import SVC, Hyperplane, RampSVC, prox
from rampsvm.plots import plot_boundary, plot_losses, plot_margin_path, plot_plane, plot_prox
from rampsvm.plots.plane import _section


@pytest.fixture
def ax():
    return Figure().add_subplot()


def drawn(ax):
    ax.figure.draw_without_rendering()
    return {artist.get_label(): artist for artist in [*ax.collections, *ax.lines]}


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_boundary_marks_the_models_rows_and_slack_ends_on_the_margins(ax, kernel):
    X, y = noisy_blobs(0, n=80, gap=1.5)
    model = RampSVC(kernel=kernel, mu=1.5).fit(X, y)
    artists = drawn(plot_boundary(model, X, y, ax=ax))
    np.testing.assert_array_equal(artists["support vector"].get_offsets(), X[model.support_])
    np.testing.assert_array_equal(artists["outlier"].get_offsets(), X[model.outliers_])
    starts, ends = np.array(artists["slack"].get_segments()).transpose(1, 0, 2)
    signs = [y[(start == X).all(axis=1)][0] for start in starts]
    np.testing.assert_allclose(model.decision_function(ends), signs, atol=1e-2)


def test_boundary_takes_a_pipeline_and_column_names_that_are_not_mathematics(ax):
    X, y = noisy_blobs(0)
    table = pd.DataFrame(X * [1, 1000], columns=["$_^ or $", "mass"])
    model = make_pipeline(StandardScaler(), SVC()).fit(table, y)
    assert "slack" in drawn(plot_boundary(model, table, y, ax=ax))
    assert ax.get_ylabel() == "mass"


def test_boundary_draws_several_classes(ax):
    X, y = load_iris(return_X_y=True)
    artists = drawn(plot_boundary(SVC().fit(X[:, 2:], y), X[:, 2:], y, ax=ax))
    assert [len(artists[f"class {k}"].get_offsets()) for k in range(3)] == [50, 50, 50]


def test_a_constant_model_has_no_boundary(ax):
    X, y = np.array([[0.0, 0], [1, 1], [0, 1], [1, 0]]), np.array([0, 0, 1, 1])
    model = SVC(kernel="linear").fit(X, y, sample_weight=[2, 2, 1, 1])
    assert "boundary" not in drawn(plot_boundary(model, X, y, ax=ax))


def test_wrong_rows_and_axes_are_refused(ax):
    X, y = noisy_blobs(0, d=3)
    with pytest.raises(ValueError, match="3 columns, but 2"):
        plot_boundary(SVC().fit(X, y), X, y, ax=ax)
    with pytest.raises(ValueError, match="fitted to"):
        plot_boundary(SVC().fit(X[:, :2], y), X[:5, :2], y[:5], ax=ax)
    with pytest.raises(ValueError, match="three-dimensional"):
        plot_plane(Hyperplane([1, 1, 1]), X, y, ax=ax)


@pytest.mark.parametrize("normal", [[1, 2, -1], [0, 0, 1], [1, 0, 0]])
def test_planes_of_any_direction_are_drawn(normal):
    ax = Figure().add_subplot(projection="3d")
    artists = drawn(plot_plane(Hyperplane(normal, -0.1), *noisy_blobs(0, d=3), ax=ax))
    assert {"boundary", "margin"} <= set(artists)


def test_a_linear_model_stands_for_its_plane():
    X, y = noisy_blobs(0, d=3)
    ax = Figure().add_subplot(projection="3d")
    assert "boundary" in drawn(plot_plane(SVC(kernel="linear").fit(X, y), X, y, ax=ax))


def test_a_diagonal_section_of_a_cube_is_a_regular_hexagon():
    corners = _section(Hyperplane([1, 1, 1]), -np.ones(3), np.ones(3))
    sides = np.linalg.norm(corners - np.roll(corners, 1, axis=0), axis=1)
    np.testing.assert_allclose(sides, [np.sqrt(2)] * 6)


def test_losses_level_off_at_mu(ax):
    artists = drawn(plot_losses(mus=[np.inf, 1.5], ax=ax))
    assert np.interp([-1, 1, 3], *artists["hinge"].get_data()).tolist() == [0, 1, 3]
    assert np.interp([-1, 1, 3], *artists["ramp, μ = 1.5"].get_data()).tolist() == [0, 1, 1.5]


@pytest.mark.parametrize(("step", "mu"), [(1, 1), (5, 1), (1, np.inf)])
def test_the_drawn_prox_is_the_prox(ax, step, mu):
    corners, values = drawn(plot_prox(step=step, mu=mu, ax=ax))["prox(s)"].get_data()
    s = np.linspace(corners[0], corners[-1], 50, endpoint=False)
    np.testing.assert_allclose(np.interp(s, corners, values), prox(s, step=step, mu=mu), atol=1e-12)


@pytest.mark.parametrize(
    ("option", "oracle", "values"), [("Cs", "cost", [0.01, 1]), ("budgets", "budget", [25, 35])]
)
def test_margin_path(ax, option, oracle, values):
    X, y = noisy_blobs(0)
    margins = plot_margin_path(X, y, ax=ax, **{option: values}).lines[0].get_ydata()
    expected = [1 / np.linalg.norm(linear_hinge(X, y, **{oracle: v})[0]) for v in values]
    np.testing.assert_allclose(margins, expected, rtol=5e-3)


def test_an_infinite_cost_is_drawn_as_the_hard_margin(ax):
    artists = drawn(plot_margin_path([[0], [3]], [0, 1], Cs=[0.01, np.inf], ax=ax))
    assert artists["hard margin"].get_ydata() == pytest.approx([1.5, 1.5])
