"""A model in LIBSVM's text format, with a range file for `svm-scale` where it needs one."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from rampsvm.encoding.columns import NumberColumn
from rampsvm.encoding.encoders import SparseEncoding
from rampsvm.estimators.svc import SVC
from rampsvm.io.atomic import AnyPath, replacing_all
from rampsvm.io.export.contents import Contents, refuse
from rampsvm.models.decision import DecisionFunction
from rampsvm.runtime.arrays import Floats, Indices
from rampsvm.runtime.wording import quoted

_LARGEST = 2**31 - 1  # of labels and indices


@dataclass(frozen=True)
class _Features:
    """The SVM's feature i is (x - centre[i]) / scale[i], where x has LIBSVM's index[i]."""

    index: Indices
    centre: Floats
    scale: Floats


def export_libsvm(model: Any, path: AnyPath, *, uncalibrated: bool = False) -> list[Path]:
    """Write a model for `svm-predict`, and return the files written.

    A second file, `path` + ".range", means that rows must first pass through `svm-scale -r`.
    With `uncalibrated`, the SVM's own votes decide, without probabilities or costs of errors.
    """
    contents = Contents.of(model)
    refuse(_obstacles(contents, uncalibrated), "A LIBSVM model")
    if len(contents.labels) > 2 and contents.svm.break_ties and contents.svm.calibration_ is None:
        warnings.warn(
            "svm-predict differs from this model on tied votes only: it gives them to the first "
            "class, not to the best score. With break_ties=False the two agree on every row.",
            stacklevel=2,
        )
    decision, features = contents.decision, _features(contents)
    if decision.coef is not None:
        decision = _with_planes_as_vectors(decision, features)
    calibration = None if uncalibrated else contents.svm.calibration_
    if calibration is not None and calibration.noise_rates is not None:
        warnings.warn(
            "svm-predict gives this model's classes, but surer probabilities: those of the true "
            "class, without the floors that allow for wrong labels.",
            stacklevel=2,
        )
    if len(contents.labels) == 2:  # LIBSVM's score speaks for its first label
        slope, shift = 1.0, 0.0
        if calibration is not None:  # as log-odds, so that `-b 0` and `-b 1` both decide as we do
            slope, shift = calibration.slopes[0], calibration.biases[1] - calibration.biases[0]
        intercept = -slope * decision.intercept - shift
        decision = replace(decision, dual_coef=-slope * decision.dual_coef, intercept=intercept)

    header = _header(decision, contents.labels, calibrated=calibration is not None)
    files = {Path(path): [header, _vectors(decision, features)]}
    if features is not None and decision.coef is None:
        files[Path(f"{path}.range")] = [_ranges(features)]
    with replacing_all(list(files)) as drafts:
        for draft, sections in zip(drafts, files.values(), strict=True):
            with draft.open("w", encoding="ascii", newline="\n") as file:
                file.writelines(f"{line}\n" for lines in sections for line in lines)
    return list(files)


def _obstacles(contents: Contents, uncalibrated: bool) -> list[str]:
    obstacles, svm, encoding = contents.code_obstacles(), contents.svm, contents.encoding
    if (name := contents.decision.kernel.function) in ("laplacian", "blend"):
        obstacles.append(f"the {name} kernel (fit again with the rbf or linear --kernel)")
    if words := [str(label) for label in contents.labels if _whole_number(label) is None]:
        obstacles.append(f"the labels {quoted(words, 5)}, which are not whole numbers")
    elif len(set(map(_whole_number, contents.labels))) < len(contents.labels):
        obstacles.append("labels that are the same number")
    many = len(contents.labels) > 2
    calibrated = svm.calibration_ is not None and not uncalibrated
    way_out = "(export it uncalibrated to let the SVM's own votes decide)"
    if many and contents.decision.multi_class == "ovr":
        obstacles.append("multi_class='ovr'")
    elif many and calibrated:
        obstacles.append(f"a calibration of more than two classes {way_out}")
    elif many and svm.break_ties and isinstance(svm, SVC) and encoding is None:
        obstacles.append("break_ties=True")  # asked for, where the others have it by default
    if contents.costs is not None and not uncalibrated:
        obstacles.append(f"the costs of errors {way_out}")

    if isinstance(encoding, SparseEncoding):
        if encoding.kept[0] + encoding.index_base == 0 and contents.decision.coef is None:
            obstacles.append("a scale for feature index 0, which svm-scale passes over")
        if encoding.kept[-1] + encoding.index_base > _LARGEST:
            obstacles.append(f"feature indices above {_LARGEST:,}")
    elif encoding is not None:
        faults: dict[str, list[str]] = {}
        for column in encoding.columns:
            if not isinstance(column, NumberColumn) or column.is_date:
                faults.setdefault(f"the {column.kind} columns {{}}", []).append(column.name)
            elif column.marks_missing:
                faults.setdefault("the empty cells of {}", []).append(column.name)
            elif column.clips or column.spread:
                fault = "the clipping or compression of {} (fit with standard scaling)"
                faults.setdefault(fault, []).append(column.name)
        obstacles += [fault.format(quoted(names, 5)) for fault, names in faults.items()]
    elif svm.shape_fit_[-1] > _LARGEST:
        obstacles.append(f"feature indices above {_LARGEST:,}")
    return obstacles


def _whole_number(label: Any) -> int | None:
    try:
        number = float(label)
    except (TypeError, ValueError):
        return None
    return int(number) if number.is_integer() and abs(number) <= _LARGEST else None


def _features(contents: Contents) -> _Features | None:
    if (encoding := contents.encoding) is None:
        return None
    if isinstance(encoding, SparseEncoding):
        return _Features(encoding.kept + encoding.index_base, 0 * encoding.scale, encoding.scale)
    numbers = [(c.centre, c.scale) for c in encoding.columns if isinstance(c, NumberColumn)]
    centre, scale = np.array(numbers).T
    return _Features(np.arange(len(scale)) + 1, centre, scale)


def _with_planes_as_vectors(
    decision: DecisionFunction, features: _Features | None
) -> DecisionFunction:
    """Each w, with the scaling folded in, as the one support vector of its binary problem."""
    assert decision.coef is not None
    coef, intercept, n_classes = decision.coef, decision.intercept, len(decision.n_support)
    if features is not None:
        coef = coef / features.scale
        intercept = intercept - coef @ features.centre
    second = np.triu_indices(n_classes, 1)[1]
    return replace(
        decision,
        support_vectors=coef,
        intercept=intercept,
        n_support=np.arange(n_classes)[::-1],
        dual_coef=np.eye(n_classes - 1)[:, second - 1],
    )


def _joined(numbers: Iterable[Any]) -> str:
    return " ".join(map(repr, numbers))


def _header(decision: DecisionFunction, labels: Any, *, calibrated: bool) -> Iterator[str]:
    kernel = decision.kernel
    yield "svm_type c_svc"
    yield f"kernel_type {'polynomial' if kernel.function == 'poly' else kernel.function}"
    if kernel.function == "poly":
        yield f"degree {kernel.degree}"
    if kernel.function in ("poly", "rbf", "sigmoid"):
        yield f"gamma {float(kernel.gamma)!r}"
    if kernel.function in ("poly", "sigmoid"):
        yield f"coef0 {float(kernel.coef0)!r}"
    yield f"nr_class {len(labels)}"
    yield f"total_sv {decision.n_support.sum()}"
    yield f"rho {_joined((-decision.intercept).tolist())}"
    yield f"label {_joined(map(_whole_number, labels))}"
    if calibrated:
        yield from ("probA -1", "probB 0")
    yield f"nr_sv {_joined(decision.n_support.tolist())}"
    yield "SV"


def _vectors(decision: DecisionFunction, features: _Features | None) -> Iterator[str]:
    weights = (_joined(column.tolist()) for column in decision.dual_coef.T)
    if decision.kernel.function == "precomputed":
        yield from (f"{w} 0:{row + 1}" for w, row in zip(weights, decision.support, strict=True))
        return
    vectors = sp.csr_array(decision.support_vectors)
    indices = vectors.indices + 1 if features is None else features.index[vectors.indices]
    for leading, (start, end) in zip(weights, pairwise(vectors.indptr), strict=True):
        entries = zip(indices[start:end].tolist(), vectors.data[start:end].tolist(), strict=True)
        yield f"{leading} " + "".join(f"{index}:{value!r} " for index, value in entries)


def _ranges(features: _Features) -> Iterator[str]:
    yield from ("x", "0 1")
    columns = features.index, features.centre, features.centre + features.scale
    yield from map(_joined, zip(*(column.tolist() for column in columns), strict=True))
