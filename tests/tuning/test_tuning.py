import math
import time

import joblib
import numpy as np
import pytest
import sklearn
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import ttest_rel
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    ShuffleSplit,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from rampsvm import SVC, RampSVC, RampSVCCV
from rampsvm.kernels.cache import CachedPanels
from rampsvm.runtime.threads import Workers

HINGE = [math.inf]


def by_setting(results):
    pairs = zip(results["params"], results["mean_test_score"], strict=True)
    return {(params["C"], params["gamma"]): score for params, score in pairs}


@pytest.mark.parametrize(
    ("n_classes", "scoring", "cv"),
    [
        (2, None, StratifiedKFold(3)),
        (3, "balanced_accuracy", ShuffleSplit(3, test_size=0.3, random_state=0)),
        (2, "roc_auc", TimeSeriesSplit(3)),
        (3, "f1_macro", StratifiedKFold(3)),
    ],
)
def test_unpruned_scores_are_grid_searchs(noisy, n_classes, scoring, cv):
    X, y = noisy(n_classes=n_classes)
    y, weights = np.array(list("abc"))[y], np.random.default_rng(0).uniform(0.5, 2, len(y))
    Cs, gammas, shared = [0.5, 2.0, 30.0], [0.05, 0.5], {"cv": cv, "scoring": scoring}
    ours = RampSVCCV(Cs=Cs, gammas=gammas, mus=HINGE, prune=False, tol=1e-6, **shared)
    peer = GridSearchCV(
        sklearn.svm.SVC(tol=1e-6, break_ties=True), {"C": Cs, "gamma": gammas}, **shared
    )
    ours.fit(X, y, sample_weight=weights)
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = sklearn.metrics.get_scorer(scoring or "accuracy")
        peer.estimator.set_fit_request(sample_weight=True)
        peer.set_params(scoring=scorer.set_score_request(sample_weight=True))
        peer.fit(X, y, sample_weight=weights)
    assert by_setting(ours.cv_results_) == pytest.approx(by_setting(peer.cv_results_), abs=1e-3)
    assert ours.best_score_ == pytest.approx(peer.best_score_, abs=1e-3)


@pytest.mark.parametrize("scoring", [None, "roc_auc", "neg_log_loss"])
def test_pruning_saves_work_and_keeps_a_winner(noisy, scoring):
    X, y = noisy(1600)
    grid = {"Cs": [0.01, 0.1, 1, 10], "gammas": 3, "mus": HINGE}
    options = {**grid, "scoring": scoring, "refit": False}
    pruned, whole = (RampSVCCV(prune=p, **options).fit(X, y) for p in (True, False))
    counts = pruned.cv_results_["n_folds"]
    assert counts.sum() < 0.5 * whole.cv_results_["n_folds"].sum()
    assert_array_equal(np.isnan(pruned.cv_results_["mean_test_score"]), counts < 5)
    assert whole.cv_results_["mean_test_score"][pruned.best_index_] > whole.best_score_ - 0.005
    with pytest.raises(NotFittedError, match="refit=False"):
        pruned.predict(X)


@pytest.mark.parametrize("cv", [KFold(5), TimeSeriesSplit(5)])
def test_an_unusual_first_fold_prunes_nothing(noisy, cv):
    X, y = noisy(900)
    order = np.argsort(y, kind="stable") if isinstance(cv, KFold) else np.arange(len(y))
    model = RampSVCCV(Cs=[0.001, 1], gammas=3, mus=HINGE, cv=cv).fit(X[order], y[order])
    assert model.cv_results_["n_folds"].min() >= 4


def test_near_copies_in_a_group_are_not_independent_evidence(noisy):
    X, y = noisy(200)
    groups = np.repeat(np.arange(200), 4)
    X_many = X[groups] + 1e-6 * np.random.default_rng(0).normal(size=(800, 5))
    options = {"gammas": [0.2], "mus": [math.inf, 0.8]}
    once = RampSVCCV(Cs=[1], **options).fit(X, y).comparison_
    many = RampSVCCV(Cs=[0.25], **options).fit(X_many, y[groups], groups=groups).comparison_
    assert many.standard_error == pytest.approx(once.standard_error, rel=0.35)


def test_the_final_model_is_a_plain_fit_at_the_best_setting(noisy):
    X, y = noisy(n_classes=3)
    tuned = RampSVCCV().fit(X, y)
    kept = ~np.isin(np.arange(len(y)), tuned.screened_)
    expected = RampSVC(**tuned.best_params_).fit(X, y, kept)
    for model in (tuned, tuned.best_estimator_):
        assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-9)
        assert_array_equal(model.outliers_, expected.outliers_)
    assert tuned.certificate_.is_kkt


def far_cluster():
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1, 0], [200, 200, 40])
    return rng.normal(size=(440, 2)) + np.repeat([-2, 2, 40], [200, 200, 40])[:, None], y


