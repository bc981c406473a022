"""The GPU against the CPU. All but the first two tests skip without one."""

import sys

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import make_classification

from rampsvm import SVC, RampSVC, RampSVCCV


@pytest.fixture
def cupy():
    module = pytest.importorskip("cupy")
    if not module.is_available():
        pytest.skip("no GPU")
    return module


def problem(n, n_classes=2):
    return make_classification(
        n, 30, n_informative=8, n_classes=n_classes, flip_y=0.1, random_state=0
    )


def test_without_cupy_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(ImportError, match=r"rampsvm\[cuda\]"):
        SVC(device="cuda").fit(*problem(50))


def test_other_kernels_are_refused():
    with pytest.raises(ValueError, match="rbf, poly and sigmoid"):
        SVC(kernel="linear", device="cuda").fit(*problem(50))


@pytest.mark.parametrize("layout", ["dense", "float32", "sparse", "far"])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "sigmoid"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_products_agree(cupy, layout, kernel, dtype):
    from rampsvm.kernels.cuda import CudaGram
    from rampsvm.kernels.gram import FormulaGram
    from rampsvm.kernels.kernel import Kernel
    from rampsvm.runtime.threads import Workers

    X, rng = problem(700)[0], np.random.default_rng(0)
    X = {
        "dense": X,
        "float32": X.astype(np.float32),
        "sparse": sp.csr_matrix(X * (X > 2)),
        "far": X + 300 * (X[:, :1] > 0),
    }[layout]
    everyone, rows, weights = np.arange(700), rng.permutation(700)[:333], rng.normal(size=700)
    cpu, gpu = (kind(Kernel(kernel, 0.01, 2, 0.5), X, everyone) for kind in (FormulaGram, CudaGram))
    exact = cpu.product(rows, everyone, weights, np.float64, Workers())
    error = np.abs(gpu.product(rows, everyone, weights, dtype, Workers()) - exact)
    allowed = gpu.rounding(everyone, weights) * gpu.magnitude[rows]
    assert (error <= allowed * np.finfo(dtype).eps * 2**23).all()
    np.testing.assert_allclose(gpu.values(rows, everyone), cpu.values(rows, everyone), atol=1e-9)


@pytest.mark.parametrize("n", [200, 6000])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(("kind", "agreement"), [(SVC, 1e-4), (RampSVC, 5e-3)])
def test_fits_agree(cupy, kind, agreement, n_classes, n):
    X, y = problem(n, n_classes)
    cpu, gpu = (kind(C=3, device=device).fit(X, y) for device in ("cpu", "cuda"))
    assert gpu.certificate_.is_p_stationary
    assert gpu.certificate_.status == cpu.certificate_.status
    assert gpu.certificate_.objective == pytest.approx(cpu.certificate_.objective, rel=agreement)
    again = kind(C=3, device="cuda", n_jobs=1).fit(X, y)
    np.testing.assert_array_equal(again.dual_coef_, gpu.dual_coef_)


def test_a_tight_tolerance_and_tuning_work(cupy):
    X, y = problem(3000)
    cpu, gpu = (SVC(tol=1e-8, device=device).fit(X, y) for device in ("cpu", "cuda"))
    np.testing.assert_allclose(gpu.decision_function(X), cpu.decision_function(X), atol=1e-6)
    tuned = RampSVCCV(Cs=[1e-3, 1], gammas=[0.02], device="cuda", probability=True).fit(X, y)
    assert tuned.best_params_["C"] == 1
