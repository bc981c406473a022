"""Exported models, run by onnxruntime and by LIBSVM's own programs."""

# ruff: noqa: RUF001  (look-alike letters are under test)

import json
import shutil
import subprocess
import unicodedata
from types import SimpleNamespace

import numpy as np
import onnx
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sample_models import KINDS, blobs, fitted, rows_for, table
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import dump_svmlight_file

from rampsvm import SVC, MaxMarginClassifier, RampSVC, RampSVCCV, TableClassifier, load, save
from rampsvm.encoding.cells import fold
from rampsvm.encoding.columns import CategoryColumn
from rampsvm.io.export import export_libsvm, export_onnx
from rampsvm.io.export.graph import Graph
from rampsvm.io.export.onnx_columns import encoded

pytestmark = pytest.mark.filterwarnings("ignore::rampsvm.tables.classifier.UnfamiliarDataWarning")
needs_libsvm = pytest.mark.skipif(not shutil.which("svm-predict"), reason="needs libsvm-tools")
NEW_ROWS = np.random.default_rng(5).normal(0.5, 2, size=(300, 4))
BY_HAND = {"C": 1.0, "mu": 2.0, "audit": False}


def assert_onnx_agrees(model, X, folder, inputs=None, rounding=0):
    export_onnx(model, path := folder / "model.onnx")
    onnx.checker.check_model(path, full_check=True)
    onnxruntime = pytest.importorskip("onnxruntime")  # it comes late to each new Python
    session = onnxruntime.InferenceSession(path)
    inputs = inputs or {"X": X.toarray() if sp.issparse(X) else np.asarray(X, float)}
    label, scores, *probabilities = session.run(None, inputs)
    assert label.tolist() == model.predict(X).tolist()
    expected = model.raw_decision_function(X)
    assert scores.shape == expected.shape
    assert np.isclose(scores, expected, rtol=1e-7, atol=1e-7 + rounding).all()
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


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "blend", "linear", "poly", "sigmoid"])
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


