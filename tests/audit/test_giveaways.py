import json
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from shared_data import data_path, load_set
from sklearn import datasets

from rampsvm import TableClassifier, find_label_issues
from rampsvm.audit import LabelCopyWarning
from rampsvm.audit.features import as_numbers
from rampsvm.audit.giveaways import find_giveaways, names_of
from rampsvm.cli import main


def noisy_table(sizes, noise, apart=2.0):
    """Three overlapping measurements, the true classes, and labels of which some are wrong."""
    rng = np.random.default_rng(0)
    truth = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    X = rng.normal(size=(len(truth), 3)) + apart * truth[:, None]
    moves = (rng.random(len(truth)) < noise) * rng.integers(1, len(sizes), len(truth))
    return pd.DataFrame(X, columns=list("abc")), truth, (truth + moves) % len(sizes)


def giveaways(table, labels):
    X, spans, _ = as_numbers(table, True)
    return find_giveaways(X, np.unique(labels, return_inverse=True)[1], spans)


def jitter(y):
    return np.random.default_rng(1).normal(size=len(y))


FORMS = {
    "code": lambda y: 7 * y % 101,
    "word": lambda y: [f"kind {chr(97 + k % 26)}{chr(97 + k // 26)}" for k in y],
    "finer word": lambda y: [f"k{k}{'ab'[i % 2]}" for i, k in enumerate(y)],
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("noise", [0.02, 0.15])
@pytest.mark.parametrize(
    "sizes", [(600, 400), (1940, 60), (900, 600, 300, 12, 2), (60,) * 30, (9000, 3000)]
)
def test_a_leak_is_found_among_wrong_labels(sizes, noise, form):
    table, truth, given = noisy_table(sizes, noise, apart=0.5)
    for source, is_copy in (truth, False), (given, True):
        found = giveaways(table.assign(leak=FORMS[form](source)), given)
        assert names_of(found) == ["leak"]
        assert any(giveaway.is_copy for giveaway in found) == is_copy


@pytest.mark.parametrize("storage", [np.array, sp.csr_array])
def test_a_leak_is_found_among_many_columns_in_any_order_of_rows(storage):
    _, truth, given = noisy_table((4000, 2000, 100), 0.1)
    X = np.random.default_rng(0).poisson(0.05, (len(truth), 500))
    X[:, 321] = truth
    found = giveaways(storage(X), given)
    assert names_of(found) == ["column 321"]
    order = np.argsort(given)
    assert giveaways(storage(X[order]), given[order]) == found


@pytest.mark.parametrize("sizes", [(40, 24, 15, 15, 15, 15), (900, 900, 8, 8, 8, 8)])
def test_a_flag_does_not_give_six_classes_away(sizes):
    table, truth, _ = noisy_table(sizes, 0, apart=0.5)
    assert not giveaways(table.assign(furry=truth == 0), truth)


def test_a_good_predictor_is_told_from_a_leak_that_is_as_often_right():
    table, truth, given = noisy_table((500, 500), 0.1, apart=0)
    cause = table.a + 0.35 * table.b > 0
    assert np.mean(cause == (table.a > 0)) == pytest.approx(np.mean(truth == given), abs=0.02)
    assert not giveaways(table, cause)
    assert not giveaways(table.assign(a=table.a > 0), cause)
    assert names_of(giveaways(table.assign(a=truth), given)) == ["a"]


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_bundled_sets_raise_no_alarm(name):
    assert not giveaways(*getattr(datasets, f"load_{name}")(return_X_y=True))


def test_real_sets_raise_no_alarm():
    for name in ("shuttle", "breast_cancer_wisconsin", "australian", "khan", "w8a"):
        assert not giveaways(*load_set(name))
    for name in ("churn", "hypothyroid", "default"):
        table = pd.read_parquet(data_path(f"tables/{name}.parquet"))
        assert not giveaways(table.drop(columns="target"), table.target)


@pytest.mark.parametrize(
    "add_copy",
    [
        lambda X, y: (X, X.assign(label=FORMS["word"](y))),
        lambda X, y: (X, X.assign(code=y, other=-y)),
        lambda X, y: (X, X.assign(code=np.where(np.arange(len(y)) % 9, y, np.nan))),
        lambda X, y: (X, X.join(pd.get_dummies(y, prefix="is", drop_first=True))),
        lambda X, y: (X.to_numpy(), np.column_stack([y, X])),
        lambda X, y: (X.to_numpy(), np.column_stack([X, y + 0.001 * jitter(y)])),
        lambda X, y: (X.to_numpy(), sp.csr_array(np.column_stack([X, np.eye(3)[y]]))),
    ],
)
def test_a_copy_of_the_labels_changes_nothing_but_a_warning(add_copy):
    table, truth, given = noisy_table((150, 150, 150), 0.06, apart=2.5)
    plain, leaky = add_copy(table, given)
    with pytest.warns(LabelCopyWarning, match="^Left '") as caught:
        issues = find_label_issues(leaky, given)
    assert [warning.filename for warning in caught] == [__file__]
    assert_array_equal(issues.scores, find_label_issues(plain, given).scores)
    assert issues.flagged[truth != given].mean() > 0.9


def test_a_word_that_copies_the_labels_is_left_out_of_counts():
    rng = np.random.default_rng(0)
    _, truth, given = noisy_table((200, 200), 0.08)
    counts = rng.poisson(40 * rng.dirichlet(np.full(2000, 0.05), 2)[truth])
    counts[:, 17] = given * rng.integers(1, 30, 400)
    with pytest.warns(LabelCopyWarning, match="^Left 'column 17' out"):
        assert_array_equal(find_label_issues(sp.csr_array(counts), given).flagged, truth != given)


def test_the_best_evidence_is_kept():
    table, truth, given = noisy_table((300, 300), 0.05, apart=0.5)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert_array_equal(find_label_issues(table.assign(t=truth), given).flagged, truth != given)
    measured = table.assign(size=10 * truth + jitter(truth))
    with pytest.warns(LabelCopyWarning, match="follow from 'size'"):
        issues = find_label_issues(measured, truth)
    assert_array_equal(issues.scores, find_label_issues(measured, truth, drop_copies=False).scores)
    assert not issues.flagged.any()


def test_one_contradiction_outside_the_sample_is_enough_to_keep_a_column():
    table, truth, _ = noisy_table((20_000, 20_000), 0)
    for row in range(3):
        found = giveaways(table.assign(leak=truth), truth ^ (np.arange(len(truth)) == row))
        assert names_of(found) == ["leak"]
        assert not any(giveaway.is_copy for giveaway in found)


def test_copies_stay_where_there_is_nothing_else():
    y = np.arange(100) % 2
    with pytest.warns(LabelCopyWarning, match="follow from 'column 0', 'column 1'"):
        assert not find_label_issues(np.column_stack([y, -y]), y).flagged.any()


def test_fit_and_audit_find_the_errors_behind_a_copy(tmp_path, capsys):
    table, truth, given = noisy_table((200, 200), 0.05, apart=4)
    expected = TableClassifier().find_suspects(table, given)[0].suspects.index
    assert (truth != given)[expected].sum() > 0.8 * np.sum(truth != given)
    table = table.assign(code=given, label=np.array(["cat", "dog"])[given])
    model = TableClassifier(target="label", C=1.0, gamma=0.1, mu=2.0).fit(table)
    assert model.suspects_.index.equals(expected)
    assert "code" in model.encoding_.spans
    assert any("'code' alone gives the label away" in note for note in model.notes_)

    table.to_csv(path := tmp_path / "pets.csv", index=False)
    assert not main(["audit", str(path), "--target", "label", "--json", "--out", str(tmp_path)])
    result = json.loads(capsys.readouterr().out)
    assert result["suspects"]["count"] == len(expected)
    assert any(note.startswith("Left 'code' out") for note in result["notes"])
