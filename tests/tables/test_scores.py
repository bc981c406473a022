"""The reported score estimates how the model does on new rows."""

import io

import numpy as np
import pandas as pd
import pytest
import sampled_tables
import scipy.sparse as sp
from scipy.stats import binomtest
from sklearn.metrics import f1_score, log_loss, roc_auc_score

from rampsvm import RampSVCCV, TableClassifier, save
from rampsvm.cli import main
from rampsvm.io.export import export_onnx
from rampsvm.tables import fitting
from rampsvm.tables.metrics import Evaluator

BY_HAND = {"target": "label", "C": 10.0, "gamma": 0.5, "mu": np.inf, "audit": False}


def measured(n=200, seed=0):
    return sampled_tables.continuous(np.random.default_rng(seed), n, 1)


@pytest.mark.parametrize("source", sampled_tables.SOURCES)
def test_the_interval_holds_the_score_on_new_rows(source):
    held, _, width = sampled_tables.study(source, 30, C=10.0, gamma=0.5, mu=np.inf)
    assert held >= 0.9
    assert width < (0.4 if source is sampled_tables.grouped else 0.22)


def test_exclusive_or_scores_as_it_predicts():
    table = pd.DataFrame(np.random.default_rng(0).choice(["p", "q"], (200, 2)), columns=["a", "b"])
    model = TableClassifier(audit=False).fit(table, table["a"] == table["b"])
    assert model.assessment_.score.value == 1


def test_copies_do_not_narrow_the_interval():
    table = measured(100)
    model = TableClassifier(**BY_HAND).fit(measured(seed=1))
    once, many = (model.evaluate(pd.concat([table] * k))[0].score for k in (1, 20))
    assert (many.low, many.high) == pytest.approx((once.low, once.high), abs=0.005)


def test_copies_do_not_make_a_measurement_give_the_label_away():
    assert TableClassifier(**BY_HAND).fit(pd.concat([measured(100)] * 8)).notes_ == ()


def test_independent_errors_within_groups_keep_the_interval_narrow():
    truth = (np.random.default_rng(0).random(4000) < 0.8).astype(int)
    judge = Evaluator(
        metric="accuracy",
        costs=None,
        truth=truth,
        weights=np.ones(4000),
        units=np.arange(4000) // 20,
    )
    score = judge.score(np.tile([0.0, 1.0], (4000, 1)))
    wilson = binomtest(truth.sum(), 4000).proportion_ci(method="wilson")
    assert (score.low, score.high) == pytest.approx(tuple(wilson), abs=0.002)


def test_a_bootstrap_interval_on_four_groups_holds_the_true_loss():
    rng, held = np.random.default_rng(0), 0
    units = np.arange(80) // 20
    for _ in range(100):
        right = np.exp(-rng.normal(0.5, 0.1, 4))[units]
        judge = Evaluator(
            metric="log_loss", costs=None, truth=np.ones(80, int), weights=np.ones(80), units=units
        )
        score = judge.score(np.c_[1 - right, right])
        held += score.low < 0.5 < score.high
    assert held >= 90


def test_features_too_large_for_float64_are_refused():
    X = sp.csr_matrix(measured().filter(like="x") * 1e200)
    with pytest.raises(ValueError, match="too large for float64"):
        TableClassifier(scaling="none", kernel="linear").fit(X, measured()["label"])


def test_test_rows_that_copy_training_rows_are_named_and_not_scored():
    table, fresh = measured(), measured(50, seed=1)
    test = pd.concat([fresh, table[:2]]).set_axis(range(100, 152))
    model = TableClassifier(**BY_HAND).fit(table, test=test)
    assert model.assessment_.rows == 50
    assert model.assessment_.score.value == model.score(fresh)
    assert "copies of training rows: 2 rows ('150', '151')" in model.notes_[0]

    model.fit(table, test=table[:80])
    assert model.assessment_.score == TableClassifier(**BY_HAND).fit(table).assessment_.score
    assert "80 rows" in model.notes_[0]


def test_test_rows_that_share_a_combination_of_categories_are_scored():
    rng = np.random.default_rng(0)
    table, test = (sampled_tables.categorical(rng, n, 2) for n in (300, 100))
    assert TableClassifier(**BY_HAND).fit(table, test=test).assessment_.rows == 100


def test_an_id_tells_a_copied_test_row_from_one_that_coincides():
    rng = np.random.default_rng(0)
    rows = sampled_tables.categorical(rng, 400, 2).assign(case=[f"K{k}" for k in range(400)])
    model = TableClassifier(**BY_HAND).fit(rows[:300], test=rows[270:])
    assert model.assessment_.rows == 100
    assert "copies of training rows: 30 rows" in model.notes_[0]


def test_copies_in_different_groups_stay_in_one_fold():
    table = pd.concat([sampled_tables.continuous(np.random.default_rng(0), 150, 0)] * 3)
    model = TableClassifier(**{**BY_HAND, "gamma": 20.0})
    score = model.fit(table.reset_index(drop=True), groups=np.arange(450)).assessment_.score
    assert score.low < 0.5 < score.high


