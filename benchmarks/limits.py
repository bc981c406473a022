"""What the largest number of classes costs, under a cap on memory. Linux only."""

import resource
import tempfile
import time
from pathlib import Path

import numpy as np

from rampsvm import SVC, save

CAP = 6 << 30  # of address space


def main() -> None:
    rng = np.random.default_rng(0)
    y = np.arange(10_000) % 1000
    X = 2 * rng.normal(size=(1000, 20))[y] + rng.normal(size=(len(y), 20))
    SVC().fit(X[y < 3], y[y < 3])  # compile
    resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))
    print("| `multi_class` | Fit, processor seconds | Peak of the process, MB | File, MB |")
    print("| --- | --- | --- | --- |")
    for multi_class in ("ovr", "ovo"):  # the smaller first, since a peak never falls
        start = time.process_time()
        model = SVC(multi_class=multi_class, n_jobs=1).fit(X, y)
        seconds = time.process_time() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        with tempfile.TemporaryDirectory() as folder:
            save(model, path := Path(folder, "model.rampsvm"))
            size = path.stat().st_size
        print(f"| {multi_class} | {seconds:.1f} | {peak / 1e6:,.0f} | {size / 1e6:,.0f} |")


if __name__ == "__main__":
    main()
