"""Copies are one observation; rows that coincide by chance are several."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.preprocessing import OneHotEncoder, scale

from rampsvm import RampSVCCV
from rampsvm.models.training import TrainingSet
from rampsvm.selection.copies import observation_of_rows


def one_hot(codes):
    return OneHotEncoder(sparse_output=False).fit_transform(codes)


ENCODINGS = [one_hot, lambda c: scale(one_hot(c)), lambda c: sp.csr_array(one_hot(c)), np.float64]


def observations(X, y):
    return observation_of_rows(TrainingSet.from_labels(X.astype(float), y, None))


@pytest.mark.parametrize("encode", ENCODINGS)
@pytest.mark.parametrize(("n_columns", "n_levels"), [(1, 6), (2, 2), (3, 5), (4, 6), (10, 2)])
def test_independent_draws_of_categories_are_separate(encode, n_columns, n_levels):
    codes = np.random.default_rng(0).integers(n_levels, size=(600, n_columns))
    assert len(set(observations(encode(codes), codes.sum(axis=1) % 2))) == 600


@pytest.mark.parametrize(("n_columns", "slip"), [(8, 0.2), (12, 0.15)])
def test_answers_that_go_together_are_still_separate(n_columns, slip):
    rng = np.random.default_rng(0)
    party = rng.integers(2, size=600)
    votes = party[:, None] ^ (rng.random((600, n_columns)) < slip)
    assert len(set(observations(one_hot(votes), party))) > 500


def test_a_column_that_follows_from_another_does_not_make_rows_look_rare():
    town, sex = np.random.default_rng(0).integers([30, 2], size=(600, 2)).T
    assert len(set(observations(one_hot(np.c_[town, sex, town // 3]), town % 2))) == 600


@pytest.mark.parametrize("times", [2, 7])
@pytest.mark.parametrize(("n_columns", "n_levels"), [(3, 5), (4, 6), (20, 2)])
def test_a_repeated_table_has_as_many_observations_as_before(times, n_columns, n_levels):
    rng = np.random.default_rng(0)
    X, y = one_hot(rng.integers(n_levels, size=(300, n_columns))), rng.integers(2, size=300)
    rows = rng.permutation(np.repeat(np.arange(300), times))
    assert len(set(observations(X[rows], y[rows]))) == 300


@pytest.mark.parametrize("kind", ["one measurement", "mixed", "many flags"])
def test_rows_drawn_again_at_random_stay_with_their_originals(kind):
    rng = np.random.default_rng(0)
    X = {
        "one measurement": rng.normal(size=(200, 1)),
        "mixed": np.c_[one_hot(rng.integers(3, size=(200, 2))), rng.normal(size=200)],
        "many flags": rng.integers(2, size=(200, 40)),
    }[kind]
    rows = rng.integers(200, size=900)
    found = observations(X[rows], rows % 2)
    assert len(set(found)) == len(set(rows)) == len(set(zip(found, rows, strict=True)))


def test_empty_rows_are_separate_beside_copied_measurements():
    rng = np.random.default_rng(0)
    X = rng.random((600, 2)) * (rng.random((600, 2)) < 0.5)
    empty, y = ~X.any(axis=1), rng.integers(2, size=600)
    rows = np.r_[np.arange(600), np.flatnonzero(~empty)[:50]]
    assert len(set(observations(X[rows], y[rows]))) == 600


def test_tuning_learns_exclusive_or():
    X = np.random.default_rng(0).integers(2, size=(200, 2))
    assert RampSVCCV().fit(X, X.sum(axis=1) % 2).best_score_ == 1


@pytest.mark.parametrize("scoring", [None, "roc_auc"])
@pytest.mark.parametrize("way", ["weights", "copies"])
def test_tuning_cannot_learn_coin_tosses(scoring, way):
    rng = np.random.default_rng(0)
    X, y = rng.integers(2, size=(90, 20)), rng.integers(2, size=90)
    data = (X, y, np.full(90, 10)) if way == "weights" else (X.repeat(10, 0), y.repeat(10))
    assert RampSVCCV(scoring=scoring).fit(*data).best_score_ < 0.72
