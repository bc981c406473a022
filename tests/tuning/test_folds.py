import math

import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold

from rampsvm import SVC, RampSVC
from rampsvm.models.training import TrainingSet
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import Workers
from rampsvm.selection.folds import FoldPath, Setting, fit_folds
from rampsvm.selection.splitting import Fold, check_groups, deal_folds
from rampsvm.selection.validation import CrossValidation

CS = (0.3, 1.0, 4.0)


def fixed_folds(n_rows):
    return [Fold(*rows) for rows in KFold(4, shuffle=True, random_state=0).split(range(n_rows))]


def scores_out_of_fold(model, X, y, way, folds=None):
    """By row and binary problem, at the last of `CS`."""
    options = model._fit_options()
    training = TrainingSet.from_labels(X, y, None, options.class_weight)
    validation, engines = (
        CrossValidation.of(options, training, 1),
        options.engines(training, Clock()),
    )
    folds, mus = folds or fixed_folds(len(y)), (getattr(model, "mu", math.inf),)
    saw_every_label = SVC(kernel=model.kernel).fit(X, y)
    start = validation.solutions_of(saw_every_label.parts_, 1.0)
    if way == "all folds":
        models = fit_folds(validation, folds, engines, Setting(CS[-1], mus, start))
    else:
        paths = [FoldPath(validation, fold, engines, Workers()) for fold in folds]
        for path in paths:
            path.fit([Setting(CS[0], mus, start)])
        models = [path.fit([Setting(C, mus) for C in CS[1:]])[-1] for path in paths]
    rows = np.concatenate([fold.test for fold in folds])
    return np.concatenate([model.scores() for model in models])[np.argsort(rows)]


@pytest.mark.parametrize("way", ["all folds", "path"])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_scores_are_those_of_separate_fits(noisy, way, kernel, n_classes):
    X, y = noisy(n_classes=n_classes)
    X[200:] = X[:40]  # copies and twins, on both sides of the folds
    options = {"kernel": kernel, "gamma": 0.2, "class_weight": "balanced", "tol": 1e-5}
    scores = scores_out_of_fold(SVC(**options), X, y, way)
    for fold in fixed_folds(len(y)):
        peer = sklearn.svm.SVC(C=CS[-1], decision_function_shape="ovo", **options)
        expected = peer.fit(X[fold.train], y[fold.train]).decision_function(X[fold.test])
        assert_allclose(scores[fold.test], expected.reshape(len(fold.test), -1), atol=3e-3)


@pytest.mark.parametrize("way", ["all folds", "path"])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("mu", [math.inf, 2.0, 1.0])
@pytest.mark.parametrize(("n_classes", "multi_class"), [(2, "ovo"), (3, "ovo"), (3, "ovr")])
def test_a_label_does_not_reach_its_own_score(noisy, way, kernel, mu, n_classes, multi_class):
    X, y = noisy(160, n_classes)
    X[140:], y[150:] = X[:20], y[10:20]
    options = {"class_weight": "balanced", "gamma": 0.3, "multi_class": multi_class, "tol": 1e-5}
    model = RampSVC(kernel=kernel, mu=mu, **options)
    folds = dealt(X, y, 4) if multi_class == "ovr" or n_classes == 2 else None
    before = scores_out_of_fold(model, X, y, way, folds)
    for row in (3, 15, 77):  # perhaps a twin, a copy, and a row by itself
        changed = y.copy()
        changed[row] = (y[row] + 1) % n_classes
        after = scores_out_of_fold(model, X, changed, way, folds)
        assert_allclose(after[row], before[row], atol=2e-3)
        assert np.abs(after - before).max() > 0.01  # the other folds did see it


def test_a_small_C_is_solved_to_the_scale_of_its_scores(noisy):
    X, y = noisy()
    model = SVC(C=1e-4, gamma=0.2)
    options = model._fit_options()
    training = TrainingSet.from_labels(X, y, None, options.class_weight)
    [fold] = fixed_folds(len(y))[:1]
    validation, engines = (
        CrossValidation.of(options, training, 30),
        options.engines(training, Clock()),
    )
    scores = fit_folds(validation, [fold], engines, Setting(model.C))[0].scores()[:, 0]
    peer = sklearn.svm.SVC(C=model.C, gamma=0.2, tol=1e-9).fit(X[fold.train], y[fold.train])
    assert np.corrcoef(scores, peer.decision_function(X[fold.test]))[0, 1] > 0.99


def dealt(X, y, n_folds=5, weights=None, **options):
    return deal_folds(TrainingSet.from_labels(X, y, weights), n_folds, **options)


def test_dealt_folds_are_stratified_and_keep_copies_together(noisy):
    X, y = noisy(300, 3)
    X[250:] = X[:50]
    weights = np.r_[np.ones(100), np.zeros(5), np.ones(195)]
    folds = dealt(X, y, weights=weights)
    assert_array_equal(np.sort(np.concatenate([f.test for f in folds])), weights.nonzero()[0])
    for fold in folds:
        assert not {tuple(x) for x in X[fold.test]} & {tuple(x) for x in X[fold.train]}
        assert np.abs(np.bincount(y[fold.test]) - np.bincount(y) / 5).max() <= 6


def test_folds_follow_the_seed_and_not_the_order_of_rows(noisy):
    X, y = noisy()
    order = np.random.default_rng(0).permutation(len(y))
    assert set(dealt(X, y)[0].test) == set(order[dealt(X[order], y[order])[0].test])
    assert set(dealt(X, y)[0].test) != set(dealt(X, y, random_state=1)[0].test)


@pytest.mark.parametrize("every_class", [False, True])
def test_no_fold_trains_on_a_row_that_it_tests(every_class):
    rng = np.random.default_rng(0)
    X, y = rng.integers(2, size=(200, 3)).astype(float), np.r_[2, rng.integers(2, size=199)]
    folds = dealt(X, y, weights=np.full(200, 10), every_class=every_class)
    assert all(sorted([*fold.train, *fold.test]) == list(range(200)) for fold in folds)
    assert set(np.concatenate([fold.test for fold in folds])) == set(range(200))


def test_a_fit_that_is_cut_off_does_not_start_from_held_out_labels():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 30)), rng.integers(2, size=200)
    scores = scores_out_of_fold(SVC(max_iter=1), X, y, "all folds")
    assert np.mean((scores[:, 0] > 0) == y) < 0.62


def test_groups_stay_together(noisy):
    X, y = noisy()
    y[0] = 2
    names = np.array([f"patient {k // 6}" for k in range(len(y))], dtype=object)
    for fold in dealt(X, y, groups=check_groups(names, len(y))):
        assert not set(names[fold.test]) & set(names[fold.train])
    with pytest.raises(ValueError, match="two groups"):
        dealt(X, y, groups=check_groups(np.zeros(len(y)), len(y)))
    with pytest.raises(ValueError, match="groups has shape"):
        check_groups([1, 2], 3)
