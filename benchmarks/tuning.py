"""`RampSVCCV(mus=[inf])` against `GridSearchCV` on the same grid, folds and cores.

python -m benchmarks.tuning [SET ...]
"""

import math
import statistics
import sys
from functools import partial

import numpy as np
import sklearn.svm
import sklearnex.svm
from joblib import cpu_count
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from threadpoolctl import threadpool_limits

from benchmarks.common import prepared, print_header, print_row, timed
from rampsvm import RampSVCCV

# The rows to train on, kept to what the peers finish in seconds. Up to 10,000 others are the test.
SETS = {
    "pima": 500,
    "oj": 700,
    "spambase": 3000,
    "satellite": 3000,
    "letter": 4000,
    "covertype_15k": 3000,
    "magic": 6000,
    "cod_rna": 6000,
    "a9a": 5000,
}
CS = 4.0 ** np.arange(-1, 5)
GAMMAS = 4.0 ** np.arange(-3, 2)  # times "scale"
# The search gives each core its own fits, so a peer's fit takes one thread.
PEERS = {
    "scikit-learn": (sklearn.svm.SVC, np.float64),
    "intelex": (partial(sklearnex.svm.SVC, n_jobs=1), np.float64),
    "intelex, float32": (partial(sklearnex.svm.SVC, n_jobs=1), np.float32),
}


def fastest_peer(X, y, gammas):
    """By three fits and predictions along the grid's diagonal."""

    def seconds(name):
        model, dtype = PEERS[name]
        data, held_out = X.astype(dtype), len(y) // 5

        def work():
            for C, gamma in zip(CS[::-2], gammas[::2], strict=True):
                model(C=C, gamma=gamma).fit(data[held_out:], y[held_out:]).predict(data[:held_out])

        with threadpool_limits(1):
            return timed(work, seconds=0.2)[0]

    return min(PEERS, key=seconds)


def compare(name, rows):
    X, y = prepared(name, rows + 10_000)
    X, y, X_test, y_test = X[:rows], y[:rows], X[rows:], y[rows:]
    gammas = GAMMAS / (X.shape[1] * X.var())
    folds = list(StratifiedKFold(5).split(X, y))
    peer = fastest_peer(X, y, gammas)
    model, dtype = PEERS[peer]
    search = GridSearchCV(model(), {"C": CS, "gamma": gammas}, cv=folds, n_jobs=cpu_count())
    theirs, _ = timed(lambda: search.fit(X.astype(dtype), y))
    tuner = RampSVCCV(Cs=CS, gammas=gammas, mus=[math.inf], cv=folds)
    unpruned, _ = timed(lambda: tuner.set_params(prune=False).fit(X, y), seconds=0.3)
    ours, _ = timed(lambda: tuner.set_params(prune=True).fit(X, y))
    accuracies = 100 * search.score(X_test.astype(dtype), y_test), 100 * tuner.score(X_test, y_test)
    speeds = theirs / ours, theirs / unpruned
    print_row(name, rows, peer, theirs, ours, *speeds, *(f"{a:.2f}" for a in accuracies))
    return *speeds, accuracies[1] - accuracies[0]


def main(names):
    X, y = prepared("heart")
    for model, _ in PEERS.values():  # start the peers' worker processes before any timing
        GridSearchCV(model(), {"C": CS}, n_jobs=cpu_count()).fit(X, y)
    RampSVCCV(mus=[math.inf]).fit(*prepared("satellite", 1000))
    print_header(
        "Data",
        "Rows",
        "Faster peer",
        "GridSearchCV (s)",
        "RampSVCCV (s)",
        "Speed-up",
        "With `prune=False`",
        "Its accuracy",
        "Ours",
    )
    pruned, unpruned, gains = zip(*(compare(name, SETS[name]) for name in names), strict=True)
    print(
        f"\nGeometric mean {statistics.geometric_mean(pruned):.1f}x "
        f"({statistics.geometric_mean(unpruned):.1f}x with prune=False); test accuracy "
        f"{statistics.mean(gains):+.2f} points on average, {min(gains):+.2f} at worst."
    )


if __name__ == "__main__":
    main(sys.argv[1:] or SETS)
