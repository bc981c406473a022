"""A table's encoding as ONNX nodes: from raw columns to the features that the SVM takes."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from rampsvm.tables.cells import MISSING, fold
from rampsvm.tables.columns import CategoryColumn, NumberColumn
from rampsvm.tables.encoding import Encoding, SparseEncoding
from rampsvm.tables.wording import quoted

if TYPE_CHECKING:
    from rampsvm.io.export.graph import Graph

_SPACE = r"[\s\p{Z}]"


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


def _number_features(graph: "Graph", column: NumberColumn) -> list[str]:
    x = graph.input(column.name, np.float64)
    present = graph.Less(graph.Abs(x), 1e150)  # neither NaN nor infinite
    x = graph.Where(present, x, float(column.median))
    if column.clips:
        x = graph.Clip(x, float(column.floor), float(column.ceiling))
    if column.spread:  # runtimes have Asinh only for float32
        x = graph.Div(graph.Sub(x, float(column.median)), float(column.spread))
        hypotenuse = graph.Sqrt(graph.Add(graph.Mul(x, x), 1.0))
        x = graph.Mul(graph.Sign(x), graph.Log(graph.Add(graph.Abs(x), hypotenuse)))
    x = graph.Div(graph.Sub(x, float(column.centre)), float(column.scale))
    return [x, graph.floats(graph.Not(present))] if column.marks_missing else [x]


def _category_features(graph: "Graph", column: CategoryColumn) -> list[str]:
    text = graph.input(column.name, object)
    missing = graph.RegexFullMatch(text, pattern=_trimmed(map(_literal, sorted(MISSING))))
    present = graph.Not(missing)
    marks = []
    for level, spellings in zip(column.levels, column.spellings, strict=True):
        if level:
            pattern = "(?i)" + _trimmed([*_ways_to_write(level), *map(_literal, spellings)])
            marks.append(graph.And(present, graph.RegexFullMatch(text, pattern=pattern)))
        else:
            marks.append(missing)
    return [graph.floats(mark) for mark in marks]


def _ways_to_write(level: str) -> list[str]:
    """Patterns for the texts that `fold` takes to this level, letter case aside."""
    patterns = [_literal(text) for text in (level, level + ".") if fold(text) == level]
    if whole := re.fullmatch(r"(-?)(0|[1-9][0-9]*)", level):
        patterns.append(rf"\+?{whole[1]}0*{whole[2]}(?:[.,]0{{1,2}})?")
    return patterns


def _literal(text: str) -> str:
    words = ("".join(c if c.isalnum() else rf"\x{{{ord(c):x}}}" for c in w) for w in text.split())
    return f"{_SPACE}+".join(words)


def _trimmed(patterns: Iterable[str]) -> str:
    return f"{_SPACE}*(?:{'|'.join(dict.fromkeys(patterns))}){_SPACE}*"
