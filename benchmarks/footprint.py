"""What a fit costs besides its own time: python -m benchmarks.footprint

Start-up in a new process, peak memory, and how near the engine is to the machine's limit.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from unittest import mock

import numpy as np

from benchmarks.cases import Case
from benchmarks.common import print_header, print_row, timed
from rampsvm import SVC
from rampsvm.kernels.gram import Panels

SMALL_FIT = """
from {module} import {name}
from sklearn.datasets import load_breast_cancer
X, y = load_breast_cancer(return_X_y=True)
{name}().fit(X, y).predict(X)
"""

PEAK_MEMORY = """
import numpy as np, psutil, resource
from rampsvm import SVC
X = np.random.default_rng(0).standard_normal(({rows}, {columns}))
y = X[:, 0] > 0
X[:, 0] += 3 * y
SVC().fit(X[:3000], y[:3000])
before = psutil.Process().memory_info().rss
SVC().fit(X, y)
print(X.nbytes / 1e6, before / 1e6, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3)
"""


def run_python(code, **variables):
    command, environment = [sys.executable, "-c", code], os.environ | variables
    return subprocess.run(command, env=environment, check=True, capture_output=True).stdout


def start_up():
    print_header("Import, fit and predict 569 rows", "First time s", "Later s")
    for module, name in [("sklearn.svm", "SVC"), ("rampsvm", "SVC"), ("rampsvm", "RampSVC")]:
        with tempfile.TemporaryDirectory() as cache:
            code = SMALL_FIT.format(module=module, name=name)
            work = partial(run_python, code, NUMBA_CACHE_DIR=cache)
            runs = [timed(work, most=1)[0] for _ in range(4)]
        print_row(f"{module}.{name}", runs[0], float(np.median(runs[1:])))


def memory():
    print_header("Rows × columns", "Data MB", "Process before MB", "Peak MB", "Allowed MB")
    for rows, columns in [
        (25_000, 10),
        (250_000, 10),
        (2_500_000, 10),
        (10_000, 300),
        (100_000, 300),
    ]:
        data, before, peak = map(
            float, run_python(PEAK_MEMORY.format(rows=rows, columns=columns)).split()
        )
        print_row(f"{rows:,} × {columns}", *map(round, (data, before, peak, 2 * data + 200 + 300)))


def efficiency():
    square = np.ones((3000, 3000), np.float32)
    gemm_rate = 2 * 3000**3 / timed(lambda: square @ square)[0]
    print(f"\nfloat32 GEMM: {gemm_rate / 1e9:.0f} GFLOP/s")
    print_header(
        "Case", "Evaluations ÷ (rows × support)", "Evaluations per ns", "Share of GEMM rate"
    )
    for case in [
        Case("magic", 10),
        Case("cod_rna"),
        Case("spambase"),
        Case("synthetic 20000x50x2", 10),
        Case("fashion_mnist", 10, rows=20_000),
    ]:
        X, y, options = case.load()
        model = SVC(**options)
        with mock.patch.object(
            Panels, "evaluate", autospec=True, side_effect=Panels.evaluate
        ) as spy:
            model.fit(X, y)
        evaluations = sum(call.args[0].count * call.args[2] for call in spy.call_args_list)
        spy.reset_mock()
        seconds, _ = timed(partial(model.fit, X, y))
        least = sum(
            len(p.support) * np.isin(y, [p.positive, p.negative]).sum() for p in model.parts_
        )
        share = 2 * X.shape[1] * evaluations / seconds / gemm_rate
        print_row(case.name, evaluations / least, evaluations / seconds / 1e9, f"{share:.0%}")


if __name__ == "__main__":
    start_up()
    memory()
    efficiency()
