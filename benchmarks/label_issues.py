"""`find_label_issues` against cleanlab, on flipped labels and on natural errors.

python -m benchmarks.label_issues [flips] [natural]
"""

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC


def flipped_one_way(y, fraction, seed=0):
    """In every other class, a fraction of the labels moves to the next class."""
    rng = np.random.default_rng(seed)
    n_classes = y.max() + 1
    moves = (y % 2 == seed % 2) & (rng.random(len(y)) < fraction)
    return (y + moves) % n_classes


PEERS = {
    "logistic": lambda: LogisticRegression(max_iter=1000),
    "SVC": lambda: CalibratedClassifierCV(SVC(), ensemble=False),
    "trees": lambda: HistGradientBoostingClassifier(early_stopping=True, random_state=0),
}
