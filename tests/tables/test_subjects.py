"""Columns that name rows or subjects: none is a feature, and one that repeats groups the folds."""

import numpy as np
import pandas as pd
import pytest

from rampsvm import TableClassifier
from rampsvm.io.parquet import parquet_pieces
from rampsvm.io.reading import read_whole
from rampsvm.io.source import ReadOptions
from rampsvm.tables.preparation import labelled_rows, prepare

N = 600
ROWS = np.random.default_rng(0).permutation(N)


def table_with(**columns):
    rng = np.random.default_rng(1)
    return pd.DataFrame({**columns, "x": rng.normal(size=N), "ill": rng.choice(["yes", "no"], N)})


def prepared(table, **options):
    options = TableClassifier(target="ill", **options).get_params()
    return prepare(table, None, options, weights=None, groups=None, marks=None)


def codes(count, prefix="P"):
    return [f"{prefix}{row % count}" for row in ROWS]


@pytest.mark.parametrize(
    ("columns", "options", "group"),
    [
        ({"patient_id": codes(150)}, {}, "patient_id"),
        ({"PatientID": ROWS % 15}, {}, "PatientID"),
        ({"patient": pd.Categorical(codes(6))}, {}, "patient"),
        ({"subject#": ROWS % 30}, {}, "subject#"),
        ({"id": ROWS % 30}, {}, "id"),
        ({"case": codes(590)}, {}, "case"),
        ({"case": codes(30)}, {"id": "case"}, "case"),
        ({"patient_id": codes(30)}, {"drop": "patient_id"}, "patient_id"),
        ({"visit_id": codes(N), "patient_id": codes(30)}, {"id": "visit_id"}, "patient_id"),
        ({"scan_id": ROWS % 300, "case_id": ROWS % 100}, {}, "case_id"),
        ({"doctor_id": ROWS % 70, "patient_id": ROWS % 200}, {}, "patient_id"),
        ({"patient_id": codes(150)}, {"group": False}, None),
        ({"patient_id": codes(30)}, {"types": {"patient_id": "category"}}, None),
        ({"patient_id": codes(N)}, {}, None),
        ({"patient_id": np.where(ROWS < 400, "unknown", codes(N))}, {}, None),
        ({"store_id": ROWS % 3}, {}, None),
        ({"store_id": ROWS % 3}, {"id": "store_id"}, None),
        ({"subject": np.array(["art", "maths", "music", "law", "physics"])[ROWS % 5]}, {}, None),
        ({"household": np.minimum(1 + (ROWS / 250) ** 3, 11).astype(int)}, {}, None),
        ({"PID": ROWS % 7}, {}, None),
        ({"visits_per_patient": ROWS % 30}, {}, None),
    ],
)
def test_which_column_groups(columns, options, group):
    table = table_with(**columns)
    data = prepared(table, **options)
    assert data.roles.group == group
    if group is None:
        assert data.examples.groups is None
        return
    assert group not in data.encoding.spans
    assert "--no-group" in data.notes[0]
    scored = labelled_rows(table, None, data.roles, data.encoding, data.classes)[0]
    for groups in (data.examples.groups, scored.groups):
        np.testing.assert_array_equal(pd.factorize(groups)[0], pd.factorize(table[group])[0])


def test_a_coin_toss_for_each_patient_cannot_be_predicted():
    rng = np.random.default_rng(0)
    patients = ROWS[:400] % 80
    table = pd.DataFrame(rng.normal(size=(80, 5))[patients] + rng.normal(0, 0.05, (400, 5)))
    table = table.assign(patient=patients, ill=rng.choice(["yes", "no"], 80)[patients])
    options = {"target": "ill", "C": 10.0, "gamma": 2.0, "mu": np.inf, "audit": False}
    score = TableClassifier(**options).fit(table).assessment_.score
    assert score.low < 0.5 < score.high
    ungrouped = TableClassifier(**options, group=False).fit(table)
    assert ungrouped.assessment_.score.value > 0.9
    assert "not grouped" in ungrouped.notes_[0]


@pytest.mark.parametrize("names", [[None], ["key"], [None, None]])
def test_the_index_of_pandas_is_no_feature(tmp_path, names):
    table = table_with(z=np.sin(ROWS))
    table.index = pd.MultiIndex.from_arrays([ROWS * 7 % 450, ROWS % 3][: len(names)], names=names)
    table.to_parquet(parquet := str(tmp_path / "t.parquet"))
    frames = [read_whole(parquet, ReadOptions())[0].X, parquet_pieces(parquet)[0][0].read()]
    if names != ["key"]:  # text files cannot tell a named index from a column
        table.to_csv(text := str(tmp_path / "t.csv"))
        frames += [read_whole(text, ReadOptions())[0].X, pd.read_csv(text)]
        frames.append(frames[-1].rename(columns={"Unnamed: 0": ""}))
    for frame in frames:
        data = prepared(frame)
        assert list(data.encoding.spans) == ["z", "x"]
        assert data.roles.group is None
