"""Inside scikit-learn's meta-estimators, with data frames, and through pickle."""

import copy
import pickle
from functools import partial

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris, make_classification
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier, StackingClassifier
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict, cross_validate
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import rampsvm
from rampsvm import SVC, MaxMarginClassifier, RampSVC

X, y = make_classification(
    150, 5, n_informative=4, n_redundant=0, n_classes=3, class_sep=2, random_state=1
)
WEIGHTS = np.random.default_rng(0).integers(0, 4, len(y)).astype(float)
COLUMNS = list("abcde")

each_estimator = pytest.mark.parametrize(
    "make",
    [
        pytest.param(SVC, id="hinge"),
        pytest.param(partial(RampSVC, kernel="linear"), id="linear ramp"),
        pytest.param(partial(RampSVC, probability=True), id="calibrated"),
        pytest.param(partial(MaxMarginClassifier, kernel="rbf"), id="hard margin"),
        pytest.param(lambda: rampsvm.RampSVCCV(Cs=[1, 10], gammas=[0.1], cv=2), id="tuned"),
    ],
)
WRAPPERS = {
    "pipeline": lambda model: make_pipeline(StandardScaler(), model),
    "grid": lambda model: GridSearchCV(model, {"class_weight": [None, {0: 1e-3}]}, cv=3),
    "bagging": lambda model: BaggingClassifier(model, n_estimators=3, random_state=0),
    "calibration": lambda model: CalibratedClassifierCV(model, cv=3),
    "one against the rest": OneVsRestClassifier,
    "one against one": OneVsOneClassifier,
    "stacking": lambda model: StackingClassifier([("svm", model)], cv=3),
    "boosting": lambda model: AdaBoostClassifier(model, n_estimators=2),
}


@each_estimator
@pytest.mark.parametrize("wrapper", [name for name in WRAPPERS if name != "boosting"])
def test_inside_a_meta_estimator(make, wrapper):
    assert WRAPPERS[wrapper](make()).fit(X, y).score(X, y) > 0.75


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_meta_estimator_predicts_as_it_does_with_scikit_learns_svc(wrapper):
    ours, theirs = (WRAPPERS[wrapper](M(C=30, gamma=0.1, tol=1e-6)) for M in (SVC, svm.SVC))
    assert_array_equal(ours.fit(X, y).predict(X), theirs.fit(X, y).predict(X))


@pytest.mark.parametrize("select", [RFE, SelectFromModel])
def test_features_are_selected_as_with_scikit_learns_svc(select):
    ours, theirs = (select(M(kernel="linear")).fit(X, y) for M in (SVC, svm.SVC))
    assert_array_equal(ours.get_support(), theirs.get_support())


@pytest.mark.parametrize("Model", [SVC, RampSVC])
def test_a_precomputed_kernel_is_split_both_ways(Model):
    K = np.exp(-0.1 * ((X[:, None] - X) ** 2).sum(axis=2))
    from_matrix = cross_val_predict(Model(kernel="precomputed"), K, y)
    assert np.mean(from_matrix == cross_val_predict(Model(gamma=0.1), X, y)) > 0.98


