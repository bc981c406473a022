import threading

import pytest
from joblib import parallel_config
from threadpoolctl import threadpool_info, threadpool_limits

from rampsvm.runtime.threads import Workers, single_threaded_blas, thread_count


def test_results_keep_their_order_and_threads_end():
    with Workers(3) as workers:
        nested = workers.share_out(lambda k, share: share.map(abs, range(-k, 0)), range(9), 9)
    assert nested == [list(range(k, 0, -1)) for k in range(9)]
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("rampsvm")]


def test_the_first_real_error_is_raised_and_stops_the_rest():
    started = []

    def work(k):
        started.append(k)
        return 1 / (k - 3)

    with pytest.raises(ZeroDivisionError), Workers(2) as workers:
        workers.map(work, range(1_000_000))
    assert len(started) < 1_000_000


def test_thread_count_follows_joblib(monkeypatch):
    assert thread_count(5) == 5
    with parallel_config(n_jobs=7):
        assert thread_count(None) == 7
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    assert thread_count(None) == 1


def test_blas_is_restored_by_its_last_user():
    def blas_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with single_threaded_blas():
        pass
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        first, second = single_threaded_blas(), single_threaded_blas()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert 1 in blas_threads()
        second.__exit__(None, None, None)
        assert blas_threads() == before
