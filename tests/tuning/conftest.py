import numpy as np
import pytest
from sklearn.datasets import make_classification


@pytest.fixture
def noisy():
    """Makes overlapping classes, with a tenth of the labels drawn at random."""

    def make(n_rows=240, n_classes=2, seed=0):
        X, y = make_classification(
            n_rows,
            5,
            n_informative=4,
            n_redundant=0,
            n_classes=n_classes,
            flip_y=0.1,
            random_state=seed,
        )
        return np.ascontiguousarray(X), y

    return make
