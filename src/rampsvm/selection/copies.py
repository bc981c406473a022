"""Telling copies of one observation from separate observations that happen to be alike.

Oversampling or a join repeats a row, and a model that has seen one copy knows the label of the
others. But in a table of a few categories new rows repeat old ones too, and holding out a whole
combination would test something that never happens. So rows count as copies only where they
coincide far more often than their columns' frequencies explain.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from rampsvm.models.training import TrainingSet
from rampsvm.runtime.arrays import Floats, Indices, Mask, Matrix, is_sparse

# How many times more often than chance rows may coincide, since columns are not independent.
# Copies share their label, so where labels mostly differ there is far less reason for doubt.
_EXCESS, _EXCESS_WHERE_LABELS_DIFFER = 3.0, 100.0
_MOST_LEVELS, _ROWS_PER_LEVEL = 10, 10  # of a column of category codes; any other is a measurement
_COUNTS_FOR_DIVISOR = 10  # so many are all even by chance once in a thousand times
_SINGLES = 1000  # rows without a duplicate that suffice to estimate the frequencies
_LARGEST_UNIT = 0.3  # of the rows
_MOST_COMPARED = 32  # variables; among more, one that repeats the others changes no verdict


def units_of_rows(training: TrainingSet, groups: Indices | None) -> Indices:
    """A number for each row, shared by the rows of a group and by groups that share a copy."""
    if groups is None:
        return observation_of_rows(training)
    if training.starts is None and training.point is None:
        return groups
    rows, n_groups = training.members, groups.max() + 1
    observation = n_groups + observation_of_rows(training)
    links = np.ones(len(rows)), (groups[rows], observation[rows])
    graph = sp.coo_array(links, shape=(observation.max() + 1,) * 2)
    units: Indices = connected_components(graph, directed=False)[1][groups].astype(np.intp)
    sizes = np.bincount(groups)
    if np.bincount(units).max() <= max(sizes.max(), _LARGEST_UNIT * len(groups)):
        return units
    # Common rows have chained most groups together, which would leave nothing to hold out.
    return np.where(sizes[groups] > 1, groups, observation)


def originals_of_rows(training: TrainingSet) -> Indices:
    """For each row, the one that stands for it and for its copies with the same label."""
    originals, rows = np.arange(len(training.labels)), training.members
    if training.starts is not None:
        keys = observation_of_rows(training)[rows] * len(training.classes) + training.labels[rows]
        _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        originals[rows] = rows[firsts][places]
    return originals


def observation_of_rows(training: TrainingSet) -> Indices:
    """A number for each row, which only copies share. It does not depend on the rows' order."""
    observation = training.point_of_rows()
    if training.starts is None:
        return observation
    sizes, point = np.diff(training.starts), observation[training.entry_row]
    repeats = _repeats_of_classes(sizes, training.entry_label)[training.entry_label]
    by_chance = _coincide_by_chance(training, point, sizes // repeats)[point]

    place = np.arange(len(training.members)) - np.repeat(training.starts[:-1], sizes)
    starts_anew = np.repeat(by_chance, sizes) & (place % np.repeat(repeats, sizes) == 0)
    starts_anew |= np.diff(observation[training.members], prepend=-1) != 0
    observation[training.members] = np.cumsum(starts_anew) - 1
    return observation


def _repeats_of_classes(sizes: Indices, labels: Indices) -> Indices:
    """How many times over each class was repeated whole, which leaves its counts a divisor.

    Counts that are all equal prove nothing: a designed experiment has those.
    """
    repeats = np.ones(labels.max() + 1, np.intp)
    for label in np.flatnonzero(np.bincount(labels) >= _COUNTS_FOR_DIVISOR):
        if np.ptp(own := sizes[labels == label]):
            repeats[label] = np.gcd.reduce(own)
    return repeats


def _coincide_by_chance(training: TrainingSet, point: Indices, entry_sizes: Indices) -> Mask:
    """By point, judged together with the points that chance makes about as common."""
    sizes = np.bincount(point, entry_sizes)
    singles = np.flatnonzero(sizes == 1)
    points = np.r_[np.flatnonzero(sizes > 1), singles[:_SINGLES]]
    size = sizes[points]
    rows = np.where(size > 1, size, max(len(singles) / _SINGLES, 1.0))  # that each stands for
    expected = (rows.sum() - 1) * _chances(training.X[training.point_rows()[points]], rows)

    decade = np.unique(np.floor(np.log10(expected + 1e-12)), return_inverse=True)[1]
    n_labels = np.bincount(point)[points]
    repeated, disputed = (np.bincount(decade, size * flag) for flag in (size > 1, n_labels > 1))
    excess = np.where(disputed > repeated / 2, _EXCESS_WHERE_LABELS_DIFFER, _EXCESS)
    explained = np.bincount(decade, size * (size - 1)) <= excess * np.bincount(
        decade, rows * expected
    )
    by_chance = np.zeros(len(sizes), dtype=bool)
    by_chance[points] = explained[decade]
    return by_chance


def _chances(X: Matrix, rows: Floats) -> Floats:
    """The chance that a new row equals each of these, by its values' frequencies."""
    if not is_sparse(X):  # a lowest value that rows share is "not set", as a sparse zero is
        X = X - X.min(axis=0)
        X[(X == 0) & ((X == 0).sum(axis=0) == 1)] = -1
    cells: Any = sp.csr_array(X)
    cells.eliminate_zeros()
    cells = cells.tocoo()
    if not cells.nnz:
        return np.ones(len(rows))
    point, column = cells.row, np.unique(cells.col, return_inverse=True)[1]
    variable = _variable_of_columns(point, column)[column]
    values = np.unique(cells.data, return_inverse=True)[1]
    _, first, level = np.unique(
        column * (values.max() + 1) + values, return_index=True, return_inverse=True
    )

    # A measurement's own copies are no evidence that its value recurs.
    n_levels = np.bincount(column[first]) + 1
    measured = n_levels[column] > np.clip(rows.sum() / _ROWS_PER_LEVEL, 2, _MOST_LEVELS)
    with_level = np.bincount(level, rows[point])[level] - measured * rows[point]
    with_none = rows.sum() - np.bincount(variable, rows[point])
    log_level, log_none = (
        np.log(np.maximum(count / rows.sum(), 1e-30)) for count in (with_level, with_none)
    )
    counts = _adds_information(point, variable, level, len(rows))
    log_none *= counts
    log_level *= counts[variable] | (measured & (with_level < 0.5))
    logs: Floats = log_none.sum() + np.bincount(point, log_level - log_none[variable], len(rows))
    if len(counts) > _MOST_COMPARED:
        return np.exp(logs)
    levels, log_shares = (
        np.zeros((len(counts), len(rows)), np.intp),
        np.tile(log_none, (len(rows), 1)),
    )
    levels[variable, point], log_shares[point, variable] = level + 1, log_level
    return np.maximum(
        np.exp(logs), _chances_by_neighbours(levels[counts], log_shares.T[counts], rows)
    )


def _chances_by_neighbours(levels: Indices, log_shares: Floats, rows: Floats) -> Floats:
    """Related variables crowd the rows together. That shows in those that differ in just one.

    The first two arguments are by variable and point.
    """
    terms = np.random.default_rng(0).integers(
        1 << 56, size=(len(levels), levels.max(initial=0) + 1)
    )
    terms = np.take_along_axis(terms, levels, axis=1)
    n_neighbours = np.zeros(len(rows))
    for others in terms.sum(axis=0) - terms:  # a hash of all the other variables
        same = np.unique(others, return_inverse=True)[1]
        n_neighbours += np.bincount(same, rows)[same] - rows
    odds = np.expm1(-log_shares).sum(axis=0)  # of such a row against an equal one
    return np.asarray(n_neighbours / rows.sum() / np.maximum(odds, 1e-30))


def _variable_of_columns(point: Indices, column: Indices) -> Indices:
    """Neighbouring columns of which no row sets two are one variable, as one-hot columns are."""
    n_columns = column.max() + 1
    next_set = np.full(n_columns, n_columns)
    same_point = point[1:] == point[:-1]
    np.minimum.at(next_set, column[:-1][same_point], column[1:][same_point])
    ends = np.minimum.accumulate(next_set[::-1])[::-1]
    starts = [0]
    while ends[starts[-1]] < n_columns:
        starts.append(ends[starts[-1]])
    return np.searchsorted(starts, np.arange(n_columns), side="right") - 1


def _adds_information(point: Indices, variable: Indices, level: Indices, n_points: int) -> Mask:
    """By variable; False where those with more levels settle it, as a town does its country."""
    adds = np.ones(variable.max() + 1, dtype=bool)
    if len(adds) > _MOST_COMPARED:
        return adds
    levels = np.zeros((len(adds), n_points), np.intp)
    levels[variable, point] = level + 1
    group = np.zeros(n_points, np.intp)
    for k in sorted(range(len(adds)), key=lambda k: -len(np.unique(levels[k]))):
        finer = np.unique(group * (levels.max() + 1) + levels[k], return_inverse=True)[1]
        adds[k], group = finer.max() > group.max(), finer
    return adds
