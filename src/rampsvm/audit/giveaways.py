"""Columns that give the label away.

A column does so if a simple rule on it alone names every class, and the rows that the rule gets
wrong look like wrong labels: they are few, and otherwise just like the rows that it gets right.
The misses of a column that merely predicts well lean towards the class that they are labelled as.

It is a copy of the labels if, besides, it is a code rather than a measurement and contradicts no
label at all. Such a column can expose no error, and vouches for every one.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import stdtrit
from scipy.stats import rankdata

from rampsvm.audit.sampling import stratified_sample
from rampsvm.models.training import TrainingSet
from rampsvm.runtime.arrays import Floats, Indices, Mask, Matrix, is_sparse
from rampsvm.runtime.jit import compiled
from rampsvm.runtime.wording import quoted
from rampsvm.selection.copies import observation_of_rows

_MOST_ROWS, _MOST_COLUMNS = 5000, 40
_LEAST_ROWS = 40  # with fewer, some column may sort the classes by luck
_CUT_PRICE = 2.5  # a rule gets one more cut only if that wins it more rows than this
# Enough cuts for a category's levels. With more, a rule only recognises rows or subjects.
_SPARE_CUTS, _SUBJECTS_PER_CUT = 64, 8
_MOST_NOISE = 0.2  # the share of wrong labels that is allowed for: 15%, and room for chance
_NAMED_CLASSES = 0.9  # among many classes, chance will spoil a few
_LEAST_RECALL = 0.1  # 15% of wrong labels leave a class of 2% this share of the rows labelled so
_PLAIN_RECALL = 0.98  # so good a column is suspect whatever its misses look like
_BY_CHANCE, _LEAST_LEAN = 0.01, 0.1  # see `_misses_lean`
_MARKER_CORRELATION = 0.7  # half of the variance
_TIGHT = 0.1  # values are one value if they differ by less than this share of the gap to the next
_NEAR_COPY = 0.99  # fewer labels than are usually wrong contradict it


class LabelCopyWarning(UserWarning):
    """A column of the features repeats the labels that are being checked."""


@dataclass(frozen=True)
class Giveaway:
    """One column, or several that mark a class each."""

    columns: Mapping[str, slice]
    agreement: float  # the share of the labels that it gives
    is_copy: bool


def promising_columns(X: Matrix, labels: Indices, spans: dict[str, slice]) -> dict[str, slice]:
    """All the columns of a narrow table; of a wide one, those whose means differ most by class."""
    if len(spans) <= _MOST_COLUMNS:
        return spans
    rows = _sample(X, labels)
    return _strongest(X[rows], labels[rows], spans)


def find_giveaways(
    X: Matrix, labels: Indices, spans: dict[str, slice], groups: Indices | None = None
) -> list[Giveaway]:
    """`spans` are the features of each column. A table's only column gives nothing away."""
    if len(spans) < 2 or len(rows := _sample(X, labels)) < _LEAST_ROWS:
        return []
    sample, given = X[rows], labels[rows]
    n_subjects = len(rows if groups is None else np.unique(groups[rows]))
    most_cuts = 2 * labels.max() + min(_SPARE_CUTS, n_subjects / _SUBJECTS_PER_CUT)
    found: list[Giveaway] = []
    for columns, reading in _candidates(sample, given, spans):
        values = reading.values(sample)
        filled = np.flatnonzero(~reading.blanks(values, given))
        values, theirs = values[filled], given[filled]
        ruled = _rule(values, theirs)
        n_cuts = np.count_nonzero(np.diff(ruled[np.argsort(values)]))
        if (
            n_cuts <= most_cuts
            and _names_the_classes(ruled, theirs)
            and _misses_are_noise(ruled, theirs, values, sample[filled])
        ):
            is_copy = reading.copies(X, labels)
            found.append(Giveaway(columns, float(np.mean(ruled == theirs)), is_copy))
    return found


