"""The real data sets, which live beside the checkout and are not part of it."""

import os
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

DATA = Path(os.environ.get("RAMPSVM_DATA", Path(__file__).parents[2] / "shared" / "data"))


def data_path(name):
    """The path of a shared file; skips the test where it is absent."""
    if not (DATA / name).exists():
        pytest.skip(f"{name} is not in {DATA}")
    return DATA / name


def load_set(name, X="X", y="y"):
    arrays = np.load(data_path(f"{name}.npz"))
    labels = arrays[y].astype(int)
    if X in arrays:
        return arrays[X].astype(float), labels
    parts = arrays[f"{X}_data"].astype(float), arrays[f"{X}_indices"], arrays[f"{X}_indptr"]
    return sp.csr_matrix(parts, shape=tuple(arrays[f"{X}_shape"])), labels
