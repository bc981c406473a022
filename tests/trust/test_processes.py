"""Threads, forks, Ctrl-C, memory and unusual installs."""

import gc
import os
import pickle
import shutil
import subprocess
import sys
import textwrap
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_classification
from threadpoolctl import threadpool_info

import rampsvm
from rampsvm import SVC, RampSVC
from rampsvm.models import fitting
from rampsvm.runtime.threads import thread_count

X, y = make_classification(1500, 10, n_informative=6, n_classes=3, class_sep=2, random_state=0)
MODELS = [SVC(), RampSVC(), SVC(kernel="linear"), RampSVC(kernel="linear", multi_class="ovr")]
clear_interpreter_caches = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals, fork and rlimits")


def run_python(script, **environment):
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def bytes_held():
    """By our own code: other tests can leave threads that allocate."""
    gc.collect()
    clear_interpreter_caches()
    ours = tracemalloc.Filter(True, f"{Path(rampsvm.__file__).parent}*", all_frames=True)
    return sum(trace.size for trace in tracemalloc.take_snapshot().filter_traces([ours]).traces)


def scores_of(model):
    return clone(model).fit(X, y).decision_function(X)


def test_fits_from_several_threads_match_fits_in_turn():
    expected = [scores_of(model) for model in MODELS]
    blas, threads = threadpool_info(), threading.active_count()
    with ThreadPoolExecutor(6) as pool:
        for scores, alone in zip(pool.map(scores_of, MODELS * 3), expected * 3, strict=True):
            assert_array_equal(scores, alone)
    assert (threadpool_info(), threading.active_count()) == (blas, threads)


@pytest.mark.parametrize("model", MODELS[::2], ids=str)
def test_threads_can_share_a_model_from_its_first_prediction(model):
    fitted = clone(model).fit(X, y)
    expected = pickle.loads(pickle.dumps(fitted)).predict(X)
    sizes = [1, 5, 100, 1500] * 4
    with ThreadPoolExecutor(8) as pool:
        for predicted in pool.map(lambda size: fitted.predict(X[:size]), sizes):
            assert_array_equal(predicted, expected[: len(predicted)])


def test_joblib_workers_on_an_empty_compile_cache_are_right_and_share_the_cores(tmp_path):
    script = """
        import joblib, numpy as np
        from sklearn.datasets import load_iris
        from rampsvm import SVC
        from rampsvm.runtime.threads import thread_count

        def work():
            X, y = load_iris(return_X_y=True)
            return SVC().fit(X, y).dual_coef_, thread_count(None)

        results = joblib.Parallel(2)(joblib.delayed(work)() for _ in range(2))
        assert all(np.array_equal(result[0], work()[0]) for result in results)
        assert sum(result[1] for result in results) <= max(joblib.cpu_count(), 2)
    """
    run_python(script, NUMBA_CACHE_DIR=str(tmp_path))


def test_fits_from_as_many_threads_as_cores_start_no_more(monkeypatch):
    cores, all_fitting, helpers = thread_count(None), [], []
    start = threading.Thread.start
    together = threading.Barrier(cores, action=lambda: all_fitting.append(True), timeout=60)

    def in_step(*arguments, minimise=fitting.minimise_loss):
        together.wait()
        certificate = minimise(*arguments)
        together.wait()
        return certificate

    def note(thread):
        helpers.extend([thread] if all_fitting else [])
        start(thread)

    monkeypatch.setattr(fitting, "minimise_loss", in_step)
    monkeypatch.setattr(threading.Thread, "start", note)
    X, y = make_classification(12_000, 40, random_state=0)
    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(lambda _: SVC().fit(X, y), range(cores)))
    assert not helpers


@posix_only
def test_a_process_forked_during_other_fits_can_fit():
    run_python("""
        import multiprocessing, threading, numpy as np
        from sklearn.datasets import make_classification
        from rampsvm import SVC

        X, y = make_classification(2000, 10, random_state=0)
        def scores(kernel):
            return SVC(kernel=kernel, n_jobs=2).fit(X, y).decision_function(X)
        expected = [scores("rbf"), scores("linear")]

        done = threading.Event()
        def keep_fitting():
            while not done.is_set():
                scores("rbf")
        threading.Thread(target=keep_fitting, daemon=True).start()
        for _ in range(3):
            with multiprocessing.get_context("fork").Pool(2) as pool:
                assert np.array_equal(pool.map_async(scores, ["rbf", "linear"]).get(100), expected)
        done.set()
    """)