def warning_of(giveaways: Sequence[Giveaway]) -> str:
    share = max(giveaway.agreement for giveaway in giveaways)
    how_often = f" on {share:.0%} of the rows" * (share < _NEAR_COPY)
    return (
        f"Warning: {quoted(names_of(giveaways), 5)} alone gives the label away{how_often}. If it "
        "is not known when you predict, drop it."
    )


def names_of(giveaways: Sequence[Giveaway]) -> list[str]:
    return list(dict.fromkeys(name for giveaway in giveaways for name in giveaway.columns))


def without_copies(X: Matrix, giveaways: Sequence[Giveaway]) -> tuple[Matrix, list[str]]:
    """The features to check the labels with, and what the user should know of them."""
    copies = [giveaway for giveaway in giveaways if giveaway.is_copy]
    kept = np.ones(X.shape[1], dtype=bool)
    for span in (span for copy in copies for span in copy.columns.values()):
        kept[span] = False
    left_out, notes = names_of(copies) if kept.any() else [], []
    if left_out:
        X = X[:, kept] if is_sparse(X) else X.compress(kept, axis=1)
        notes.append(
            f"Left {quoted(left_out, 5)} out of the search for wrong labels: a column that repeats "
            "the labels would hide every error."
        )
    near = names_of([giveaway for giveaway in giveaways if giveaway.agreement >= _NEAR_COPY])
    if near := [name for name in near if name not in left_out]:
        notes.append(
            f"All or nearly all labels follow from {quoted(near, 5)}. A column that was made from "
            "the labels hides wrong ones: if so, drop it."
        )
    return X, notes


@dataclass(frozen=True)
class _Reading:
    """One number for each row, from a column's features or from whether markers are present."""

    features: Indices
    absent: Floats | None = None  # the value of each marker that means "no"

    def values(self, X: Matrix) -> Floats:
        block = _dense(X[:, self.features])
        if self.absent is not None:
            block = block != self.absent
        if block.shape[1] == 1:
            return np.array(block[:, 0], np.float64)
        # Further features are 0 or 1: a category's levels, or the mark of a missing number.
        steps = (np.ptp(block[:, 0].astype(np.float64)) + 1) * np.arange(1, block.shape[1])
        return np.asarray(block[:, 0] + block[:, 1:] @ steps)

    def blanks(self, values: Floats, labels: Indices) -> Mask:
        """Where there is a value for each class and one more that mixes them, the rows of that."""
        distinct, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        # A lone feature has no way to mark a blank.
        if len(self.features) > 1 and len(distinct) == len(np.unique(labels)) + 1:
            table = _dense(_members(codes) @ _members(labels).T)
            mixed = np.argmin(table.max(axis=1) / counts)
            others = np.delete(table.argmax(axis=1), mixed)
            if counts[mixed] <= len(labels) / 2 and len(set(others)) == len(others):
                return np.asarray(codes == mixed)
        return np.zeros(len(labels), dtype=bool)

    def copies(self, X: Matrix, labels: Indices) -> bool:
        """Whether it is a code that never contradicts a label. It may be blank on some rows."""
        values, n_classes = self.values(X), len(np.unique(labels))
        filled = ~self.blanks(values, labels)
        labels = labels[filled]
        distinct, codes = np.unique(values[filled], return_inverse=True)
        if len(distinct) > n_classes:  # a code with some jitter on it is still a code
            gaps = np.diff(distinct)
            parts = np.cumsum(np.append(0, gaps >= np.sort(gaps)[1 - n_classes]))
            starts = np.flatnonzero(np.diff(parts, prepend=-1))
            widths = np.maximum.reduceat(distinct, starts) - distinct[starts]
            if widths.max() < _TIGHT * np.sort(gaps)[1 - n_classes]:
                codes = parts[codes]
        n_values = codes.max() + 1
        is_category = len(self.features) > 2  # a number has two features at most
        is_code = is_category or n_values <= 2 * n_classes
        return bool(is_code and len(np.unique(labels * n_values + codes)) == n_values)


