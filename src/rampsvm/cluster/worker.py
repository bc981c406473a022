"""A worker's side of a fit: it keeps shards of the rows, and carries out tasks on them."""

import asyncio
import pickle
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from distributed import get_worker

from rampsvm.cluster.spill import spill
from rampsvm.runtime.threads import Workers, single_threaded_blas
from rampsvm.solvers.rows import Rows

# Dask itself spills at 60% of the limit and pauses at 80%; a task needs room too.
_RESIDENT_SHARE = 0.5


@dataclass(eq=False)
class Shard:
    """One partition of the data, and all that the tasks so far have made of it."""

    number: int
    data: Any
    rows: Rows | None = None  # None where the current problem has no row here
    done: int = -1  # the serial number of the last task
    answer: Any = None
    spilled: bool = False


class Task(NamedTuple):
    work: Callable[..., Any]
    arguments: tuple[Any, ...]
    on_rows: bool  # `work` takes the shard's `rows` rather than the shard
    merge: Callable[[Sequence[Any]], Any] | None = None  # makes one answer of a worker's many


class Reply(NamedTuple):
    n_shards: int
    answers: list[Any]
    error: Exception | None = None


# By worker address and fit. Workers that are threads of one process share this module.
_shards: dict[tuple[str, str], dict[int, Shard]] = {}


def adopt(fit: str, number: int, read: Callable[..., tuple[Any, Any]], *pieces: Any) -> Any:
    """A Dask task: keep the data that `read` makes of a partition, and return its summary."""
    worker = get_worker()
    data, summary = read(*pieces)
    shard = Shard(number, data)
    _make_room(shard, worker)
    # A fit that was interrupted has no entry any more, and its last tasks must leave nothing.
    _shards.get((worker.address, fit), {})[number] = shard
    return summary


def list_shards(fit: str, dask_worker: Any) -> list[int]:
    """Join the fit, if new to it, and name the shards that are here."""
    return list(_shards.setdefault((dask_worker.address, fit), {}))


def give_up(fit: str, numbers: Collection[int], dask_worker: Any) -> None:
    for number in numbers:
        _shards.get((dask_worker.address, fit), {}).pop(number, None)


def leave(fit: str, dask_worker: Any) -> None:
    _shards.pop((dask_worker.address, fit), None)


async def run_tasks(fit: str, journal: Sequence[tuple[int, bytes]], dask_worker: Any) -> Reply:
    """Carry out, on each shard, the tasks that it has not yet had; answer the last one."""
    held = _shards.get((dask_worker.address, fit), {})
    shards = [held[number] for number in sorted(held)]
    try:
        return await asyncio.to_thread(_run_tasks, shards, journal, dask_worker)
    except Exception as error:  # to be raised by the caller, who takes any other for a lost worker
        return Reply(len(shards), [], error)


def _run_tasks(shards: list[Shard], journal: Sequence[tuple[int, bytes]], worker: Any) -> Reply:
    tasks: list[tuple[int, Task]] = [(serial, pickle.loads(text)) for serial, text in journal]

    def work(shard: Shard) -> None:
        for serial, task in tasks:
            if serial > shard.done:
                subject = shard.rows if task.on_rows else shard
                shard.answer = None if subject is None else task.work(subject, *task.arguments)
                shard.done = serial
        answer, shard.answer = shard.answer, None
        _make_room(shard, worker)
        shard.answer = answer

    with single_threaded_blas(), Workers(worker.state.nthreads) as threads:
        threads.map(work, shards)
    answers = [shard.answer for shard in shards if shard.answer is not None]
    merge = tasks[-1][1].merge
    return Reply(len(shards), [merge(answers)] if merge and answers else answers)


def _make_room(shard: Shard, worker: Any) -> None:
    limit = worker.memory_manager.memory_limit
    if shard.spilled or (limit and worker.monitor.get_process_memory() > _RESIDENT_SHARE * limit):
        shard.spilled = True
        spill(shard, worker.local_directory)