@posix_only
def test_ctrl_c_stops_a_long_fit_and_leaves_the_estimator_as_it_was():
    # The alarm counts processor time, so a busy machine cannot move it out of the fit.
    run_python("""
        import signal, threading, numpy as np
        from rampsvm import SVC, RampSVC, RampSVCCV

        rng = np.random.default_rng(0)
        X, y = rng.normal(size=(150_000, 60)), rng.integers(3, size=150_000)
        signal.signal(signal.SIGPROF, signal.default_int_handler)
        for model, labels in [
            (SVC(n_jobs=2), y > 0),
            (RampSVC(n_jobs=2), y),
            (RampSVC(kernel="linear", mu=1, effort=100, n_jobs=2), y),
            (RampSVCCV(n_jobs=2), y),
        ]:
            before = model.fit(X[:40], labels[:40]).decision_function(X[:40])
            signal.setitimer(signal.ITIMER_PROF, 0.5)
            try:
                model.fit(X, labels)
            except KeyboardInterrupt:
                pass
            else:
                raise AssertionError(f"{model} was not interrupted")
            assert threading.active_count() == 1
            assert np.array_equal(model.decision_function(X[:40]), before)
            assert np.array_equal(model.fit(X[:40], labels[:40]).decision_function(X[:40]), before)
    """)


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_a_fitted_model_keeps_no_training_data_but_its_support_vectors(model):
    scores_of(model)
    gc.collect()
    gc.disable()  # the data must go at once, not at the next collection
    tracemalloc.start(3)
    try:
        data = X.copy()
        alive = weakref.ref(data)
        fitted = clone(model).fit(data, y)
        del data
        assert alive() is None
        held = bytes_held()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert fitted.support_vectors_.nbytes < held
    assert held < fitted.support_vectors_.nbytes + 100 * len(fitted.support_) + 50_000


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_memory_is_flat_over_many_fits(model):
    def held_after(fits):
        for start in range(fits):
            clone(model).fit(X[start : start + 30], y[start : start + 30] > 0).predict(X[:20])
        return bytes_held() if tracemalloc.is_tracing() else 0

    held_after(30)
    tracemalloc.start(3)
    try:
        early, late = held_after(5), held_after(30)
    finally:
        tracemalloc.stop()
    assert late - early < 3000


def test_an_install_with_nowhere_to_write_imports_and_fits(tmp_path):
    # Files where the cache folders would go stop even a user whom permissions do not.
    package = tmp_path / "rampsvm"
    shutil.copytree(
        Path(rampsvm.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    for module in package.rglob("__init__.py"):
        (module.parent / "__pycache__").touch()
    nowhere = str(package / "__init__.py" / "nowhere")
    before = set(tmp_path.rglob("*"))
    printed = run_python(
        """
        import rampsvm
        print(rampsvm.__file__, rampsvm.SVC().fit([[0], [1]], ["a", "b"]).predict([[2]])[0])
        """,
        PYTHONPATH=str(tmp_path),
        **dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], nowhere),
    )
    assert printed.split() == [str(package / "__init__.py"), "b"]
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's size from /proc")
def test_under_a_memory_cap_large_jobs_finish_and_those_past_a_limit_are_refused():
    run_python("""
        import resource, numpy as np, pytest, scipy.sparse as sp
        from functools import partial
        from rampsvm import SVC

        SVC = partial(SVC, n_jobs=1)
        rng = np.random.default_rng(0)
        X = rng.normal(size=(100_000, 4))
        indices = rng.integers(2**31 - 1, size=5000)
        wide = sp.csr_array((np.ones(5000), indices, np.arange(0, 5001, 10)), (500, 2**31 - 1))
        y = np.arange(500) % 2

        def jobs(rows):
            yield SVC(cache_size=100_000).fit(X[:rows], X[:rows, 0] > 0).predict(X[:1000])
            yield SVC().fit(wide, y).predict(wide)
            yield SVC().fit(X[:200], np.arange(200) % 70).decision_function(X[: rows // 5])

        list(jobs(3000))
        pages = int(open("/proc/self/statm").read().split()[0])
        cap = pages * resource.getpagesize() + 300_000_000
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        list(jobs(100_000))
        with pytest.raises(ValueError, match="100,000 classes.*identifier"):
            SVC().fit(X, np.arange(100_000))
        with pytest.raises(ValueError, match="2,147,483,647 columns.*limit"):
            SVC(kernel="linear").fit(wide, y)
    """)
