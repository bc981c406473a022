"""From inner products back to coordinates."""

import numpy as np
from scipy.linalg.lapack import dpstrf

from rampsvm.runtime.arrays import Floats


def gram_factor(gram: Floats) -> Floats:
    """Columns whose inner products are `gram`, in as many dimensions as its numerical rank."""
    triangle, pivots, rank, _ = dpstrf(gram, tol=1e-15 * gram.diagonal().max())
    columns: Floats = np.triu(triangle[:rank])[:, np.argsort(pivots)]
    return columns
