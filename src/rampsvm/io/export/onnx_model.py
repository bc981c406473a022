"""A model as an ONNX graph of standard operators, in float64."""

import json
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from rampsvm.io.atomic import AnyPath, replacing
from rampsvm.io.export.contents import Contents, refuse
from rampsvm.io.export.onnx_columns import column_obstacles, encoded, warped
from rampsvm.kernels.kernel import L1_SHARE
from rampsvm.models.calibration import Calibration
from rampsvm.models.decision import DecisionFunction
from rampsvm.models.parts import NEVER
from rampsvm.models.voting import pair_table
from rampsvm.runtime.arrays import Floats, Indices

if TYPE_CHECKING:
    from rampsvm.io.export.graph import Graph

_MOST_NUMBERS = 250_000_000  # an ONNX file ends at 2 GiB
_LONGEST_EXPANDED = 1e3  # γ|z|²; the kernel's values are off by about this many roundings


def export_onnx(model: Any, path: AnyPath) -> None:
    """Write a graph with the outputs `label`, `scores` and, if calibrated, `probabilities`.

    A table's model takes each raw column as an input of its own; any other takes the matrix `X`.
    """
    from rampsvm.io.export.graph import Graph

    contents = Contents.of(model)
    refuse(_obstacles(contents), "ONNX")
    graph, svm, n_classes = Graph(), contents.svm, len(contents.classes)
    if contents.encoding is None:
        X = graph.input("X", np.float64, svm.n_features_in_)
    else:
        X = encoded(graph, contents.encoding)
        X = X if contents.warp is None else warped(graph, X, contents.warp)
    scores = graph.Add(_sums(graph, X, contents.decision), contents.decision.intercept)
    shaped, shape = _shaped(graph, scores, contents)
    if len(contents.labels) < n_classes:  # a table's class that the SVM never saw
        spread = np.eye(n_classes)[svm.classes_]
        own = shaped if shape else graph.Mul(scores, [-1.0, 1.0])
        shaped = graph.Add(graph.MatMul(own, spread), NEVER * (1 - spread.sum(axis=0)))
        shape = (n_classes,)

    probabilities = None
    if svm.calibration_ is None:
        merits = _merits(graph, scores, contents)
    else:
        places = np.arange(n_classes) if contents.encoding is None else svm.classes_
        spread = np.eye(n_classes)[places[svm.calibration_.present]]
        chances = graph.Softmax(_logits(graph, scores, svm.calibration_), axis=1)
        if (rates := svm.calibration_.noise_rates) is not None:
            chances = _with_floors(graph, chances, rates)
        merits = probabilities = graph.MatMul(chances, spread)
        if contents.costs is not None:
            merits = graph.MatMul(probabilities, -contents.costs)

    labels = _label_tensor(contents.classes)
    winners = graph.ArgMax(merits, axis=1, keepdims=0)
    graph.output("label", graph.Gather(labels, winners), labels.dtype)
    graph.output("scores", shaped, np.float64, *shape)
    if probabilities is not None:
        graph.output("probabilities", probabilities, np.float64, n_classes)
    metadata = {"classes": json.dumps(labels.tolist())}
    if hasattr(svm, "feature_names_in_"):
        metadata["columns"] = json.dumps(svm.feature_names_in_.tolist())
    with replacing(path) as draft:
        draft.write_bytes(graph.serialised(metadata))


def _obstacles(contents: Contents) -> list[str]:
    obstacles, decision = contents.code_obstacles(), contents.decision
    if contents.classes.dtype.kind in "mM":
        obstacles.append("labels that are dates or durations")
    if contents.encoding is not None:
        obstacles += column_obstacles(contents.encoding)
    if decision.kernel.is_formula:
        matrix = decision.support_vectors if decision.coef is None else decision.coef
        rows, columns = matrix.shape
        if rows * (columns + len(decision.n_support)) > _MOST_NUMBERS:
            obstacles.append(f"{rows:,} dense vectors of {columns:,} columns: a file ends at 2 GiB")
    return obstacles