def test_ramp_wins_against_a_far_cluster_and_says_so():
    X, y = far_cluster()
    model = RampSVCCV(kernel="linear").fit(X, y)
    assert model.best_params_["mu"] < math.inf
    assert "gamma" not in model.best_params_
    assert model.score(X[:400], y[:400]) > 0.98
    assert model.comparison_.verdict == "ramp"
    assert str(model.comparison_).startswith("Ramp loss beat hinge")


def test_the_comparison_is_a_paired_t_interval(noisy):
    X, y = noisy(400)
    options, cv = {"gamma": 0.2, "tol": 1e-6, "effort": 0}, StratifiedKFold(4)
    tuned = RampSVCCV(Cs=[1], gammas=[0.2], mus=[math.inf, 0.8], cv=cv, tol=1e-6, effort=0)
    comparison = tuned.fit(X, y).comparison_
    ramp, hinge = (
        1.0 * (cross_val_predict(RampSVC(mu=mu, **options), X, y, cv=cv) == y)
        for mu in (0.8, math.inf)
    )
    assert (ramp != hinge).any()
    expected = ttest_rel(ramp, hinge).confidence_interval()
    assert (comparison.low, comparison.high) == pytest.approx(expected, abs=4e-3)
    assert RampSVCCV(mus=HINGE).fit(X, y).comparison_ is None


def test_among_equals_the_smaller_model_and_then_hinge_wins():
    rng = np.random.default_rng(0)
    y = np.arange(200) % 2
    model = RampSVCCV().fit(rng.normal(size=(200, 2)) + 10 * y[:, None], y)
    results = model.cv_results_
    perfect = results["mean_test_score"] == 1
    assert perfect.sum() > 10
    assert results["mean_n_support"][model.best_index_] == results["mean_n_support"][perfect].min()
    assert model.best_params_["mu"] == math.inf


def test_a_rare_class_is_not_written_off_for_a_smaller_model():
    rng = np.random.default_rng(0)
    y = (np.arange(400) < 12).astype(int)
    model = RampSVCCV(Cs=[0.5], gammas=["scale"]).fit(rng.normal(size=(400, 3)) + y[:, None], y)
    assert model.n_support_.min() > 0


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_default_grids_follow_the_scale_of_the_features(noisy, kernel):
    X, y = noisy()
    small, large = (RampSVCCV(kernel=kernel, mus=HINGE).fit(X * s, y) for s in (1e-3, 1e3))
    assert small.score(X * 1e-3, y) == pytest.approx(large.score(X * 1e3, y), abs=0.05)
    assert small.best_score_ == pytest.approx(large.best_score_, abs=0.04)


def grouped():
    """Labels that can only be learnt by recognising the group."""
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 5)
    X = rng.normal(size=(60, 10))[groups] + 0.01 * rng.normal(size=(300, 10))
    return X, rng.integers(2, size=60)[groups], groups


@pytest.mark.parametrize("cv", [5, GroupKFold(4)])
def test_groups_reach_the_folds_and_the_calibration(cv):
    X, y, groups = grouped()
    model = RampSVCCV(cv=cv, Cs=[10], gammas=[0.1], probability=True)
    assert model.fit(X, y, groups=groups).best_score_ < 0.7
    assert model.predict_proba(X).max() < 0.9
    assert model.set_params(cv=5).fit(X, y).best_score_ > 0.95


def test_metadata_routing():
    X, y, groups = grouped()
    weights = np.random.default_rng(1).uniform(0, 2, len(y))
    options = {"cv": GroupKFold(3), "Cs": [1, 10], "gammas": [0.1]}
    direct = RampSVCCV(**options).fit(StandardScaler().fit_transform(X), y, weights, groups)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(
            StandardScaler().set_fit_request(sample_weight=False),
            RampSVCCV(**options).set_fit_request(sample_weight=True),
        )
        pipeline.fit(X, y, groups=groups, sample_weight=weights)
    assert pipeline[-1].best_score_ == direct.best_score_


@pytest.mark.parametrize("scoring", [None, "balanced_accuracy", "neg_log_loss", "roc_auc_ovr"])
def test_classes_with_one_and_two_rows(scoring):
    X, y = load_iris(return_X_y=True)
    X, y = np.vstack([X, [9, 6, 9, 5], [1, 6, 9, 0], [1, 6.2, 9, 0]]), np.append(y, [3, 4, 4])
    model = RampSVCCV(scoring=scoring, Cs=[1, 10], gammas=[0.1]).fit(X, y)
    assert np.isfinite(model.best_score_)
    assert_array_equal(model.predict(X[150:]), y[150:])


def test_leave_one_out_on_a_precomputed_kernel(noisy):
    X, y = noisy(40, 3)
    K = rbf_kernel(X, gamma=0.2)
    model = RampSVCCV(kernel="precomputed", Cs=[1], mus=HINGE, cv=LeaveOneOut(), tol=1e-6)
    expected = cross_val_predict(SVC(kernel="precomputed", tol=1e-6), K, y, cv=LeaveOneOut())
    assert model.fit(K, y).best_score_ == pytest.approx(np.mean(expected == y))


