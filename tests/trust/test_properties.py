import numpy as np
import pytest

from rampsvm import SVC, RampSVC
from random_problems import confirm, draw_case, fit_and_confirm


@pytest.mark.parametrize("seed", range(300))
def test_every_fit_ends_with_a_true_certificate_or_a_reason(seed):
    fit_and_confirm(draw_case(seed))


@pytest.mark.parametrize("model", [SVC(), RampSVC(kernel="linear")])
def test_the_check_catches_a_certificate_for_other_labels(model):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 2)), np.arange(40) % 2
    X[:, 0] += 3 * y
    confirm(model.fit(X, y), X, y)
    y[model.support_[0]] ^= 1
    with pytest.raises(AssertionError, match="claims KKT"):
        confirm(model, X, y)
