import numpy as np

from rampsvm.theory.roles import ROLES, assign_roles

SIGN = np.array([1.0, -1, 1, -1, 1])
SCORE = SIGN * [1.5, 0.9999, 0.25, -0.5, -3]


def test_each_role():
    roles = assign_roles(SCORE, SIGN, np.array([0, 0.3, 1, 1, 0]), mu=2, tol=1e-3)
    assert tuple(roles.role) == ROLES
    np.testing.assert_allclose(roles.slack, [0, 1e-4, 0.75, 1.5, 4])
    assert roles.is_support.tolist() == [False, True, True, True, False]
    assert roles.to_frame().role.value_counts().to_dict() == roles.counts == dict.fromkeys(ROLES, 1)


def test_hinge_has_no_outliers():
    roles = assign_roles(SCORE, SIGN, np.array([0, 0.3, 1, 1, 1]), mu=np.inf, tol=1e-3)
    assert roles.role[-1] == "misclassified"


def test_a_kept_row_on_the_kink_is_no_outlier():
    roles = assign_roles(-np.ones(2), np.ones(2), np.array([0.0, 1]), mu=2, tol=1e-3)
    assert roles.role.tolist() == ["outlier", "misclassified"]