def _label_tensor(classes: Any) -> Any:
    labels = np.array(classes.tolist())  # plain bool, int64 or float64, unless they are text
    return labels.astype(object) if labels.dtype.kind == "U" else labels


def _sums(graph: "Graph", X: str, decision: DecisionFunction) -> str:
    """By row and binary problem, without the intercepts."""
    n_classes, weights = len(decision.n_support), decision.dual_coef
    if decision.coef is not None:
        return graph.MatMul(X, decision.coef.T)
    values = _kernel_values(graph, X, decision)
    if n_classes == 2 or decision.multi_class == "ovr":
        return graph.MatMul(values, weights.T)
    ends = np.r_[0, np.cumsum(decision.n_support)].tolist()
    by_class = [
        graph.MatMul(graph.Slice(values, [start], [end], [1]), weights[:, start:end].T)
        for start, end in pairwise(ends)
    ]
    # Each pair of classes adds two of these columns.
    columns = np.argsort(pair_table(n_classes)[0].ravel()).reshape(-1, 2)
    return _sum(graph, graph.Gather(graph.Concat(*by_class, axis=1), columns, axis=1))


def _kernel_values(graph: "Graph", X: str, decision: DecisionFunction) -> str:
    kernel, vectors = decision.kernel, decision.support_vectors
    if kernel.function == "precomputed":
        return graph.Gather(X, decision.support, axis=1)
    Z: Floats = (vectors if isinstance(vectors, np.ndarray) else vectors.toarray()).astype(
        np.float64
    )
    gamma = float(kernel.gamma)
    if kernel.function == "rbf":
        return graph.Exp(graph.Mul(_squared_distances(graph, X, Z, gamma), -gamma))
    if kernel.function == "laplacian":
        return graph.Exp(graph.Mul(_add_columns(graph, _zeros(graph, X, Z), X, Z, 1), -gamma))
    if kernel.function == "blend":  # its square root would magnify the rounding of an expansion
        l1, squares = (_add_columns(graph, _zeros(graph, X, Z), X, Z, power) for power in (1, 2))
        terms = (l1, L1_SHARE * gamma), (graph.Sqrt(squares), gamma), (squares, gamma**2)
        values = (graph.Exp(graph.Mul(distance, -rate)) for distance, rate in terms)
        return graph.Div(graph.Sum(*values), 3.0)
    inner = graph.Add(graph.MatMul(X, gamma * Z.T), float(kernel.coef0))
    return (
        graph.Tanh(inner)
        if kernel.function == "sigmoid"
        else graph.Pow(inner, float(kernel.degree))
    )


def _squared_distances(graph: "Graph", X: str, Z: Floats, gamma: float) -> str:
    """|x|² + |z|² - 2<x, z> is fast but cancels, so columns with far values are subtracted."""
    centre = np.median(Z, axis=0) if len(Z) else np.zeros(Z.shape[1])
    near, far = _near_and_far_columns(gamma * (Z - centre) ** 2)
    x, z = graph.Sub(graph.Gather(X, near, axis=1), centre[near]), Z[:, near] - centre[near]
    lengths = graph.Add(graph.ReduceSum(graph.Mul(x, x), [1]), (z * z).sum(axis=1))
    distances = graph.Max(graph.Sub(lengths, graph.MatMul(x, 2 * z.T)), 0.0)
    if not len(far):
        return distances
    return _add_columns(graph, distances, graph.Gather(X, far, axis=1), Z[:, far], 2)


def _zeros(graph: "Graph", X: str, Z: Floats) -> str:
    """By row and vector."""
    return graph.Mul(graph.Gather(X, [0], axis=1), np.zeros(len(Z)))


def _add_columns(graph: "Graph", total: str, X: str, Z: Floats, power: int) -> str:
    """Add |x - z| to the power of 1 or 2, a column at a time."""

    def add_column(total: str, of_rows: str, of_vectors: str) -> str:
        step = graph.Sub(graph.Unsqueeze(of_rows, [1]), of_vectors)
        return graph.Add(total, graph.Abs(step) if power == 1 else graph.Mul(step, step))

    return graph.accumulate(add_column, total, graph.Transpose(X), Z.T)


