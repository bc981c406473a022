"""Figures 12.2 and 12.3 of The Elements of Statistical Learning, second edition."""

import numpy as np
import pytest
from shared_data import data_path

from rampsvm import SVC


@pytest.mark.parametrize(
    ("options", "training_error", "test_error", "support_share"),
    [
        ({"kernel": "linear", "C": 10000}, 0.270, 0.288, 0.62),
        ({"kernel": "linear", "C": 0.01}, 0.26, 0.30, 0.85),
        ({"kernel": "poly", "degree": 4, "gamma": 1, "coef0": 1}, 0.180, 0.245, None),
        ({"kernel": "rbf", "gamma": 1}, 0.160, 0.218, None),
    ],
)
def test_the_mixture_example(options, training_error, test_error, support_share):
    data = np.load(data_path("esl_mixture.npz"))
    X, y, chance = data["X"], data["y"], data["prob"]
    model = SVC(**options).fit(X, y)
    wrong = np.where(model.predict(data["xnew"]) == 1, 1 - chance, chance)
    assert 1 - model.score(X, y) == pytest.approx(training_error, abs=0.002)
    assert data["marginal"] @ wrong == pytest.approx(test_error, abs=0.002)
    if support_share:
        assert len(model.support_) / len(y) == pytest.approx(support_share, abs=0.02)
