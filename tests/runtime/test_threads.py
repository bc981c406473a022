import threading
from concurrent.futures import Future, ThreadPoolExecutor

import pytest
from joblib import parallel_config
from threadpoolctl import threadpool_info, threadpool_limits

from rampsvm.runtime import threads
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


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.setattr(threads, "_cores", lambda: 8)


def nested_count_while_all_wait(together):
    with Workers(8), Workers(8) as inner:
        together.wait(60)
        count = inner.count
        together.wait(60)
    return count


@pytest.mark.usefixtures("eight_cores")
def test_a_nested_pool_has_all_the_threads_of_its_outer_one_and_no_more():
    with Workers(8) as outer, Workers(8) as inner, Workers(8) as innermost:
        assert (outer.count, inner.count, innermost.count) == (8, 8, 8)
    with Workers(3), Workers(8) as inner:
        assert inner.count == 3
    with Workers(8) as afterwards:
        assert afterwards.count == 8


@pytest.mark.usefixtures("eight_cores")
@pytest.mark.parametrize("n_tasks", [2, 4, 8])
def test_tasks_and_the_users_threads_split_the_cores_between_their_pools(n_tasks):
    barriers, shares = [threading.Barrier(n_tasks)] * n_tasks, [8 // n_tasks] * n_tasks
    with Workers(8) as workers:
        assert workers.map(nested_count_while_all_wait, barriers) == shares
        counts = workers.share_out(lambda b, _: nested_count_while_all_wait(b), barriers, n_tasks)
        assert counts == shares
    with ThreadPoolExecutor(n_tasks) as pool:
        assert list(pool.map(nested_count_while_all_wait, barriers)) == shares


def test_waiting_for_a_helper_leaves_room_for_ctrl_c(monkeypatch):
    together, timeouts, result = threading.Barrier(2), [], Future.result

    def interrupted_between_waits(future, timeout=None):
        """As on Windows, where a signal is handled only once a wait has ended."""
        timeouts.append(timeout)
        if len(timeouts) > 1:
            raise KeyboardInterrupt
        return result(future, timeout)

    def work(_):
        together.wait(60)
        if threading.current_thread().name.startswith("rampsvm"):
            workers.cancelled.wait(10)

    monkeypatch.setattr(Future, "result", interrupted_between_waits)
    with pytest.raises(KeyboardInterrupt), Workers(2) as workers:
        workers.map(work, range(2))
    assert max(timeouts) < 1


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
