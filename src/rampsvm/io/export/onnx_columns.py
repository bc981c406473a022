"""A table's encoding as ONNX nodes: from raw columns to the features that the SVM takes."""

from typing import TYPE_CHECKING

import numpy as np

from rampsvm.encoding.columns import CategoryColumn, NumberColumn
from rampsvm.encoding.encoders import Encoding, SparseEncoding
from rampsvm.io.export.onnx_patterns import level_patterns, missing_pattern
from rampsvm.runtime.wording import quoted
from rampsvm.warping.warp import Warp

if TYPE_CHECKING:
    from rampsvm.io.export.graph import Graph


def column_obstacles(encoding: Encoding) -> list[str]:
    if isinstance(encoding, SparseEncoding):
        return []
    return [
        f"the {column.kind} column {quoted([column.name])} (fit again without it)"
        for column in encoding.columns
        if column.kind in ("text", "date")
    ]


def encoded(graph: "Graph", encoding: Encoding) -> str:
    if isinstance(encoding, SparseEncoding):
        X = graph.input("X", np.float64, "columns")
        return graph.Div(graph.Gather(X, encoding.kept, axis=1), encoding.scale)
    features = []
    for column in encoding.columns:
        if isinstance(column, NumberColumn):
            features += _number_features(graph, column)
        elif isinstance(column, CategoryColumn):
            features += _category_features(graph, column)
    return graph.Concat(*(graph.Unsqueeze(feature, [1]) for feature in features), axis=1)


def warped(graph: "Graph", X: str, warp: Warp) -> str:
    """Each feature's first value, plus the part of each of its segments that lies below x."""
    lengths, low = warp.lengths, warp.knots
    widths = np.where(lengths > 0, np.roll(low, -1) - low, 1.0)
    shares = graph.Div(graph.Sub(graph.Gather(X, warp.kept[warp.owners], axis=1), low), widths)
    sums = graph.CumSum(graph.Mul(graph.Clip(shares, 0.0, 1.0), lengths), 1, exclusive=1)
    firsts, lasts = (
        graph.Gather(sums, at, axis=1) for at in (warp.starts[:-1], warp.starts[1:] - 1)
    )
    return graph.Add(graph.Sub(lasts, firsts), warp.values[warp.starts[:-1]])


def _number_features(graph: "Graph", column: NumberColumn) -> list[str]:
    x = graph.input(column.name, np.float64)
    present = graph.Less(graph.Abs(x), 1e150)  # neither NaN nor infinite
    x = graph.Where(present, x, float(column.median))
    if column.clips:
        x = graph.Clip(x, float(column.floor), float(column.ceiling))
    if column.spread:  # runtimes have Asinh only for float32
        x = graph.Div(graph.Sub(x, float(column.median)), float(column.spread))
        size = graph.Abs(x)
        capped = graph.Min(size, 1e150)  # so that the square is finite
        hypotenuse = graph.Max(size, graph.Sqrt(graph.Add(graph.Mul(capped, capped), 1.0)))
        x = graph.Mul(graph.Sign(x), graph.Log(graph.Add(size, hypotenuse)))
    x = graph.Div(graph.Sub(x, float(column.centre)), float(column.scale))
    return [x, graph.floats(graph.Not(present))] if column.marks_missing else [x]


def _category_features(graph: "Graph", column: CategoryColumn) -> list[str]:
    text = graph.input(column.name, object)
    missing = graph.RegexFullMatch(text, pattern=missing_pattern())
    present = graph.Not(missing)
    marks = []
    for level, pattern in zip(column.levels, level_patterns(column), strict=True):
        if level:
            marks.append(graph.And(present, graph.RegexFullMatch(text, pattern=pattern)))
        else:
            marks.append(missing)
    return [graph.floats(mark) for mark in marks]
