"""The target column: which classes it holds, however they were typed."""

import string
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rampsvm.encoding.cells import Cells, count_texts, distinct_texts, fold, read_numbers
from rampsvm.models.inputs import balancing_factors
from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.runtime.wording import counted, quoted

MOST_CLASSES = 100
UNLABELLED, UNKNOWN = -1, -2


def find_classes(cells: Cells) -> tuple[NDArray[Any], list[str]]:
    """The sorted classes, each in its commonest spelling, and notes on the spellings merged."""
    counts = count_texts(cells)
    target = f"The target {quoted([cells.name])}" if cells.name else "The target"
    keep_case = _is_alphabet(list(counts))
    spellings: dict[str, list[str]] = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        spellings.setdefault(fold(text, keep_case=keep_case), []).append(text)
    names = [written[0] for written in spellings.values()]
    _check_classes(names, counts.total(), cells, target)
    notes = [
        f"Read as one class: {quoted(written, 4)}." for written in spellings.values() if written[1:]
    ]
    codes, texts = distinct_texts(cells)
    first_rows = [int(np.argmax(codes == texts.index(name))) for name in names]
    values = cells.iloc[first_rows].tolist()
    if any(isinstance(value, str) for value in values):
        numbers = read_numbers(pd.Series(names, dtype=object))[0]
        order = np.lexsort(
            (np.array(names), numbers)
        )  # "-1" before "+1", "2" before "10", then words
        return np.array(names, dtype=object)[order], notes
    return np.array(sorted(values)), notes


def _is_alphabet(texts: list[str]) -> bool:
    """Whether "a" and "A" are two classes, as in handwriting, and not one typed in two ways."""
    return sum(c in texts and c.upper() in texts for c in string.ascii_lowercase) > 4


def _check_classes(names: list[str], rows: int, cells: Cells, target: str) -> None:
    if not names:
        raise ValueError(f"{target} has no labels: every cell is empty.")
    if len(names) == 1:
        raise ValueError(f"{target} has one class, {quoted(names)}; two or more are needed.")
    values = read_numbers(pd.Series(names, dtype=object))[0]
    found = f"{counted(len(names), 'value')} in {counted(rows, 'row')}"
    if np.isfinite(values).all() and (values % 1).any() and len(names) > min(20, rows / 3):
        raise ValueError(f"{target} is continuous ({found}), but a classifier needs classes.")
    if pd.api.types.is_float_dtype(cells.dtype) and np.isinf(cells).any():
        raise ValueError(f"{target} holds infinity.")
    if len(names) > max(rows / 2, 10):
        raise ValueError(f"{target} has {found}: an identifier or a measurement, not classes.")
    if len(names) > MOST_CLASSES:
        raise ValueError(f"{target} has {found}; the limit is {MOST_CLASSES} classes.")


def class_codes(cells: Cells, classes: NDArray[Any]) -> Indices:
    """Each cell's index into `classes`, or UNLABELLED, or UNKNOWN."""
    names = [str(label) for label in classes]
    keep_case = _is_alphabet(names)
    position = {fold(name, keep_case=keep_case): code for code, name in enumerate(names)}
    codes, texts = distinct_texts(cells)
    found = [
        position.get(fold(text, keep_case=keep_case), UNKNOWN) if text else UNLABELLED
        for text in texts
    ]
    return np.array(found, np.intp)[codes]


def class_code(label: object, classes: NDArray[Any], role: str) -> int:
    code = int(class_codes(pd.Series([label], dtype=object), classes)[0])
    if code < 0:
        raise ValueError(
            f"{role} names {quoted([label])}, which is not one of the classes: "
            f"{quoted(classes, 10)}."
        )
    return code


def unknown_labels(cells: Cells, codes: Indices) -> Counter[str]:
    return count_texts(cells[codes == UNKNOWN])


def cost_matrix(costs: Mapping[tuple[Any, Any], float], classes: NDArray[Any]) -> Floats:
    """Costs by [true, predicted]; an error that is not named costs 1."""
    matrix = 1 - np.eye(len(classes))
    for (true, predicted), cost in costs.items():
        if not 0 <= cost < np.inf:
            raise ValueError(f"A cost must be finite and not negative, not {cost!r}.")
        matrix[class_code(true, classes, "A cost"), class_code(predicted, classes, "A cost")] = cost
    return matrix


def class_weights(
    class_weight: str | Mapping[Any, float] | None, classes: NDArray[Any], sizes: Floats
) -> Floats:
    """The weight of each class, given the classes' total row weights."""
    weights = np.ones(len(classes))
    if class_weight == "balanced":
        weights = np.where(sizes > 0, balancing_factors(sizes), 1.0)
    elif isinstance(class_weight, Mapping):
        for label, weight in class_weight.items():
            if not 0 <= weight < np.inf:
                raise ValueError(f"A class weight must be finite and not negative, not {weight!r}.")
            weights[class_code(label, classes, "A class weight")] = weight
    return weights
