"""Exported models, run by onnxruntime and by LIBSVM's own programs."""

import json
import shutil
import subprocess

import numpy as np
import onnx
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sample_models import KINDS, blobs, fitted, rows_for, table
from sklearn.datasets import dump_svmlight_file

from rampsvm import SVC, RampSVC, TableClassifier, load, save
from rampsvm.io.export import export_libsvm, export_onnx

pytestmark = pytest.mark.filterwarnings("ignore::rampsvm.tables.classifier.UnfamiliarDataWarning")
needs_libsvm = pytest.mark.skipif(not shutil.which("svm-predict"), reason="needs libsvm-tools")
NEW_ROWS = np.random.default_rng(5).normal(0.5, 2, size=(300, 4))
BY_HAND = {"C": 1.0, "mu": 2.0, "audit": False}


def assert_onnx_agrees(model, X, folder, inputs=None):
    export_onnx(model, path := folder / "model.onnx")
    onnx.checker.check_model(path, full_check=True)
    onnxruntime = pytest.importorskip("onnxruntime")  # it comes late to each new Python
    session = onnxruntime.InferenceSession(path)
    inputs = inputs or {"X": X.toarray() if sp.issparse(X) else np.asarray(X, float)}
    label, scores, *probabilities = session.run(None, inputs)
    assert label.tolist() == model.predict(X).tolist()
    assert_allclose(scores, model.raw_decision_function(X), atol=1e-7)
    assert bool(probabilities) == hasattr(model, "predict_proba")
    if probabilities:
        assert_allclose(probabilities[0], model.predict_proba(X), atol=1e-7)
    return session


def columns_of(frame):
    return {
        name: cells.to_numpy(float)
        if cells.dtype.kind == "f"
        else cells.fillna("").to_numpy(object)
        for name, cells in frame.items()
    }


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "table"])
def test_onnx_runs_each_kind_of_saved_model(kind, tmp_path):
    save(fitted(kind), tmp_path / "model")
    assert_onnx_agrees(load(tmp_path / "model"), rows_for(kind), tmp_path)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
@pytest.mark.parametrize(
    ("n_classes", "options"),
    [
        (2, {}),
        (2, {"probability": True}),
        (4, {}),
        (4, {"break_ties": True}),
        (4, {"decision_function_shape": "ovo"}),
        (4, {"multi_class": "ovr"}),
        (4, {"probability": True, "class_weight": {1: 0}}),
        (4, {"probability": True, "multi_class": "ovr", "class_weight": {1: 0}}),
    ],
    ids=str,
)
def test_onnx_follows_each_kernel_and_rule(kernel, n_classes, options, tmp_path):
    model = SVC(kernel=kernel, coef0=0.5, **options).fit(*blobs(n_classes))
    assert_onnx_agrees(model, NEW_ROWS, tmp_path)


def test_onnx_keeps_its_digits_far_from_the_origin(tmp_path):
    X, y = blobs(3)
    assert_onnx_agrees(SVC().fit(X + 1e8, y), NEW_ROWS + 1e8, tmp_path)


@pytest.mark.parametrize("costs", [None, {("cat", "dog"): 20.0}])
def test_onnx_takes_raw_columns_however_they_are_spelled(costs, tmp_path):
    frame, labels = table()
    model = TableClassifier(costs=costs, **BY_HAND).fit(frame, labels)
    spellings = [
        " DARK  red. ",
        "dark red..",
        "darkred",
        "BLAU (ß)",
        "blau (ss)",
        "+07",
        "7.0",
        "7.",
        "70",
        "NA",
        " ? ",
        "new",
        ".*",
    ]
    frame.loc[: len(spellings) - 1, "colour"] = spellings
    frame.loc[20:23, "income"] = [1e12, -5, np.nan, np.inf]
    session = assert_onnx_agrees(model, frame, tmp_path, columns_of(frame))
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == [
        "cat",
        "dog",
        "éland",
    ]


def test_onnx_outputs_give_way_to_columns_of_the_same_name(tmp_path):
    X, y = blobs(2)
    frame = pd.DataFrame(X, columns=["label", "scores", "scores_", "x"])
    model = TableClassifier(**BY_HAND).fit(frame, y)
    assert_onnx_agrees(model, frame, tmp_path, columns_of(frame))


