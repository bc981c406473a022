import dataclasses
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal, assert_equal
from sample_models import KINDS, blobs, fitted, rows_for
from sklearn import svm
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

from rampsvm import SVC, RampSVC, RampSVCCV, load, save
from rampsvm.io.model_file.document import record_types

FINDINGS = {"suspects_", "audit_", "screened_", "insight_"}  # they quote the training rows


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.rampsvm"


def state_of(value):
    """Everything in an object, as nested plain values with their types."""
    if isinstance(value, BaseEstimator):
        return type(value), {k: state_of(v) for k, v in vars(value).items() if k not in FINDINGS}
    if dataclasses.is_dataclass(value):
        return type(value), [state_of(getattr(value, f.name)) for f in dataclasses.fields(value)]
    if sp.issparse(value):
        return type(value), state_of(value.toarray())
    if isinstance(value, np.ndarray):
        return type(value), value.dtype, value.shape, value.tolist()
    if isinstance(value, tuple | list):
        return type(value), [state_of(item) for item in value]
    if isinstance(value, dict):
        return {key: state_of(item) for key, item in value.items()}
    return value


@pytest.mark.parametrize("kind", KINDS)
def test_a_round_trip_is_exact(kind, path):
    model, X = fitted(kind), rows_for(kind)
    save(model, path, keep_support_vectors=True)
    loaded, written = load(path), path.read_bytes()
    assert_equal(state_of(loaded), state_of(model))
    for method in ("predict", "raw_decision_function", "decision_function", "predict_proba"):
        if hasattr(model, method):
            assert_array_equal(getattr(loaded, method)(X), getattr(model, method)(X))
    save(loaded, path, keep_support_vectors=True)
    assert path.read_bytes() == written


@pytest.mark.parametrize(
    "classes",
    [
        np.array([2**63 + 1, 2**64 - 1], np.uint64),
        np.array(["2024-01-01", "2025-01-01"], "datetime64[D]"),
        np.array(["", '"\n\\u0000\ud800😀'], object),
        np.array([-1, 1], ">i2"),
    ],
    ids=lambda classes: str(classes.dtype),
)
def test_unusual_labels_survive(classes, path):
    X, y = blobs(2)
    model = SVC().fit(X, classes[y])
    save(model, path)
    assert_array_equal(load(path).predict(X), model.predict(X))


@pytest.mark.parametrize("store", [np.asarray, sp.csr_matrix])
def test_a_linear_model_leaves_its_training_rows_out(store, path):
    X, y = blobs(3)
    model = RampSVC(kernel="linear").fit(store(X), y)
    save(model, path)
    assert not any(row.tobytes() in path.read_bytes() for row in X)
    loaded = load(path)
    assert_equal(state_of(loaded.coef_), state_of(model.coef_))
    assert_array_equal(loaded.decision_function(X), model.decision_function(X))
    assert_array_equal(loaded.outliers_, model.outliers_)
    with pytest.raises(AttributeError, match="keep_support_vectors"):
        _ = loaded.support_vectors_


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_loaded_model_starts_warm(kernel, path):
    X, y = blobs(3)
    save(cold := SVC(kernel=kernel, warm_start=True).fit(X, y), path)
    assert load(path).fit(X, y).n_iter_.sum() < cold.n_iter_.sum() / 2


def test_options_that_are_code_do_not_stop_a_save_but_stop_a_silent_refit(path):
    X, y = blobs(2)
    model = RampSVCCV(
        Cs=np.array([1.0, 10]), gammas=[0.1], cv=KFold(2), scoring=make_scorer(f1_score)
    )
    save(model.fit(X, y), path)
    loaded = load(path)
    assert_array_equal(loaded.decision_function(X), model.decision_function(X))
    with pytest.raises(ValueError, match="KFold, which the model file does not hold"):
        clone(loaded).fit(X, y)
    loaded.set_params(cv=model.cv, scoring=model.scoring).fit(X, y)
    assert loaded.best_params_ == model.best_params_


def cosine(X, Z):
    return (X @ Z.T) / np.outer(np.linalg.norm(X, axis=1), np.linalg.norm(Z, axis=1))


class Mine(SVC):
    pass


@pytest.mark.parametrize(
    ("model", "fault", "named"),
    [
        (SVC(kernel=cosine), ValueError, "callable kernel cosine"),
        (Mine(), TypeError, "Mine"),
        (svm.SVC(), TypeError, "sklearn.svm"),
        (make_pipeline(SVC()), TypeError, "Pipeline"),
        (RampSVCCV(Cs=[1], gammas=[1], refit=False), NotFittedError, "refit=False"),
    ],
)
def test_what_the_file_cannot_hold_is_named_and_the_earlier_file_stays(model, fault, named, path):
    path.write_text("earlier")
    with pytest.raises(fault, match=named):
        save(model.fit(*blobs(2)), path)
    assert path.read_text() == "earlier"


def test_a_file_that_would_not_open_is_not_left(path):
    model = SVC().fit(*blobs(2))
    model.intercept_[0] = np.nan
    with pytest.raises(ValueError, match=r"Cannot save.*intercept"):
        save(model, path)
    assert not list(path.parent.iterdir())


def test_an_unfitted_model_is_refused(path):
    with pytest.raises(NotFittedError):
        save(SVC(), path)


@pytest.mark.parametrize("kind", KINDS)
def test_the_file_names_no_module(kind, path):
    save(fitted(kind), path)
    assert not re.search(rb"(rampsvm|sklearn|numpy)\.", zipfile.ZipFile(path).read("model.json"))


@pytest.mark.parametrize("record_type", list(record_types()))
def test_the_manual_lists_every_field(record_type):
    record = record_type.__struct_config__.tag
    manual = (Path(__file__).parents[2] / "docs" / "model-file.md").read_text()
    rows = [line.split("|") for line in manual.splitlines() if line.startswith("| `")]
    listed = " ".join(row[2] for row in rows if f"`{record}`" in row[1])
    assert set(re.findall(r"`(\w+)`", listed)) == set(record_type.__struct_encode_fields__)
