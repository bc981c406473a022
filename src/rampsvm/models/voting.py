"""From the scores of the binary problems, by problem and row, to one class for each row."""

from functools import lru_cache

import numpy as np

from rampsvm.runtime.arrays import Floats, Indices, Mask


@lru_cache(maxsize=8)
def pair_table(n_classes: int) -> tuple[Indices, Mask]:
    """For each class, the one-against-one problems it is in, and whether it is positive there."""
    first, second = np.triu_indices(n_classes, 1)
    table = np.zeros((n_classes, n_classes), np.intp)
    table[first, second] = table[second, first] = np.arange(len(first))
    others = ~np.eye(n_classes, dtype=bool)
    shape = n_classes, n_classes - 1
    return table[others].reshape(shape), np.triu(others)[others].reshape(shape)


def _votes(positive_wins: Mask, negative_wins: Mask, n_classes: int) -> Indices:
    problems, is_positive = pair_table(n_classes)
    wins = np.concatenate([negative_wins, positive_wins])[
        problems + is_positive * len(positive_wins)
    ]
    return wins.sum(axis=1, dtype=np.int16)  # type: ignore[no-any-return]


def class_scores(scores: Floats, n_classes: int) -> Floats:
    """One against one: each class's votes, plus under a third for its confidence."""
    problems, is_positive = pair_table(n_classes)
    signs = np.where(is_positive, 1.0, -1.0)
    confidence = np.array([signs[k] @ scores[problems[k]] for k in range(n_classes)])
    votes = _votes(scores >= 0, scores < 0, n_classes)
    return np.asarray(votes + confidence / (3 * (np.abs(confidence) + 1)))


def shaped(scores: Floats, n_classes: int, multi_class: str, shape: str = "ovr") -> Floats:
    """Scores by row and problem, as scikit-learn's `decision_function` gives them."""
    if n_classes == 2:
        return scores[:, 0]
    if multi_class == "ovo" and shape == "ovr":
        scores = class_scores(scores.T, n_classes).T
    return np.ascontiguousarray(scores)


def winners(scores: Floats, n_classes: int, multi_class: str, break_ties: bool) -> Indices:
    """A tie in votes goes to the most confident class or else, as in LIBSVM, to the first."""
    if n_classes == 2:
        return np.asarray(scores[0] >= 0, np.intp)
    if multi_class == "ovr":
        return np.asarray(scores.argmax(axis=0))
    if break_ties:
        return np.asarray(class_scores(scores, n_classes).argmax(axis=0))
    return np.asarray(_votes(scores > 0, scores <= 0, n_classes).argmax(axis=0))


def in_doubt(scores: Floats, error: Floats, n_classes: int, multi_class: str) -> Mask:
    """The rows whose winner could change if each score were off by its error."""
    if n_classes == 2:
        return np.abs(scores[0]) <= error[0]  # type: ignore[no-any-return]
    least: Floats | Indices
    most: Floats | Indices
    if multi_class == "ovr":
        least, most = scores - error, scores + error
    else:
        above, below = scores > error, scores < -error
        least, most = _votes(above, below, n_classes), _votes(~below, ~above, n_classes)
    return (most >= least.max(axis=0)).sum(axis=0) > 1  # type: ignore[no-any-return]
