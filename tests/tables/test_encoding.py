"""What cells mean, what columns are taken for, and the features that they give."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from rampsvm.encoding.cells import fold, read_days, read_numbers, written_number
from rampsvm.encoding.encoders import SparseEncoding, TableEncoding, Unfamiliar
from rampsvm.encoding.names import find_column
from rampsvm.tables.labels import class_codes, find_classes

N = 200
RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=N)
DAYS = pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(0, 900, N), "D")
quick = settings(max_examples=150, deadline=None, derandomize=True, database=None)


def column(values, name="x", kind=None):
    frame = pd.DataFrame({name: values, "noise": NOISE[: len(values)]})
    encoding = TableEncoding.fit(frame, types=kind and {name: kind})
    return next(c for c in (*encoding.columns, *encoding.ignored) if c.name == name)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1\xa0234,5", 1234.5),
        ("1'234.5", 1234.5),
        ("12,34,567", 1234567),
        ("0,125", 0.125),
        ("1,5E+03", 1500),
        ("−3", -3),
        ("($12.50)", -12.5),
        ("7-", -7),
        ("12 kg", 12),
        ("\uff11\uff12", 12),
        ("1.2.3", None),
        ("10-20", None),
        ("A11", None),
        ("3+", None),
    ],
)
def test_written_numbers(text, value):
    number = written_number(text)
    assert (number and number[0]) == value


@quick
@given(st.decimals(-(10**9), 10**9, places=2), st.sampled_from([",.", ".,", " ,", "'."]))
def test_formatted_numbers_read_back(value, marks):
    text = f"{value:,}".translate(str.maketrans(",.", marks))
    assert read_numbers(pd.Series([text]))[0][0] == float(value)


@quick
@given(st.lists(st.text("0123456789.,-+eE/: T$()%jan²٣\0", max_size=14), min_size=1, max_size=5))
def test_any_text_gives_a_value_or_none(texts):
    cells = pd.Series(texts)
    for values in (read_numbers(cells)[0], read_days(cells, "day-first")[0]):
        assert len(values) == len(texts)
        assert not np.isinf(values).any()


def test_spellings_that_are_one_value():
    assert len({fold(text) for text in ("Café", "CAFE\u0301", " café.")}) == 1
    assert len({fold(text) for text in ("1", "+1", "1.0", "01")}) == 1
    assert len({fold(text) for text in ("1", "-1", "10", "1.5", "1.000", "A+", "A-", "0")}) == 8


def test_plain_table_matches_scikit_learn():
    frame = pd.DataFrame({"x": NOISE, "c": RNG.choice(list("abc"), N)})
    expected = np.hstack(
        [
            StandardScaler().fit_transform(frame[["x"]]),
            OneHotEncoder().fit_transform(frame[["c"]]).toarray(),
        ]
    )
    np.testing.assert_allclose(TableEncoding.fit(frame).transform(frame), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("x", ["twelve", *NOISE[1:].astype(str)], "number"),
        ("x", ["oops", *"123" * 20], "number"),
        ("x", np.where(NOISE > 0.3, "unknown", NOISE.astype(str)), "number"),
        ("x", [f"${value:,.2f}" for value in NOISE * 5000], "number"),
        ("x", np.sort(NOISE), "number"),
        ("paid", RNG.integers(0, 10**6, N), "number"),
        ("x", RNG.choice(["0", "1", "2", "3+"], N), "category"),
        ("x", RNG.choice(["01234", "12345", "99999"], N), "category"),
        ("zip", RNG.choice([10115, 80331], N), "category"),
        ("x", pd.Categorical(RNG.integers(0, 3, N)), "category"),
        ("x", DAYS, "date"),
        ("x", DAYS.strftime("%d %b %Y"), "date"),
        (
            "x",
            [" ".join(RNG.choice(["red", "old", "big", "wet", "car", "hat"], 8)) for _ in NOISE],
            "text",
        ),
        ("x", np.arange(N), "left out"),
        ("x", np.arange(N) / 10, "left out"),
        ("x", RNG.permutation(N) + 1000, "left out"),
        ("x", RNG.integers(1, 99, N).cumsum(), "left out"),
        ("CustomerID", RNG.integers(0, 10**9, N), "left out"),
        ("x", [f"C-{i}" for i in range(N)], "left out"),
        ("x", DAYS.sort_values(), "left out"),
        ("timestamp", 1.7e9 + RNG.random(N).cumsum(), "left out"),
        ("x", [7] * N, "left out"),
        ("x", [None] * N, "left out"),
    ],
)
def test_kinds(name, values, kind):
    assert column(values, name).kind == kind


def test_stray_word_is_counted_and_types_override():
    assert column(["twelve", *NOISE[1:].astype(str)]).note == "1 cell read as missing"
    assert column(np.arange(N), kind="number").kind == "number"
    assert column(RNG.integers(0, 3, N), kind="category").levels == ("0", "1", "2")
    with pytest.raises(ValueError, match="holds no numbers"):
        column(["a", "b"], kind="number")


def test_another_unit_is_not_taken_for_the_usual_one():
    values, strays, _ = read_numbers(pd.Series(["3 kg", "4 kg", "500 g"]))
    np.testing.assert_array_equal(values, [3, 4, np.nan])
    assert list(strays) == ["500 g"]


def test_dates_read_alike_in_any_form_or_ask():
    days = (DAYS - pd.Timestamp("1970-01-01")).days
    for form in ("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%b %d, %Y"):
        frame = pd.DataFrame({"x": DAYS.strftime(form)})
        features = TableEncoding.fit(frame, scaling="none").transform(frame)
        np.testing.assert_array_equal(features[:, 0], days)
    doubtful = ["01/02/2024", "03/02/2024", "02/02/2024"]
    with pytest.raises(ValueError, match="day-first or month-first"):
        column(doubtful)
    assert column(doubtful, kind="day-first").ceiling < column(doubtful, kind="month-first").ceiling


def test_many_values_do_not_blow_up_and_row_order_does_not_matter():
    frame = pd.DataFrame({"x": [f"v{i}" for i in RNG.integers(0, 900, 5000)]})
    encoding = TableEncoding.fit(frame)
    assert encoding.transform(frame).shape == (5000, 64)
    assert encoding == TableEncoding.fit(frame[::-1])


def test_one_huge_value_does_not_flatten_its_column():
    table = pd.DataFrame({"x": [1e9, *NOISE]})
    assert TableEncoding.fit(table).transform(table)[1:].std() > 0.3


def test_unfamiliar_values_are_counted_and_case_changes_nothing():
    frame = pd.DataFrame({"mass": 4000 + 500 * NOISE, "sex": RNG.choice(["F", "M"], N)})
    encoding, unfamiliar = TableEncoding.fit(frame), Unfamiliar()
    retyped = pd.DataFrame({"extra": 1, "SEX": frame["sex"].str.lower(), "Mass": frame["mass"]})
    np.testing.assert_array_equal(
        encoding.transform(retyped, unfamiliar), encoding.transform(frame)
    )
    assert not unfamiliar.messages()
    encoding.transform(pd.DataFrame({"mass": [3.7, 4.1, None], "sex": ["F", "X", "X"]}), unfamiliar)
    assert unfamiliar.counts == {
        ("mass", "far outside the training range"): 2,
        ("mass", "empty, which no training row was"): 1,
        ("sex", "not seen in training"): 2,
    }
    with pytest.raises(ValueError, match="model needs: 'sex'"):
        encoding.transform(frame[["mass"]])


def test_sparse_rows_of_any_width_and_huge_indices():
    X = sp.csr_matrix(([2.0, 4.0, 8.0], ([0, 1, 1], [0, 0, 2_000_000_000])), (40, 2**31 - 1))
    encoding = SparseEncoding.fit(X)
    assert encoding.transform(X)[:2].toarray().tolist() == [[2 / 3, 0], [4 / 3, 1]]
    assert encoding.transform(sp.csr_matrix([[3.0, 9.0]])).toarray().tolist() == [[1, 0]]


def test_too_many_columns_are_refused():
    with pytest.raises(ValueError, match="limits of 50,000 columns"):
        TableEncoding.fit(np.zeros((2, 50_001)))


def test_classes_keep_their_commonest_spelling():
    cells = pd.Series(["Yes", "Yes", "yes ", "None", "?", "-", "-"])
    classes, notes = find_classes(cells)
    assert classes.tolist() == ["-", "None", "Yes"]
    assert class_codes(cells, classes).tolist() == [2, 2, 2, 1, -1, 0, 0]
    assert notes == ["Read as one class: 'Yes', 'yes'."]
    assert len(find_classes(pd.Series(list("abcdefABCDEF") * 5))[0]) == 12


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a"] * 9, "one class"),
        ([""] * 9, "no labels"),
        (NOISE, "continuous"),
        ([f"C-{i}" for i in range(50)], "identifier"),
        (list(range(101)) * 5, "limit is 100 classes"),
    ],
)
def test_targets_that_are_not_classes(labels, message):
    with pytest.raises(ValueError, match=message):
        find_classes(pd.Series(labels))


def test_finding_columns():
    names = ["Body Mass", "x", "X", "1"]
    found = [find_column(name, names, "target") for name in ("body_mass", "X", 2, "1", "last")]
    assert found == ["Body Mass", "X", "x", "1", "1"]
    for wanted, message in (
        ("Bdy Mass", "Did you mean 'Body Mass'"),
        (0, "count from 1"),
        ("x_", "exactly"),
    ):
        with pytest.raises(ValueError, match=message):
            find_column(wanted, names, "target")