def test_a_trait_of_few_subjects_does_not_give_the_label_away():
    rng = np.random.default_rng(0)
    who = np.repeat(np.arange(30), 20)
    table = measured(600).assign(age=rng.random(30)[who], label=(rng.random(30) < 0.5)[who])
    notes = TableClassifier(**BY_HAND).fit(table, groups=who).notes_
    assert not any("away" in note for note in notes)


ORACLES = {
    "f1": lambda y, p: f1_score(y, p.argmax(axis=1), average="macro"),
    "roc_auc": lambda y, p: roc_auc_score(y, p, multi_class="ovr"),
    "log_loss": lambda y, p: -log_loss(y, p),
    "cost": lambda y, p: -COSTS[y, (p @ COSTS).argmin(axis=1)].mean(),
}
COSTS = np.array([[0, 7, 1], [1, 0, 1], [1, 1, 0]])


@pytest.mark.parametrize("metric", ORACLES)
def test_tuning_is_for_the_metric_named(metric):
    table = measured(150)
    X, y = table.filter(like="x"), table["label"] + 1 * (table["x3"] > 0.5)
    costs = {(0, 1): 7} if metric == "cost" else None
    model = TableClassifier(metric=metric, costs=costs, gamma=0.2, mu=np.inf, audit=False).fit(X, y)
    peer = RampSVCCV(
        gammas=[0.2],
        mus=[np.inf],
        random_state=0,
        scoring=lambda model, X, y: ORACLES[metric](y, model.predict_proba(X)),
    ).fit(model.encode(X), y)
    assert peer.best_params_["C"] == model.model_.C
    best = max(tried.score for tried in model.insight_.tuning.surface if tried.finished)
    assert best == pytest.approx(peer.best_score_)


def test_class_weights_do_not_change_what_a_named_metric_counts():
    table = measured(300).assign(label=lambda t: t["x0"] + t["x1"] > 1.7)
    options = {**BY_HAND, "C": None, "class_weight": "balanced"}
    model = TableClassifier(metric="accuracy", **options).fit(table)
    peer = RampSVCCV(gammas=[0.5], mus=[np.inf], class_weight="balanced", random_state=0)
    peer.fit(model.encode(table), table["label"])
    best = max(tried.score for tried in model.insight_.tuning.surface if tried.finished)
    assert best == pytest.approx(peer.best_score_, abs=0.005)


@pytest.mark.parametrize("classes", [["cat", "dog"], ["cat", "dog", "fox"]])
def test_a_class_that_a_review_empties_shifts_nothing(classes, tmp_path, capsys):
    codes = np.arange(90) % len(classes)
    table = pd.DataFrame({"x": 9.0 * codes + np.random.default_rng(0).random(90)})
    truth = np.array(classes, object)[codes]
    review = pd.DataFrame({"decision": "relabel", "new_label": "cat"}, index=[0])
    model = TableClassifier(**BY_HAND).fit(table.assign(label=["cart", *truth[1:]]), review=review)
    assert (model.predict(table) == truth).all()
    for method in (model.predict_proba, model.raw_decision_function):
        assert (model.classes_[method(table).argmax(axis=1)] == truth).all()

    save(model, tmp_path / "model")
    table.to_csv(tmp_path / "new.csv", index=False)
    main(["predict", *(str(tmp_path / name) for name in ("model", "new.csv")), "--scores"])
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert (printed["prediction"] == truth).all()
    assert (printed.filter(like="score_").idxmax(axis=1) == "score_" + truth).all()

    export_onnx(model, tmp_path / "model.onnx")
    session = pytest.importorskip("onnxruntime").InferenceSession(tmp_path / "model.onnx")
    labels, scores, _ = session.run(None, {"x": table["x"].to_numpy()})
    assert (labels == truth).all()
    np.testing.assert_allclose(scores, model.raw_decision_function(table), atol=1e-9)


def test_short_of_time_the_model_is_a_finished_fit_to_a_sample(monkeypatch):
    """The clock moves only when a model is fitted, by the square of its rows."""
    now, fit = [0.0], fitting.fit_model

    def slow_fit(training, options, engines, **more):
        now[0] += min((len(training.members) / 100) ** 2, engines.clock.seconds_left)
        engines.clock = fitting.Clock()
        return fit(training, options, engines, **more)

    monkeypatch.setattr(fitting.time, "monotonic", lambda: now[0])
    monkeypatch.setattr(fitting, "_FIRST_ROWS", 100)
    monkeypatch.setattr(fitting, "fit_model", slow_fit)
    model = TableClassifier(max_time=100, **BY_HAND).fit(measured(3000))
    assert now[0] <= 100
    assert model.certificate_.is_kkt
    assert 300 < model.model_.shape_fit_[0] < 1000
    assert "of the 3,000 rows" in model.notes_[0]
    assert model.score(measured(1000, seed=1)) > 0.68


def test_test_rows_of_a_subject_from_training_are_counted():
    table = sampled_tables.grouped(np.random.default_rng(0), 120, 1).reset_index(drop=True)
    model = TableClassifier(**BY_HAND).fit(table[1::2], test=table[::2])
    shared = table["patient"][::2].isin(table["patient"][1::2]).sum()
    assert f"{shared} rows of a 'patient' that training has too" in model.notes_[-1]
