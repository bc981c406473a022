"""The problems on which the kernel engine is timed."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import make_classification

from benchmarks.common import prepared


class Case(NamedTuple):
    data: str  # a shared set, or "synthetic ROWSxCOLUMNSxCLASSES"
    C: float = 1.0
    width: float = 1.0  # gamma, as a multiple of "scale"
    kernel: str = "rbf"
    rows: int | None = None
    dtype: str = "float64"

    @property
    def name(self):
        notes = [self.data, f"C={self.C:g}"]
        notes += [f"γ×{self.width:g}"] * (self.width != 1)
        notes += [self.kernel] * (self.kernel != "rbf") + [self.dtype] * (self.dtype != "float64")
        return ", ".join(notes)

    def load(self):
        """X, y and the options that every library is given."""
        if self.data.startswith("synthetic"):
            rows, columns, classes = map(int, self.data.split()[1].split("x"))
            X, y = make_classification(
                rows,
                columns,
                n_informative=min(columns, 12),
                n_redundant=0,
                n_classes=classes,
                random_state=1,
            )
        else:
            X, y = prepared(self.data, self.rows)
        variance = X.multiply(X).mean() - X.mean() ** 2 if sp.issparse(X) else X.var()
        gamma = float(self.width / (X.shape[1] * variance))
        options = {"C": self.C, "kernel": self.kernel, "gamma": gamma, "coef0": 1.0}
        return X.astype(np.dtype(self.dtype)), y, options


CORE = [
    Case("pima"),
    Case("spambase"),
    Case("magic", 10),
    Case("a9a"),
    Case("cod_rna"),
    Case("skin"),
    Case("letter", 10),
    Case("covertype_15k", 10),
    Case("fashion_mnist", 10, rows=20_000),
]

LARGE = [
    *CORE[1:],
    Case("adult"),
    Case("shuttle", 10),
    Case("satellite", 10),
    Case("w8a", 10),
    Case("news20", 10, rows=5_000),
    Case("mnist_test_errors", 10, dtype="float32"),
    Case("magic", 0.1),
    Case("magic", 1000, rows=10_000),
    Case("magic", 1, width=20),
    Case("cod_rna", 100, width=0.05, rows=30_000),
    Case("spambase", 1000),
    Case("magic", 1, kernel="poly", rows=10_000),
    Case("satellite", 1, kernel="poly"),
    Case("synthetic 40000x2x2"),
    Case("synthetic 20000x50x2", 10, dtype="float32"),
    Case("synthetic 8000x300x4"),
]

SMALL = [
    CORE[0],
    Case("sonar", 10),
    Case("heart"),
    Case("ionosphere", 10),
    Case("breast_cancer_wisconsin"),
    Case("australian", 100),
    Case("oj", 1000),
    Case("esl_mixture"),
    Case("khan"),
    Case("music_crowd", 10),
    Case("amazon_book_crowd"),
    Case("letter", 10, rows=2_000),
    Case("pima", kernel="poly"),
    Case("synthetic 100x5x2"),
    Case("synthetic 150x4x3"),
    Case("synthetic 3000x20x2", 0.1),
]

# The peers are slow on noisy labels, so these are smaller.
RAMP = [
    Case("spambase"),
    Case("satellite", 10),
    Case("magic", 10, rows=12_000),
    Case("a9a", rows=12_000),
    Case("cod_rna", rows=15_000),
    Case("skin", rows=20_000),
    Case("shuttle", 10, rows=10_000),
    Case("letter", 10),
    Case("covertype_15k", 10, rows=10_000),
    Case("fashion_mnist", 10, rows=6_000),
]

# Shapes that the engine was not developed on.
FRESH = [
    Case("synthetic 12000x16x8", 10),
    Case("synthetic 30000x30x2"),
    Case("synthetic 6000x100x2", 100, width=0.3),
    Case("synthetic 70000x6x2", 0.3, dtype="float32"),
    Case("synthetic 5000x1000x2"),
    Case("synthetic 15000x25x3", kernel="poly"),
]