def _near_and_far_columns(squares: Floats) -> tuple[Indices, Indices]:
    """As many of the narrowest columns as keep every vector short, and the rest."""
    order = np.argsort(squares.max(axis=0, initial=0), kind="stable")
    is_near = squares[:, order].cumsum(axis=1).max(axis=0, initial=0) <= _LONGEST_EXPANDED
    return np.sort(order[is_near]), order[~is_near]


def _sum(graph: "Graph", tensor: str) -> str:
    return graph.ReduceSum(tensor, [2], keepdims=0)


def _votes(graph: "Graph", positive_wins: str, n_classes: int) -> str:
    problems, is_positive = pair_table(n_classes)
    wins = graph.Xor(graph.Gather(positive_wins, problems, axis=1), ~is_positive)
    return _sum(graph, graph.floats(wins))


def _duels(graph: "Graph", scores: str, n_classes: int, present: Any) -> str:
    """By row, class and rival: the score in that class's favour."""
    problems, is_positive = pair_table(n_classes)
    rivals = np.array(
        [[other - (other > own) for other in present if other != own] for own in present]
    )
    chosen = present[:, None], rivals
    return graph.Mul(graph.Gather(scores, problems[chosen], axis=1), 2.0 * is_positive[chosen] - 1)


def _confident_votes(graph: "Graph", scores: str, n_classes: int) -> str:
    confidence = _sum(graph, _duels(graph, scores, n_classes, np.arange(n_classes)))
    bonus = graph.Div(confidence, graph.Mul(graph.Add(graph.Abs(confidence), 1.0), 3.0))
    return graph.Add(_votes(graph, graph.GreaterOrEqual(scores, 0.0), n_classes), bonus)


def _shaped(graph: "Graph", scores: str, contents: Contents) -> tuple[str, tuple[int, ...]]:
    """`raw_decision_function`, and the shape of one of its rows."""
    n_classes, decision = len(contents.labels), contents.decision
    if n_classes == 2:
        return graph.Squeeze(scores, [1]), ()
    if decision.multi_class == "ovo" and contents.svm.decision_function_shape == "ovr":
        return _confident_votes(graph, scores, n_classes), (n_classes,)
    return scores, (len(decision.intercept),)


def _merits(graph: "Graph", scores: str, contents: Contents) -> str:
    """By row and class: the first of the highest is the uncalibrated prediction."""
    n_classes = len(contents.labels)
    if n_classes == 2:
        return graph.Mul(graph.floats(graph.GreaterOrEqual(scores, 0.0)), [0.0, 1.0])
    if contents.decision.multi_class == "ovr":
        return scores
    if contents.svm.break_ties:
        return _confident_votes(graph, scores, n_classes)
    return _votes(graph, graph.Greater(scores, 0.0), n_classes)


def _with_floors(graph: "Graph", chances: str, rates: Floats) -> str:
    leader, identity = graph.ArgMax(chances, axis=1, keepdims=0), np.eye(len(rates))
    first = graph.ReduceMax(chances, [1])
    second = graph.ReduceMax(graph.Mul(chances, graph.Gather(1 - identity, leader)), [1])
    moves = graph.Gather(rates - identity, leader)
    return graph.Add(chances, graph.Mul(graph.Sub(first, second), moves))


def _logits(graph: "Graph", scores: str, calibration: Calibration) -> str:
    """For the classes that are present."""
    slopes, present = calibration.slopes, calibration.present
    if calibration.n_classes == 2:
        evidence = graph.Mul(scores, slopes * [-0.5, 0.5])
    elif calibration.multi_class == "ovr":
        evidence = graph.Mul(graph.Gather(scores, present, axis=1), slopes)
    else:
        duels = _duels(graph, scores, calibration.n_classes, present)
        least = graph.Mul(graph.ReduceMin(duels, [2], keepdims=0), slopes[0])
        evidence = graph.Add(least, graph.Mul(_sum(graph, duels), slopes[1] / (len(present) - 1)))
    return graph.Add(evidence, calibration.biases)
