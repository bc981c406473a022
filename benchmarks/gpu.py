"""The GPU beside this machine's cores: python -m benchmarks.gpu"""

import cupy
from sklearn.datasets import make_classification

from benchmarks.common import flipped, prepared, print_header, print_row, timed
from rampsvm import SVC, RampSVC
from rampsvm.runtime.threads import thread_count


def synthetic(rows):
    return make_classification(rows, 50, n_informative=12, n_redundant=0, random_state=1)


def problems():
    yield "fashion_mnist 60,000 × 784", SVC, 10, *prepared("fashion_mnist")
    X, y = synthetic(500_000)
    yield "synthetic 500,000 × 50", SVC, 1, X, y
    yield "synthetic 100,000 × 50, 20% flips", RampSVC, 1, X[:100_000], flipped(y[:100_000], 0.2)


def main():
    card = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    print(f"{card}, {thread_count(None)} cores")
    print_header("Data", "Model", "CPU s", "GPU s", "Speed-up", "Objective", "Status", "Card GB")
    for name, kind, C, X, y in problems():
        runs = []
        for device in ("cpu", "cuda"):
            model = kind(C=C, device=device, cache_size=4000)
            model.fit(X[:12_000], y[:12_000])  # compiles
            cupy.get_default_memory_pool().free_all_blocks()
            runs.append(timed(lambda: model.fit(X, y).certificate_, seconds=3))  # noqa: B023
        (cpu_time, cpu), (gpu_time, gpu) = runs
        difference = f"{gpu.objective / cpu.objective - 1:+.0e}"
        memory = cupy.get_default_memory_pool().total_bytes() / 1e9
        print_row(
            name,
            kind.__name__,
            cpu_time,
            gpu_time,
            cpu_time / gpu_time,
            difference,
            gpu.status,
            memory,
        )


if __name__ == "__main__":
    main()