def svm_predict(model, X, folder, *options, first_index=1, **choices):
    path, *ranges = export_libsvm(model, folder / "model", **choices)
    rows = folder / "rows"
    dump_svmlight_file(X, np.zeros(X.shape[0]), str(rows), zero_based=first_index == 0)
    if ranges:
        rows.write_bytes(subprocess.check_output(["svm-scale", "-r", ranges[0], rows]))
    subprocess.run(["svm-predict", "-q", *options, rows, path, folder / "out"], check=True)
    return np.loadtxt(folder / "out", comments="labels")


@needs_libsvm
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_libsvm_predicts_as_we_do(kernel, n_classes, store, tmp_path):
    X, y = blobs(n_classes)
    save(RampSVC(kernel=kernel, coef0=0.5).fit(store(X * (X > 0)), 3 * y - 1), tmp_path / "saved")
    model = load(tmp_path / "saved")
    assert_array_equal(svm_predict(model, NEW_ROWS, tmp_path), model.predict(NEW_ROWS))


@needs_libsvm
def test_libsvm_takes_a_precomputed_kernel(tmp_path):
    X, y = blobs(3)
    model, K = SVC(kernel="precomputed").fit(X @ X.T, y), NEW_ROWS @ X.T
    numbered = np.c_[np.ones(len(K)), K]
    assert_array_equal(svm_predict(model, numbered, tmp_path, first_index=0), model.predict(K))


@needs_libsvm
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("store", [pd.DataFrame, sp.csr_matrix])
def test_libsvm_gives_a_tables_labels_and_probabilities(kernel, store, tmp_path):
    X, y = blobs(2)
    scales = [1000, 1, 0.01, 5]
    model = TableClassifier(kernel=kernel, scaling="standard", class_weight={"-1": 3}, **BY_HAND)
    model.fit(store((X + 1) * scales), np.array(["-1", "+1"])[y])
    rows = (NEW_ROWS + 1) * scales
    expected = model.predict(store(rows)).astype(int)
    assert_array_equal(svm_predict(model, rows, tmp_path), expected)
    answers = svm_predict(model, rows, tmp_path, "-b", "1")
    assert_array_equal(answers[:, 0], expected)
    assert_allclose(answers[:, 1:], model.predict_proba(store(rows)), atol=1e-5)


@needs_libsvm
def test_libsvm_leaves_out_a_calibration_only_when_asked(tmp_path):
    X, y = blobs(4)
    votes = svm_predict(SVC(probability=True).fit(X, y), NEW_ROWS, tmp_path, uncalibrated=True)
    assert_array_equal(votes, SVC().fit(X, y).predict(NEW_ROWS))


@needs_libsvm
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.filterwarnings("ignore:.*constant classifier", "error::RuntimeWarning")
def test_a_model_without_support_vectors_is_exported(n_classes, tmp_path):
    model = RampSVC(mu=0.1, C=1e-6).fit(*blobs(n_classes))
    assert not len(model.support_)
    assert_array_equal(svm_predict(model, NEW_ROWS, tmp_path), model.predict(NEW_ROWS))
    assert_onnx_agrees(model, NEW_ROWS, tmp_path)


def dot(X, Z):
    return X @ Z.T


@pytest.mark.parametrize(
    ("export", "model", "named"),
    [
        (export_onnx, SVC(kernel=dot), "callable kernel dot"),
        (export_onnx, "table", "text column .remark.*date column .born"),
        (export_libsvm, SVC(kernel=dot), "callable kernel dot"),
        (export_libsvm, SVC(break_ties=True), "break_ties"),
        (export_libsvm, "ramp-linear", "labels .no.*multi_class"),
        (export_libsvm, "ramp-calibrated", "calibration of more than two classes"),
        (export_libsvm, "table", "costs.*empty cells of .length.*income.*category columns .colour"),
    ],
)
def test_what_a_format_cannot_hold_is_named_and_nothing_is_written(export, model, named, tmp_path):
    model = fitted(model) if isinstance(model, str) else model.fit(*blobs(3))
    with pytest.raises(ValueError, match=named):
        export(model, tmp_path / "model")
    assert not list(tmp_path.iterdir())
