"""Fits on a local Dask cluster and low-rank fits: `python -m benchmarks.scale [part]`.

The parts are `fits`, `beyond` (data three times the workers' memory) and `low-rank`.
"""

import pickle
import sys
import time
from contextlib import contextmanager
from unittest.mock import patch

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

from benchmarks.common import prepared, print_header, print_row, timed
from rampsvm import SVC, RampSVC
from rampsvm.cluster.pool import WorkerPool
from rampsvm.solvers.linear import passes

PARTITION_BYTES = 50e6


@contextmanager
def local_client(memory_limit):
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, memory_limit=memory_limit, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def labels_of(X):
    """A noisy plane, with noise that is a function of the row, so that it can be made again."""
    plane = np.random.default_rng(0).standard_normal(X.shape[1]) / np.sqrt(X.shape[1] / 12)
    return ((X - 0.5) @ plane + 1.7 * (X[:, 0] * 1e6 % 1 - 0.5) > 0.3).astype(np.int8)


def simulated(n_rows, n_columns):
    chunks = int(PARTITION_BYTES / 8 / n_columns), -1
    X = da.random.default_rng(0).random((n_rows, n_columns), chunks=chunks)
    return X, X.map_blocks(labels_of, drop_axis=1, dtype=np.int8)


def data_that_fits():
    print_header("Model", "Rows × 50", "In memory (s)", "Dask (s)", "Ratio", "Objective, relative")
    with local_client(6e9) as client:
        for kind, n_rows in (SVC, 500_000), (SVC, 5_000_000), (RampSVC, 2_000_000):
            lazy = client.persist(simulated(n_rows, 50))
            wait(lazy)
            seconds, objectives = [], []
            for data in (da.compute(*lazy), lazy):
                spent, model = timed(lambda k=kind, d=data: k(kernel="linear").fit(*d), 12, most=3)
                seconds.append(spent)
                objectives.append(model.certificate_.objective)
            difference = objectives[1] / objectives[0] - 1
            print_row(kind.__name__, f"{n_rows:,}", *seconds, seconds[1] / seconds[0], difference)


@contextmanager
def traffic():
    """Record the bytes, to and from both workers, of each exchange, and whether it was a pass."""
    exchanges, broadcast = [], WorkerPool._broadcast

    def measured(self, function, *arguments):
        replies = broadcast(self, function, *arguments)
        tasks = [pickle.loads(text) for _, text in arguments[0]] if arguments else []
        is_pass = any(task.work is passes.score for task in tasks)
        is_pass &= not any(task.work.__name__ == "_take_back" for task in tasks)
        size = len(replies) * len(pickle.dumps(arguments)) + len(pickle.dumps(replies))
        exchanges.append((size, is_pass))
        return replies

    with patch.object(WorkerPool, "_broadcast", measured):
        yield exchanges


def peak_memory():
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) * 1e3 for line in status if line.startswith("VmHWM"))


def data_beyond_memory(limit=1e9, n_columns=100):
    print_header(
        "Rows × 100",
        "Data ÷ memory",
        "Seconds",
        "Status",
        "Peak of a worker (MB)",
        "Bytes a pass",
        "Exchanges",
        "All traffic (MB)",
    )
    with local_client(limit) as client:
        SVC(kernel="linear").fit(*simulated(130_000, n_columns))  # loads the compiled code
        workers = set(client.nthreads())
        for share in (0.3, 1, 3):
            n_rows = round(share * 2 * limit / 8 / n_columns)
            with traffic() as exchanges:
                start = time.perf_counter()
                model = SVC(kernel="linear").fit(*simulated(n_rows, n_columns))
                seconds = time.perf_counter() - start
            assert set(client.nthreads()) == workers, "a worker was restarted"
            print_row(
                f"{n_rows:,}",
                share,
                seconds,
                model.certificate_.status,
                round(max(client.run(peak_memory).values()) / 1e6),
                max(size for size, is_pass in exchanges if is_pass),
                len(exchanges),
                sum(size for size, _ in exchanges) / 1e6,
            )


def curved(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, 20))
    score = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + (X[:, 3:] ** 2).sum(axis=1) / 8 - 2.1
    return X, (score + 0.3 * rng.standard_normal(n_rows) > 0).astype(int)


def low_rank():
    print_header("Data", "n_components", "Seconds", "Test accuracy (%)")
    X, y = prepared("cod_rna")
    cod_rna = (X[:45_000], y[:45_000]), (X[45_000:], y[45_000:])
    million = curved(1_000_000, 0), curved(50_000, 1)
    SVC(n_components=50).fit(*cod_rna[0])
    for name, (train, test), counts in (
        ("cod_rna, 45,000 × 8", cod_rna, (None, 300, 1000)),
        ("simulated, 1,000,000 × 20", million, (300, 1000)),
    ):
        for count in counts:
            seconds, model = timed(lambda m=count, train=train: SVC(n_components=m).fit(*train))
            print_row(name, count or "exact", seconds, f"{100 * model.score(*test):.2f}")


if __name__ == "__main__":
    parts = {"fits": data_that_fits, "beyond": data_beyond_memory, "low-rank": low_rank}
    for part in sys.argv[1:] or parts:
        parts[part]()
