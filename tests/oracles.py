"""Independent answers to test against. Nothing here imports rampsvm."""

import clarabel
import numpy as np
import scipy.sparse as sp


def solve_qp(P, q, A_equal, b_equal, A_below, b_below):
    """Minimise ½x'Px + q'x subject to A_equal x = b_equal and A_below x ≤ b_below."""
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-11
    A = sp.vstack([sp.csc_matrix(A_equal), sp.csc_matrix(A_below)], format="csc")
    cones = [clarabel.ZeroConeT(len(b_equal)), clarabel.NonnegativeConeT(len(b_below))]
    b = np.r_[b_equal, b_below]
    return clarabel.DefaultSolver(sp.triu(P, format="csc"), q, A, b, cones, settings).solve()


def hinge_optimum(K, sign, cost):
    """The least hinge objective for a kernel matrix, from the dual."""
    priced = np.broadcast_to(cost, len(sign)) > 0  # an interior-point method needs an interior
    K, sign, cost = K[priced][:, priced], sign[priced], np.broadcast_to(cost, len(sign))[priced]
    n = len(sign)
    box = sp.vstack([-sp.eye(n), sp.eye(n)])
    limits = np.r_[np.zeros(n), cost]
    return -solve_qp(K * np.outer(sign, sign), -np.ones(n), [sign], [0.0], box, limits).obj_val