@each_estimator
def test_weights_are_routed_through_a_pipeline_and_a_search(make):
    with sklearn.config_context(enable_metadata_routing=True):
        model = make().set_fit_request(sample_weight=True)
        if hasattr(model, "cv"):
            model.set_fit_request(groups=False)
        scaler = StandardScaler(with_mean=False, with_std=False)
        pipeline = make_pipeline(scaler.set_fit_request(sample_weight=False), model)
        scoring = make_scorer(accuracy_score).set_score_request(sample_weight=True)
        search = GridSearchCV(pipeline, {}, cv=GroupKFold(2), scoring=scoring)
        search.fit(X, y, sample_weight=WEIGHTS, groups=np.arange(len(y)) // 5)
    assert_array_equal(search.decision_function(X), make().fit(X, y, WEIGHTS).decision_function(X))


def test_groups_are_routed_to_the_tuner():
    groups = np.arange(len(y)) // 10
    make = partial(rampsvm.RampSVCCV, Cs=[1, 10], gammas=[0.1], cv=3)
    train, test = np.arange(100), np.arange(100, 150)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = cross_validate(
            make().set_fit_request(groups=True),
            X,
            y,
            cv=[(train, test)],
            params={"groups": groups},
            return_estimator=True,
        )["estimator"][0]
    direct = make().fit(X[train], y[train], groups=groups[train])
    assert_array_equal(
        routed.cv_results_["split0_test_score"], direct.cv_results_["split0_test_score"]
    )


@each_estimator
@pytest.mark.parametrize("library", [pd, pl])
def test_frames_give_the_same_model_and_their_columns_are_checked(make, library):
    frame = library.DataFrame(dict(zip(COLUMNS, X.T, strict=True)))
    words = np.array(["no", "perhaps", "yes"])
    model = make().fit(frame, library.Series(words[y]), library.Series(WEIGHTS))
    plain = make().fit(X, y, WEIGHTS)
    assert_array_equal(model.feature_names_in_, COLUMNS)
    assert_array_equal(model.decision_function(frame), plain.decision_function(X))
    assert_array_equal(model.predict(frame), words[plain.predict(X)])
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[COLUMNS[::-1]])
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(X)
    assert not hasattr(model.fit(X, y), "feature_names_in_")


@pytest.mark.parametrize("Model", [SVC, RampSVC])
@pytest.mark.parametrize("library", [pd, pl])
def test_a_kernel_function_gets_frames_with_checked_columns(Model, library):
    def kernel(A, B):
        assert list(A.columns) == list(B.columns) == COLUMNS
        return A.to_numpy() @ B.to_numpy().T

    frame = library.DataFrame(dict(zip(COLUMNS, X.T, strict=True)))
    model = Model(kernel=kernel, probability=True).fit(frame, y)
    assert model.score(frame, y) > 0.75
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[COLUMNS[::-1]])


@pytest.mark.parametrize(
    "labels",
    [
        pd.Series(y, index=y[::-1]),
        pd.Series(y, dtype="Int64"),
        pd.Series(y > 0, dtype="boolean"),
        pd.Series(y, dtype="category"),
        pd.Series(y.astype(str), dtype="category"),
        pd.Series(y.astype(str), dtype="string[pyarrow]"),
        pl.Series(y.astype(str), dtype=pl.Categorical),
        tuple(y.astype(str).tolist()),
        y - 1.0,
        y.astype(np.uint64) + 2**63,
    ],
    ids=lambda labels: f"{type(labels).__name__} of {getattr(labels, 'dtype', 'str')}",
)
def test_labels_come_back_as_they_were_given(labels):
    predicted = SVC(C=1e4, gamma=1).fit(X, labels).predict(X)
    assert predicted.tolist() == np.asarray(labels).tolist()


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("kind", [str, int])
def test_a_missing_label_in_a_series_is_refused(library, kind):
    with pytest.raises(ValueError, match=r"missing label|contains NaN"):
        SVC().fit(X, library.Series([None, *map(kind, y[1:])]))


@each_estimator
def test_copies_and_pickles_score_alike(make, tmp_path):
    model = make().fit(X, y)
    unused = len(pickle.dumps(model))
    scores, predicted = model.decision_function(X), model.predict(X)
    assert len(pickle.dumps(model)) == unused
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model), mapped):
        assert_array_equal(twin.decision_function(X), scores)
        assert_array_equal(twin.predict(X), predicted)
        assert str(twin.certificate_) == str(model.certificate_)


def test_options_changed_after_a_fit_wait_for_the_next_one():
    X, y = load_iris(return_X_y=True)
    model = SVC().fit(X, y)
    scores = model.decision_function(X)
    model.set_params(kernel="linear", gamma=5, multi_class="ovr", C=9)
    assert_allclose(model.decision_function(X), scores)
