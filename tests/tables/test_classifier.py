"""`TableClassifier`: honest scores, roles of columns, costs, reviews and suspects."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from rampsvm import TableClassifier
from rampsvm.tables.classifier import UnfamiliarDataWarning
from rampsvm.tables.metrics import Evaluator
from rampsvm.tables.search import Procedure, Settings, Tuning

BY_HAND = {"C": 1.0, "gamma": 0.2, "mu": 2.0, "audit": False}


def customers(n=240, gap=5.0, seed=0):
    rng = np.random.default_rng(seed)
    leaves = rng.random(n) < 0.4
    return pd.DataFrame(
        {
            "customer": [f"C-{i}" for i in range(n)],
            "calls": rng.normal(size=n) + gap * leaves / 2,
            "spend": 100 * (rng.normal(size=n) - gap * leaves / 2),
            "plan": rng.choice(["basic", "plus"], n),
            "churn": np.where(leaves, "left", "stayed"),
        },
        index=np.arange(n) + 1000,
    )


@pytest.fixture(scope="module")
def noisy():
    """A table, the rows whose labels were flipped, and the tuned model."""
    table = customers(gap=8.0)
    flipped = table.index[5::20]
    table.loc[flipped, "churn"] = table.loc[flipped, "churn"].map(
        {"left": "stayed", "stayed": "left"}
    )
    return table, flipped, TableClassifier(target="Churn").fit(table)


@pytest.mark.filterwarnings("ignore::rampsvm.tables.classifier.UnfamiliarDataWarning")
def test_whole_job(noisy):
    table, flipped, model = noisy
    fresh = customers(4000, gap=8.0, seed=1)
    assert (model.predict(fresh.drop(columns="churn")) == fresh["churn"]).mean() > 0.98
    assert model.assessment_.rows == len(table) == model.assessment_.confusion.sum()
    assert model.assessment_.score.value == pytest.approx(0.95, abs=0.015)
    assert model.assessment_.rivals["majority class"].value == (table["churn"] == "stayed").mean()
    top = model.suspects_.head(len(flipped))
    assert set(top.index) == set(flipped)
    assert top["id"].tolist() == table.loc[top.index, "customer"].tolist()
    assert top["given"].tolist() == table.loc[top.index, "churn"].tolist()
    assert (top["suggested"] != top["given"]).all()
    assert set(list(model.insight_.importance)[:2]) == {"calls", "spend"}


def test_tuning_cannot_flatter_random_labels():
    table = customers(120, gap=0.0).sort_values("churn").assign(number=np.arange(120))
    score = TableClassifier(target="churn", audit=False).fit(table).assessment_.score
    assert score.low < table["churn"].value_counts(normalize=True).max()


def test_settings_by_hand_give_that_svm():
    table = customers(gap=2.0)[["calls", "spend", "churn"]]
    options = {"C": 3.0, "gamma": 0.4}
    model = TableClassifier(target="last", mu=np.inf, audit=False, **options).fit(table)
    X = table[["calls", "spend"]]
    X = (X - X.mean()) / X.std(ddof=0)
    expected = SVC(tol=1e-8, **options).fit(X, table["churn"]).decision_function(X)
    np.testing.assert_allclose(model.raw_decision_function(table), expected, atol=5e-3)
    assert not model.insight_.tuning.surface


def test_one_setting_by_hand_stays():
    model = TableClassifier(target="churn", C=0.7, mu=1.5, audit=False).fit(customers(80))
    assert (model.model_.C, model.model_.mu) == (0.7, 1.5)


def test_n_components_gives_an_approximate_kernel():
    model = TableClassifier(target="churn", n_components=20, **BY_HAND).fit(customers(gap=8.0))
    assert model.certificate_.approximate
    assert model.score(customers(gap=8.0, seed=1)) > 0.98


def test_a_ramp_that_gives_up_a_class_yields_to_the_hinge(monkeypatch):
    ramp, hinge = Settings(0.01, 0.2, 0.5), Settings(1.0, 0.2, np.inf)
    monkeypatch.setattr(Procedure, "tune", lambda *_: Tuning(chosen=ramp, hinge=hinge, ramp=ramp))
    assert TableClassifier(target="churn", audit=False).fit(customers()).model_.mu == np.inf


def test_groups_stay_together():
    people = customers(40, gap=0.0).assign(
        **{f"x{i}": np.random.default_rng(i).normal(size=40) for i in range(6)}
    )
    visits = pd.concat([people] * 6, ignore_index=True)
    visits["calls"] += np.linspace(0, 0.01, 240)
    options = {"target": "churn", "C": 10.0, "gamma": 1.0, "mu": 2.0, "audit": False}
    leaky = TableClassifier(drop=["customer"], group=False, **options).fit(visits).assessment_.score
    grouped = TableClassifier(group="customer", **options).fit(visits).assessment_.score
    assert leaky.value > 0.95 > 0.8 > grouped.value
    assert grouped.high - grouped.low > 0.2


def test_dropping_the_errors_does_not_raise_the_score():
    table = customers(300, gap=1.5)
    before = TableClassifier(target="churn", **BY_HAND).fit(table)
    wrong = table.index[before.predict(table) != table["churn"]]
    after = clone(before).fit(table, review=pd.DataFrame({"decision": "drop"}, index=wrong))
    cheat = clone(before).fit(table.drop(wrong))
    assert after.assessment_.rows == 300
    assert after.assessment_.score.value < before.assessment_.score.value + 0.04
    assert cheat.assessment_.score.value > before.assessment_.score.value + 0.08


def test_review_trains_on_the_new_labels(noisy):
    table, _, model = noisy
    review = model.suspects_.head(4).assign(decision=["relabel", "Drop", "keep", ""])
    fixed = table.copy()
    fixed.loc[review.index[0], "churn"] = review["suggested"].iloc[0]
    reviewed = TableClassifier(target="churn", screen=False, **{**BY_HAND, "audit": True}).fit(
        table, review=review
    )
    direct = TableClassifier(target="churn", screen=False, **BY_HAND).fit(
        fixed, sample_weight=table.index != review.index[1]
    )
    np.testing.assert_allclose(
        reviewed.predict_proba(table), direct.predict_proba(table), atol=1e-9
    )
    assert review.index.isin(reviewed.suspects_.index).tolist() == [False, False, False, True]


@pytest.mark.parametrize(
    ("row", "marks", "message"),
    [
        (1000, {"decision": "delete"}, "keep, relabel or drop"),
        (1000, {"decision": "relabel", "suggested": "unsure"}, "fill in new_label"),
        (1000, {"decision": "relabel", "new_label": "lefft"}, "not one of the classes"),
        (1000, {"decision": "drop", "new_label": "left"}, "also gives a new label"),
        (1000, {"decision": "drop", "given": "gone"}, "other data"),
        (5, {"decision": "drop"}, "no such labelled row"),
    ],
)
def test_bad_reviews(row, marks, message):
    with pytest.raises(ValueError, match=message):
        TableClassifier(target="churn").fit(customers(), review=pd.DataFrame(marks, index=[row]))


def test_costs_move_the_threshold():
    table = customers(400, gap=1.5)
    model = TableClassifier(target="churn", costs={("LEFT", "stayed"): 5}, **BY_HAND).fit(table)
    np.testing.assert_array_equal(
        model.predict(table) == "left", model.predict_proba(table)[:, 0] > 1 / 6
    )
    counts = model.assessment_.confusion
    assert model.assessment_.score.value == pytest.approx((5 * counts[0, 1] + counts[1, 0]) / 400)


def test_class_weights_raise_that_class():
    table = customers(400, gap=1.0)
    shares = [
        (
            TableClassifier(target="churn", class_weight=weights, **BY_HAND)
            .fit(table)
            .predict(table)
            == "left"
        ).mean()
        for weights in (None, "balanced", {"left": 10})
    ]
    assert shares[0] < shares[1] < shares[2]


def test_unlabelled_rows_leaks_and_unfamiliar_values_are_told():
    table = customers(gap=1.0)
    table["closed"] = table["churn"] == "left"
    table.loc[[1000, 1001], "churn"] = [None, "?"]
    model = TableClassifier(**BY_HAND).fit(table, table["churn"])
    assert model.assessment_.rows == 238
    assert "2 rows with no label" in model.notes_[0]
    assert model.notes_[1].startswith("Warning: 'closed' alone")
    with pytest.warns(UnfamiliarDataWarning, match="'plan': 240 values not seen in training"):
        assert len(model.predict(table.assign(plan="gold"))) == 240


def test_test_rows_with_a_new_label_count_as_errors():
    test = customers(50, gap=8.0, seed=1)
    test.loc[1000:1004, "churn"] = "paused"
    model = TableClassifier(target="churn", **BY_HAND).fit(customers(gap=8.0), test=test)
    assert model.assessment_.score.value == model.score(test) == 0.9
    assert any("'paused'" in note for note in model.notes_)


def test_text_column_is_learnt_from():
    rng = np.random.default_rng(0)
    filler = "the parcel came on a day when it was cold and we were out".split()  # noqa: SIM905
    moods = rng.choice(["awful", "superb"], 200)
    texts = [" ".join([*rng.choice(filler, 6), mood]) for mood in moods]
    model = TableClassifier(**BY_HAND).fit(pd.DataFrame({"review": texts}), moods == "awful")
    assert model.predict(pd.DataFrame({"review": ["Awful day!", "superb"]})).tolist() == [
        True,
        False,
    ]


@pytest.mark.parametrize("labels", [[0, 1], [0, 0, 1], [0] * 9 + [1], [0] * 8 + [1] * 8 + [2]])
def test_tiny_tables_and_classes(labels):
    X = np.array(labels)[:, None] * 5 + np.random.default_rng(0).random((len(labels), 2))
    model = TableClassifier().fit(X, labels)
    assert model.predict_proba(X).shape == (len(labels), len(set(labels)))
    assert model.predict(X)[0] == 0


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_scikit_learn_checks():
    reason = "weights are relative, and do not move the encoding"
    differences = {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }
    check_estimator(TableClassifier(effort=0.001, **BY_HAND), expected_failed_checks=differences)


def test_in_scikit_learn_with_arrays_and_sparse_matrices():
    table = customers(gap=8.0)
    X, y = table[["calls", "spend"]].to_numpy(), table["churn"].to_numpy()
    for data in (X, sp.csr_array(X)):
        assert cross_val_score(TableClassifier(**BY_HAND), data, y, cv=2).min() > 0.95


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "customer"}, "identifier"),
        ({"target": "spend"}, "continuous"),
        ({"target": None}, "name a target"),
        ({"drop": ["churn"]}, "another role"),
        ({"drop": ["calls", "spend", "plan"]}, "No column is left"),
        ({"weight": "spend"}, "weight in row 10"),
        ({"types": {"plan": "colour"}}, "not a type"),
        ({"metric": "cost"}, "needs the costs"),
        ({"costs": {("left", "gone"): 2}}, "'gone'"),
        ({"class_weight": {"left": 0}}, "Fewer than two classes"),
    ],
)
def test_refusals(options, message):
    model = TableClassifier(**{"target": "churn", **options})
    with pytest.raises(ValueError, match=message):
        model.fit(customers())
    assert not hasattr(model, "classes_")


@pytest.mark.parametrize("n_classes", [2, 4])
def test_metrics_match_scikit_learn(n_classes):
    rng = np.random.default_rng(0)
    truth, weights = rng.integers(0, n_classes, 300), rng.random(300)
    probabilities = rng.integers(1, 5, (300, n_classes)) + np.eye(n_classes)[truth]
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    predicted, weighted = probabilities.argmax(axis=1), {"sample_weight": weights}
    ranking = probabilities[:, 1] if n_classes == 2 else probabilities
    expected = {
        "accuracy": metrics.accuracy_score(truth, predicted, **weighted),
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, predicted, **weighted),
        "f1": metrics.f1_score(truth, predicted, average="macro", **weighted),
        "roc_auc": metrics.roc_auc_score(truth, ranking, multi_class="ovr", **weighted),
        "log_loss": metrics.log_loss(truth, probabilities, **weighted),
    }
    for metric, value in expected.items():
        score = Evaluator(metric=metric, costs=None, truth=truth, weights=weights).score(
            probabilities
        )
        assert score.value == pytest.approx(value)
        assert score.low < value < score.high

    score = Evaluator(metric="accuracy", costs=None, truth=truth, weights=np.ones(300)).score(
        probabilities
    )
    wilson = binomtest(int((truth == predicted).sum()), 300).proportion_ci(method="wilson")
    assert (score.low, score.high) == pytest.approx(tuple(wilson), abs=1e-6)