def _candidates(
    X: Matrix, labels: Indices, spans: dict[str, slice]
) -> Iterator[tuple[dict[str, slice], _Reading]]:
    for name, span in _strongest(X, labels, spans).items():
        # A text's words count only as markers.
        if not is_sparse(X) or (X[:, span.start + 1 : span.stop].data == 1).all():
            yield {name: span}, _Reading(np.arange(span.start, span.stop))
    # Features whose presence marks one class each: a word, an amount, or the label's dummies.
    absent = np.zeros(X.shape[1]) if is_sparse(X) else X.min(axis=0)
    marks = _correlations(X != 0 if is_sparse(X) else absent != X, labels)
    best = marks.max(axis=1, keepdims=True)
    is_marker = (marks > _MARKER_CORRELATION) & (marks > best - 1e-9)
    if is_marker.any(axis=1).sum() >= len(np.unique(labels)) - 1:
        markers = np.flatnonzero(is_marker.any(axis=0))
        names, starts = list(spans), [span.start for span in spans.values()]
        owners = np.searchsorted(starts, markers, side="right") - 1
        yield {names[i]: spans[names[i]] for i in owners}, _Reading(markers, absent[markers])


def _rule(values: Floats, labels: Indices) -> Indices:
    """Each row's class by the best rule that cuts the values into intervals."""
    order = np.argsort(values)
    ruled = np.empty_like(labels)
    ruled[order] = _segment(values[order], labels[order], labels.max() + 1)
    return ruled


@compiled
def _segment(values: Floats, labels: Indices, n_classes: int) -> Indices:
    """Viterbi's algorithm for the most labels right, less the price of the cuts."""
    hits, leaders = np.zeros(n_classes), np.zeros(len(values), np.intp)
    is_cut = np.zeros((len(values), n_classes), np.bool_)
    leader = 0
    for i in range(len(values)):
        if i and values[i] != values[i - 1]:
            leaders[i], after_cut = leader, hits[leader] - _CUT_PRICE
            for k in range(n_classes):
                is_cut[i, k] = after_cut > hits[k]
                hits[k] = max(hits[k], after_cut)
        hits[labels[i]] += 1
        if hits[labels[i]] > hits[leader]:
            leader = labels[i]
    ruled = np.empty(len(values), np.intp)
    for i in range(len(values) - 1, -1, -1):
        ruled[i] = leader
        if is_cut[i, leader]:
            leader = leaders[i]
    return ruled


def _names_the_classes(ruled: Indices, labels: Indices) -> bool:
    """Wrong labels flood a rare class, so it is judged by the rule's precision, not its recall."""
    sizes, calls, hits = (
        np.bincount(some, minlength=labels.max() + 1)
        for some in (labels, ruled, labels[ruled == labels])
    )
    n_misses, n_classes = len(labels) - hits.sum(), np.count_nonzero(sizes)
    allowed = _MOST_NOISE * calls + np.sqrt(_MOST_NOISE * calls)  # with its sampling error
    named = (calls - hits <= allowed) & (hits >= np.maximum(_LEAST_RECALL * sizes, 1))
    # A class may be too small for a cut of its own or, if most others are named, be drowned.
    drowned = 2 * n_misses / (n_classes - 1) if named.sum() > max(n_classes / 2, 2) else 0
    due = named | (sizes > max(_CUT_PRICE, drowned))
    few_misses = n_misses <= _MOST_NOISE * len(labels)
    return bool(few_misses and named.sum() >= max(_NAMED_CLASSES * due.sum(), 2))


