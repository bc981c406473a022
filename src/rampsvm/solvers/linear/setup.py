"""Where to centre a block of rows, and how to store it."""

import numpy as np
import scipy.sparse as sp

from rampsvm.runtime.arrays import Floats, Indices, Matrix, is_sparse
from rampsvm.runtime.threads import Workers
from rampsvm.solvers.linear.passes import Workspace
from rampsvm.solvers.linear.storage import as_storage, compress, squared_norms
from rampsvm.solvers.rows import Rows

_SAMPLE = 63  # rows that give a centre and a scale
_LEAST_COLUMNS_TO_COMPRESS, _THIN = 64, 0.2  # and the density at which skipping zeros pays
_FAR = 100.0  # deviations from zero, at which an offset starts to cost digits


def find_centre(X: Matrix, index: Indices) -> Floats:
    """The median of a few rows. In a column of mostly one value, it is that value.

    Centring a sparse column fills it, so only those are centred that are far from zero throughout.
    """
    if not is_sparse(X):
        sample = np.sort(X[index[:_SAMPLE]], axis=0)
        return np.array(sample[len(sample) // 2], dtype=np.float64)
    centre = np.zeros(X.shape[1])
    first = slice(X.indptr[index[0]], X.indptr[index[0] + 1])
    if (large := X.indices[first][np.abs(X.data[first]) > _FAR]).size:
        sample = X[index[:_SAMPLE]][:, large].toarray()
        medians = find_centre(sample, np.arange(len(sample)))
        far = np.abs(medians) > _FAR * np.median(np.abs(sample - medians), axis=0)
        centre[large[far]] = medians[far]
    return centre


def attach_workspace(
    rows: Rows, X: Matrix, index: Indices, centre: Floats, workers: Workers
) -> float:
    """Let `X[index]` be the rows' features. Returns their mean squared distance from `centre`."""
    if is_sparse(X) and centre.any():
        shift = sp.csr_array(np.ones((len(index), 1))) @ sp.csr_array(centre[None])
        X, index = sp.csr_array(X[index], dtype=np.float64) - shift, np.arange(len(index))
        X.sort_indices()
    storage, sample = as_storage(X), index[:_SAMPLE]
    norms = np.empty(len(sample))
    squared_norms(storage, sample, centre, norms)
    if not is_sparse(X) and X.shape[1] >= _LEAST_COLUMNS_TO_COMPRESS:
        # One-hot columns, standardised or not, are sparse about their medians.
        thin = np.count_nonzero(X[sample] != centre) < _THIN * len(sample) * X.shape[1]
        if thin and (packed := compress(storage, index, centre, len(index) * X.shape[1] // 4)):
            storage, index = packed, np.arange(len(index))
    rows.attach(Workspace(storage, index, centre, workers))
    return float(norms.sum()) / max(len(sample), 1)
