import numpy as np
import pytest
import scipy.sparse as sp

from rampsvm import Hyperplane


def test_a_line_in_the_plane():
    line = Hyperplane([2, 3], 1)
    np.testing.assert_allclose(line.normalized().normal, [0.555, 0.832], atol=5e-4)
    assert line.side([[1, 1], [1, -1], [-1, -1]]).tolist() == [1, 0, -1]
    assert (-line).side([1, 1]) == -1
    assert line.signed_distance([0, 0]) == pytest.approx(13**-0.5)


@pytest.mark.parametrize("n_features", [1, 2, 3, 40])
def test_projection_is_the_nearest_point_of_the_hyperplane(n_features):
    rng = np.random.default_rng(n_features)
    normal, X = rng.normal(size=n_features), rng.normal(size=(30, n_features))
    plane = Hyperplane(normal, 0.7)
    least_move = np.linalg.lstsq(normal[None], -(X @ normal + 0.7)[None])[0].T
    np.testing.assert_allclose(plane.project(X), X + least_move, atol=1e-12)
    np.testing.assert_allclose(plane.project(sp.csr_array(X)), X + least_move, atol=1e-12)
    np.testing.assert_allclose(plane.project(X[0]), X[0] + least_move[0], atol=1e-12)
    np.testing.assert_allclose(abs(plane.signed_distance(X)), np.linalg.norm(least_move, axis=1))


def test_margin_is_the_least_distance_on_the_right_side():
    point, X = Hyperplane(2.0, -2), [[-1], [0.5], [4]]
    assert point.margin(X, [-1, -1, 1]) == point.margin(X, ["no", "no", "yes"]) == 0.5
    assert point.margin(X, [0, 1, 1]) == -0.5
    assert point.separates(X, [False, False, True])
    assert not point.separates(X, [0, 1, 1])
    assert not point.separates([[1], [2]], [-1, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Hyperplane([0, 0], 1), "normal is zero"),
        (lambda: Hyperplane([1, np.nan], 1), "finite"),
        (lambda: Hyperplane(np.eye(2), [0, 0]), "one vector"),
        (lambda: Hyperplane([1, 2]).side([[1, 2, 3]]), "3 columns"),
        (lambda: Hyperplane([1]).margin([[1], [2], [3]], [0, 1, 2]), "two classes"),
        (lambda: Hyperplane([1]).margin([[1], [2]], [1]), "one label a row"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_point_on_a_line_may_be_a_number():
    point = Hyperplane(2, -4)
    assert (point.side(3), point.signed_distance(0), point.project(7)) == (1, -2, 2)