def _misses_are_noise(ruled: Indices, labels: Indices, values: Floats, X: Matrix) -> bool:
    """Whether neither the column's own values nor the other features foretell the rule's misses."""
    right = ruled == labels
    sizes, hits = np.bincount(labels), np.bincount(labels, right)
    if np.mean(hits[sizes > 0] / sizes[sizes > 0]) >= _PLAIN_RECALL:
        return True
    # Half of the right rows say which way a class lies, and the other half from where: the error
    # of one mean, used for both, would pass for a lean.
    guides = right & (np.arange(len(labels)) < len(labels) / 2)
    if len(np.unique(labels[guides])) < 2:
        return False
    strongest = np.argsort(-_strength(X[guides], labels[guides]), kind="stable")[:_MOST_COLUMNS]
    witnesses = rankdata(values)[:, None], _dense(X[:, strongest]).astype(np.float64)
    return not any(_misses_lean(ruled, labels, guides, features) for features in witnesses)


def _misses_lean(ruled: Indices, labels: Indices, guides: Mask, X: Floats) -> bool:
    """Whether the rule's misses lie, beyond chance, part of the way to the class of their label."""
    anchors = (ruled == labels) & ~guides
    n_guides, n_anchors = np.bincount(labels, guides), np.bincount(labels, anchors)
    missed = (ruled != labels) & (n_guides[labels] * n_guides[ruled] * n_anchors[ruled] > 0)
    if missed.sum() < 2:
        return False
    means = _members(labels) @ (X * guides[:, None]) / np.maximum(n_guides, 1)[:, None]
    centres = _members(labels) @ (X * anchors[:, None]) / np.maximum(n_anchors, 1)[:, None]
    residuals = X - centres[ruled]
    spreads = residuals[n_anchors[ruled] > 0].std(axis=0)
    spreads[spreads <= 1e-9 * np.abs(X).max(axis=0)] = np.inf  # constant within each class
    ways = (means[labels[missed]] - means[ruled[missed]]) / spreads
    leans = np.sum(residuals[missed] / spreads * ways, axis=1)
    error = leans.std(ddof=1) * np.sqrt(1 / len(leans) + 1 / anchors.sum())
    beyond_chance = leans.mean() > -stdtrit(len(leans) - 1, _BY_CHANCE) * error
    return bool(beyond_chance and leans.sum() > _LEAST_LEAN * np.sum(ways**2))


def _sample(X: Matrix, labels: Indices) -> Indices:
    """Without copies, which would let any measurement's value stand for its row's label."""
    ones = np.ones(labels.max() + 1)
    training = TrainingSet(X, np.arange(len(ones)), labels, np.ones(len(labels)), ones)
    order = training.members
    keys = observation_of_rows(training)[order] * len(ones) + labels[order]
    return stratified_sample(order[np.diff(keys, prepend=-1) != 0], labels, _MOST_ROWS)


def _strength(X: Matrix, labels: Indices) -> Floats:
    return np.asarray(np.sum(_correlations(X, labels) ** 2, axis=0))


def _strongest(X: Matrix, labels: Indices, spans: dict[str, slice]) -> dict[str, slice]:
    best = np.maximum.reduceat(_strength(X, labels), [span.start for span in spans.values()])
    names = list(spans)
    return {names[i]: spans[names[i]] for i in np.argsort(-best, kind="stable")[:_MOST_COLUMNS]}


def _correlations(X: Matrix, labels: Indices) -> Floats:
    """Of being in each class with each feature."""
    X = X.astype(np.float64, copy=False)
    shares = np.bincount(labels)[:, None] / len(labels)
    if is_sparse(X):
        mean = np.ravel(X.mean(axis=0))
        variance = np.maximum(np.ravel(sp.csr_array(X).power(2).mean(axis=0)) - mean**2, 0)
    else:
        mean, variance = X.mean(axis=0), X.var(axis=0)
    covariance = _dense(_members(labels) @ X) / len(labels) - shares * mean
    spreads = np.sqrt(shares * (1 - shares) * variance)
    varies = spreads > 1e-7 * np.abs(mean)
    return np.asarray(np.divide(covariance, spreads, out=np.zeros(spreads.shape), where=varies))


def _members(labels: Indices) -> Any:
    return sp.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))


def _dense(X: Any) -> Any:
    return X.toarray() if is_sparse(X) else X
