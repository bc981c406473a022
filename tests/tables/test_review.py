"""A mark lands on the row that was judged, wherever that is now, and on no other."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from rampsvm import TableClassifier
from rampsvm.io.reading import read_whole
from rampsvm.io.source import ReadOptions
from rampsvm.io.suspects import read_marks
from rampsvm.tables.preparation import prepare

FIRST_RELEASE = Path(__file__).parents[1] / "cli" / "marked_lists" / "0.1.0"


def prepared(table, review=None, y=None, **options):
    options = TableClassifier(**{"target": "ill" if y is None else None, **options}).get_params()
    return prepare(table, y, options, weights=None, groups=None, marks=review)


def marked(table, positions, **options):
    """A list that drops these rows."""
    checks = prepared(table, **options).fingerprints.checks(np.array(positions))
    index = getattr(table, "index", pd.RangeIndex(table.shape[0]))[positions]
    return pd.DataFrame({"decision": "drop", "check": checks}, index=index)


def dropped(table, review, **options):
    return np.flatnonzero(prepared(table, review, **options).review.marked("drop")).tolist()


def survey():
    """Every way to answer six questions, once."""
    answers = (np.arange(64)[:, None] >> np.arange(6)) % 2
    table = pd.DataFrame(np.where(answers, "yes", "no"), columns=list("abcdef"))
    return table.assign(ill=np.where(answers[:, :3].sum(axis=1) > 1, "yes", "no"))


def visits(n=80, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "code": [f"V-{seed}-{i}" for i in range(n)],
            "dose": rng.normal(size=n) * 1000,
            "count": rng.choice([1, 2, 3, np.nan], n),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D"),
            "smokes": rng.random(n) < 0.5,
            "ill": rng.choice(["yes", "no"], n),
        }
    )


def test_suspects_follow_their_rows_through_sorting_new_rows_and_new_columns():
    table = visits().assign(ill=lambda t: np.where(t["dose"] > 0, "yes", "no"))
    suspects = TableClassifier(target="ill").find_suspects(table, top=3)[0].suspects
    later = pd.concat([visits(seed=1), table]).sort_values("dose", ignore_index=True)
    later = later.assign(more=np.arange(160) % 7).iloc[:, ::-1].rename(columns=str.upper)
    rows = dropped(later, suspects.assign(decision="drop"), drop="smokes")
    assert set(later["CODE"][rows]) == set(suspects["id"])


def test_rows_with_the_same_answers_in_another_order_are_told_apart():
    table = survey()
    review = marked(table, [1, 10, 35])
    for seed in range(3):
        moved = table.sample(frac=1, random_state=seed)
        assert sorted(moved.index[dropped(moved.reset_index(drop=True), review)]) == [1, 10, 35]


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("t.csv", lambda t, path: t.to_csv(path)),
        ("t.csv", lambda t, p: t.to_csv(p, sep=";", decimal=",", date_format="%d/%m/%Y")),
        ("t.xlsx", lambda t, path: t.to_excel(path)),
        ("t.parquet", lambda t, path: t.astype({"dose": "float32"}).to_parquet(path)),
    ],
)
def test_saving_in_another_format_changes_no_row(tmp_path, name, save):
    table = visits().drop(columns="code")
    save(table[::-1].reset_index(drop=True), tmp_path / name)
    saved = read_whole(str(tmp_path / name), ReadOptions())[0].X
    assert dropped(saved, marked(table, list(range(40)))) == list(range(40, 80))


def test_rows_that_are_gone_or_changed_are_named_and_left_alone():
    table = visits()
    review = marked(table, [3, 4, 5, 6, 7])
    table.loc[4, "dose"] += 1
    table.loc[5, "ill"] = {"yes": "no", "no": "yes"}[table.loc[5, "ill"]]
    table.loc[6, "code"] = "someone else"
    data = prepared(table.drop(3), review)
    assert data.index[data.review.marked("drop")].tolist() == [7]
    assert data.notes[-1].endswith("row 3, 4, 5, 6.")
    with pytest.raises(ValueError, match="gone or has changed"):
        prepared(table, [review.tail(1), review[1:3]])


def test_each_mark_takes_one_of_identical_rows():
    table = pd.concat([survey()] * 3, ignore_index=True)
    first, second = marked(table, [69]), marked(table, [133])
    assert dropped(table, first) == dropped(table, [first, first]) == [69]
    assert dropped(table[1:].reset_index(drop=True), [first, second, first]) == [4, 68]


def test_a_deleted_column_needs_an_id():
    table = visits()
    assert dropped(table[::-1].drop(columns="dose"), marked(table, [0])) == [79]
    with pytest.raises(ValueError, match="lacks a column"):
        prepared(survey().drop(columns="a"), marked(survey(), [0]))


def test_another_target_is_refused():
    table = survey()
    with pytest.raises(ValueError, match="another target than 'a'"):
        prepared(table, marked(table, [7]), target="a")
    X, ill, other = table[list("abcdef")], table["ill"].to_numpy(), table["f"].to_numpy()
    with pytest.raises(ValueError, match="another target"):
        prepared(X, marked(X, [0, 7], y=ill), y=other)


def test_sparse_rows_are_followed():
    X, y = sp.random(30, 9, 0.5, "csr", random_state=0), np.arange(30) % 2
    assert dropped(X[::-1], marked(X, [2, 5], y=y), y=y[::-1]) == [24, 27]


def test_a_check_depends_on_no_dropped_or_hidden_value():
    def checks(secret):
        table = visits().assign(ssn=[f"{secret}-{i}" for i in range(80)], income=secret)
        return marked(table, [0, 1], drop="income")["check"].tolist()

    assert checks(1) == checks(2)


def test_a_mark_without_a_check_goes_by_its_id():
    review = pd.DataFrame({"id": ["V-0-2"], "decision": "drop"}, index=[2])
    assert dropped(visits()[::-1].reset_index(drop=True), review) == [77]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("survey.csv", {}),
        ("customers.csv", {"target": "churn", "id": "code"}),
        ("sparse.svm", {}),
    ],
)
def test_lists_marked_under_the_first_release(name, options):
    data = read_whole(str(FIRST_RELEASE / name), ReadOptions())[0]
    review = read_marks(str(FIRST_RELEASE / f"{Path(name).stem}-marked.csv"))
    read = prepared(data.X, review, y=data.labels, **options)
    decisions = pd.Series(read.review.decisions, read.index)
    assert decisions[decisions != ""].to_dict() == review["decision"].to_dict()
    relabelled = read.index[read.review.labels != read.examples.given]
    assert relabelled.tolist() == [review.index[0]]


def test_a_first_release_list_lands_on_no_other_row_or_target():
    table = read_whole(str(FIRST_RELEASE / "survey.csv"), ReadOptions())[0].X
    review = read_marks(str(FIRST_RELEASE / "survey-marked.csv"))
    moved = table.sample(frac=1, random_state=0).set_axis(table.index)
    assert moved.iloc[dropped(moved, review)].to_numpy().tolist() == [table.loc[62].tolist()]
    with pytest.raises(ValueError, match="another target"):
        prepared(table, review, target="q0")