def test_max_time_keeps_the_best_so_far(noisy, monkeypatch):
    X, y = noisy()
    now, late = time.time(), []
    monkeypatch.setattr(time, "monotonic", lambda: now + 700 * (len(late) > 3))

    def scorer(model, X, y):
        late.append(True)
        return np.mean(model.predict(X) == y)

    model = RampSVCCV(scoring=scorer, max_time=1000, n_jobs=1).fit(X, y)
    assert model.cv_results_["n_folds"].max() == 1
    assert model.best_score_ == np.nanmax(model.cv_results_["mean_test_score"])
    assert model.certificate_.is_kkt


def test_no_time_at_all(noisy):
    with pytest.warns(ConvergenceWarning, match="before any candidate"):
        model = RampSVCCV(max_time=1e-9, refit=False, screen=False).fit(*noisy())
    assert math.isnan(model.best_score_)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"Cs": []}, "Cs must be"),
        ({"Cs": [1, math.inf]}, "Cs must be"),
        ({"gammas": ["wide"]}, "gammas must be"),
        ({"mus": [2, 0]}, "mus must be"),
        ({"cv": 1}, "'cv' parameter"),
        ({"cv": []}, "no fold"),
        ({"scoring": "best"}, "'scoring' parameter"),
        ({"scoring": lambda model, X, y: math.nan}, "NaN for every candidate"),
        ({"scoring": lambda model, X, y: model.predict(X[:1])}, "only ask about"),
    ],
)
def test_bad_options_leave_the_last_fit(noisy, options, message):
    X, y = noisy(60)
    model = RampSVCCV(Cs=2, gammas=2).fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(X, y)
    assert_array_equal(model.predict(X), before)


def assert_same_search(first, second):
    assert first.best_params_ == second.best_params_
    for name in ("mean_test_score", "n_folds", "mean_n_support"):
        assert_allclose(first.cv_results_[name], second.cv_results_[name], rtol=1e-12)


def test_threads_and_row_order_change_nothing(noisy):
    X, y = noisy(2200)
    options = {"Cs": [0.3, 3], "gammas": 3, "mus": [math.inf, 2], "cv": 3}
    one = RampSVCCV(n_jobs=1, **options).fit(X, y)
    assert_same_search(one, RampSVCCV(n_jobs=3, **options).fit(X[::-1], y[::-1]))


def test_a_dask_cluster_does_the_work_and_changes_nothing(noisy):
    distributed = pytest.importorskip("distributed")
    X, y = noisy(300, 3)
    options = {"Cs": [0.3, 3], "gammas": 3, "mus": HINGE, "cv": 3}
    local = RampSVCCV(**options).fit(X, y)
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with (
        cluster,
        distributed.Client(cluster),
        distributed.get_task_stream() as stream,
        joblib.parallel_config(backend="dask"),
    ):
        spread = RampSVCCV(**options).fit(X, y)
    assert_same_search(local, spread)
    assert len({task["worker"] for task in stream.data if "run_task" in task["key"]}) == 2


def test_a_scorer_that_declines_weights_does_not_get_them(noisy):
    X, y = noisy()
    weights = np.random.default_rng(0).uniform(0.1, 3, len(y))
    cv, grid = StratifiedKFold(3), {"Cs": [1], "gammas": [0.2], "mus": HINGE, "tol": 1e-6}
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = sklearn.metrics.get_scorer("f1").set_score_request(sample_weight=False)
        ours = RampSVCCV(scoring=scorer, cv=cv, **grid).fit(X, y, sample_weight=weights)
        svc = sklearn.svm.SVC(gamma=0.2, tol=1e-6).set_fit_request(sample_weight=True)
        peer = GridSearchCV(svc, {"C": [1]}, scoring=scorer, cv=cv).fit(X, y, sample_weight=weights)
    assert ours.best_score_ == pytest.approx(peer.best_score_)


def test_trials_side_by_side_share_cache_size(monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(900, 300)), rng.integers(2, size=900)
    shares, share_out = [], Workers.share_out

    def watched(self, work, items, at_once):
        shares.append(min(at_once, len(items)))
        return share_out(self, work, items, at_once)

    sizes, start = [], CachedPanels.__init__
    monkeypatch.setattr(Workers, "share_out", watched)
    monkeypatch.setattr(CachedPanels, "__init__", lambda *a: sizes.append(a[3]) or start(*a))
    options = {"Cs": [1], "gammas": 4, "mus": HINGE, "prune": False, "refit": False}
    RampSVCCV(cache_size=1, n_jobs=8, **options).fit(X, y)
    assert max(shares) == 2
    assert 2 * max(sizes) * max(shares) <= 2**20  # a solver holds two caches