def with_far_values(n_rows, n_far, values, seed):
    """Two columns decide the class. Each of `n_far` more holds one of `values` in most rows."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 2 + n_far))
    y = X[:, 0] * X[:, 1] > 0
    X[:, 2:] = 0.1 * X[:, 2:] + rng.choice([0, *values], (n_rows, 1))
    return X, y


@pytest.mark.parametrize("n_far", [1, 40])
@pytest.mark.parametrize("values", [[99999999], [-9999, 1e6, 99999999]], ids=str)
@pytest.mark.parametrize("columns", [slice(None), slice(2, None)], ids=["some far", "all far"])
def test_onnx_keeps_its_digits_among_far_values(n_far, values, columns, tmp_path):
    (X, y), (new, _) = (with_far_values(200, n_far, values, seed) for seed in (0, 1))
    model, new = SVC(gamma=0.5).fit(X[:, columns], y), new[:, columns]
    session = assert_onnx_agrees(model, new, tmp_path)
    K = np.exp(-0.5 * cdist(new, model.support_vectors_, "sqeuclidean"))
    exact = K @ model.dual_coef_[0] + model.intercept_
    assert_allclose(session.run(["scores"], {"X": new})[0], exact, atol=1e-10, rtol=0)
    assert session.run(["label"], {"X": new[:0]})[0].shape == (0,)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "blend", "linear", "poly", "sigmoid"])
@pytest.mark.parametrize("far_in_training", [False, True])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_onnx_follows_each_kernel_to_far_rows(kernel, far_in_training, tmp_path):
    X, y = with_far_values(100, 3, [99999999] * far_in_training, 0)
    new, _ = with_far_values(100, 3, [99999999, -1e12], 1)
    model = SVC(kernel=kernel, coef0=0.5).fit(X, y)
    rounding = 0
    if kernel == "poly":  # the score is a sum of huge terms, here as in `predict`
        terms = (model.gamma_ * new @ model.support_vectors_.T + 0.5) ** 3 * model.dual_coef_
        rounding = 16 * np.finfo(float).eps * abs(terms).sum(axis=1)
    assert_onnx_agrees(model, new, tmp_path, rounding=rounding)


def noise_and_its_tied_votes(model):
    rng = np.random.default_rng(0)
    model.fit(rng.normal(size=(80, 4)), np.arange(80) % 4)
    votes = model.raw_decision_function(NEW_ROWS).round()
    return (votes == votes.max(axis=1, keepdims=True)).sum(axis=1) > 1


@pytest.mark.parametrize("shape", ["ovr", "ovo"])
@pytest.mark.parametrize(
    "model",
    [
        RampSVC(C=10),
        RampSVCCV(Cs=[10], gammas=["scale"], cv=2, probability=False),
        MaxMarginClassifier(kernel="rbf"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_onnx_breaks_ties_by_score(model, shape, tmp_path):
    model = clone(model).set_params(break_ties=True)
    assert noise_and_its_tied_votes(model).any()
    assert_onnx_agrees(model.set_params(decision_function_shape=shape), NEW_ROWS, tmp_path)


def assert_onnx_finds_the_levels(levels, texts):
    """Training saw none of the spellings."""
    onnxruntime = pytest.importorskip("onnxruntime")
    levels = tuple(sorted({fold(level) for level in levels}))
    spellings = (("seen in training",),) * len(levels)
    column = CategoryColumn(name="x", levels=levels, spellings=spellings, pools_rare=True)
    graph = Graph()
    graph.output("marks", encoded(graph, SimpleNamespace(columns=[column])), float, len(levels))
    session = onnxruntime.InferenceSession(graph.serialised({}))
    (marks,) = session.run(None, {"x": np.array(texts, object)})
    expected = column.encode(pd.Series(texts))[0].toarray()
    assert expected.any(axis=0).all()
    assert [texts[row] for row in np.flatnonzero((marks != expected).any(axis=1))] == []


def test_onnx_folds_text_as_python_does(capfd):
    words = [
        *["Straße", "STRAẞE", "Strase", "Maßstab", "Masßtab", "ΟΔΌΣ", "οδός", "ᾦ", "ǰ"],
        *["oﬃce", "oﬀice", "ofﬁce", "İzmir", "Izmir", "ızmir", "Ǆ", "㎞", "№ 5", "Ⅷ", "½"],
        *["Ｔｏｋｙｏ", "ﾄｳｷｮｳ", "ガ", "ｶﾞ", "한국", "한구", "café", "cafe", "Việt", "Viê\u0323t"],
        *["a\u3000b", "a\x0bb", "a\0 b", "ab", "wait…", "wait..", "．", "a´", "a \u0301", "á"],
        *["＋０７", "７，０", "⑦", "7.", "07.", "-７", "⑰", "٧", "+0٧", "NA", "ＮＡ", "", "\0"],
        *["-" * 200, "." * 150, "ß" * 6, "long " * 15 + "ß", "longer " * 300],
    ]  # fmt: skip
    cased = [way(word) for word in words for way in (str, str.upper, str.lower, str.title)]
    texts = [unicodedata.normalize(form, text) for text in cased for form in ("NFC", "NFD", "NFKC")]
    assert_onnx_finds_the_levels(words, [*cased, *texts, *(f" {text}. " for text in texts)])
    assert not capfd.readouterr().err  # where RE2 complains of large patterns


def test_onnx_folds_characters_from_all_of_unicode():
    folding = [c for c in map(chr, range(0x110000)) if fold(c) != c]
    chosen = np.random.default_rng(0).choice(folding, (300, 2))
    words = ["x" + "x".join(pair) for pair in chosen]
    assert_onnx_finds_the_levels(words, [*words, *map(fold, words), *map(str.swapcase, words)])


def test_onnx_matches_a_spelling_that_the_table_never_held(tmp_path):
    y = np.arange(60) % 2
    seen = pd.DataFrame({"x": ["Weg", "STRASSE", "ΐ", "ΐ".upper()] * 15})
    model = TableClassifier(**BY_HAND).fit(seen, y)
    frame = pd.DataFrame({"x": ["Straße", "ＷＥＧ", "ΐ", "ΐ".upper()]})
    assert model.predict(frame).tolist() == [1, 0, 0, 1]
    assert_onnx_agrees(model, frame, tmp_path, columns_of(frame))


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
    model = RampSVC(kernel=kernel, coef0=0.5, break_ties=False)
    save(model.fit(store(X * (X > 0)), 3 * y - 1), tmp_path / "saved")
    model = load(tmp_path / "saved")
    assert_array_equal(svm_predict(model, NEW_ROWS, tmp_path), model.predict(NEW_ROWS))


def test_libsvm_refuses_a_tables_default_kernel_and_names_the_way_out(tmp_path):
    model = TableClassifier(**BY_HAND).fit(*blobs(2))
    with pytest.raises(ValueError, match=r"blend kernel .*rbf or linear --kernel"):
        export_libsvm(model, tmp_path / "model")


@needs_libsvm
@pytest.mark.parametrize("Model", [RampSVC, MaxMarginClassifier])
@pytest.mark.filterwarnings("error")
def test_libsvm_differs_on_tied_votes_only_and_the_export_says_so(Model, tmp_path):
    tied = noise_and_its_tied_votes(model := Model(kernel="rbf", break_ties=True))
    with pytest.warns(UserWarning, match="tied votes only.*break_ties=False"):
        differs = svm_predict(model, NEW_ROWS, tmp_path) != model.predict(NEW_ROWS)
    assert differs[tied].any()
    assert not differs[~tied].any()
    model.set_params(break_ties=False)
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
    model = RampSVC(mu=0.1, C=1e-6, break_ties=False).fit(*blobs(n_classes))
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


def with_wrong_labels(n_classes):
    rng = np.random.default_rng(0)
    truth = np.arange(900) % n_classes
    X = rng.normal(size=(900, 4)) + 3 * np.eye(4)[truth]
    model = RampSVCCV(probability=True, Cs=[1], gammas=["scale"])
    model.fit(X, np.where(rng.random(900) < 0.25, 0, truth))
    assert model.calibration_.noise_rates is not None
    return model


@pytest.mark.parametrize("n_classes", [2, 4])
def test_onnx_keeps_the_floors_of_the_probabilities(n_classes, tmp_path):
    assert_onnx_agrees(with_wrong_labels(n_classes), NEW_ROWS, tmp_path)


def test_libsvm_cannot_keep_the_floors_and_says_so(tmp_path):
    with pytest.warns(UserWarning, match="surer probabilities"):
        export_libsvm(with_wrong_labels(2), tmp_path / "model")
