"""The workers of one fit, as the process that leads it sees them."""

# mypy: disable-error-code="no-untyped-call"
# Much of Dask has no annotations.

import pickle
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Self

from dask.delayed import delayed
from distributed import Client

from rampsvm.cluster import worker
from rampsvm.cluster.worker import Reply, Task

_MOST_LOSSES = 5  # in a row, with no task carried out between them


class WorkerPool:
    """Sends tasks to every shard, and keeps a journal of them.

    A shard's state follows from its partition and the tasks alone. So one that is lost with its
    worker is read again elsewhere and given the journal, and the fit goes on where it was.
    """

    def __init__(
        self,
        client: Client,
        partitions: Sequence[tuple[Any, ...]],
        read: Callable[..., tuple[Any, Any]],
    ) -> None:
        """`read` makes a shard's data and a summary from the delayed pieces of a partition."""
        self._client, self._partitions, self._read = client, partitions, read
        self._fit = uuid.uuid4().hex
        self._journal: list[tuple[int, bytes]] = []
        self._serial = self._n_sent = 0
        self.summaries: list[Any] = [None] * len(partitions)

    def __enter__(self) -> Self:
        try:
            self._place_partitions()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        with suppress(OSError, RuntimeError):  # the cluster has gone, and the shards with it
            self._client.run(worker.leave, self._fit, on_error="ignore")

    def tell(self, task: Task) -> None:
        """Queue a task that has no answer. It travels with the next that has one."""
        self._journal.append((self._serial, pickle.dumps(task, pickle.HIGHEST_PROTOCOL)))
        self._serial += 1

    def ask(self, task: Task) -> list[Any]:
        """The answers of the shards or, if the task merges them, of the workers."""
        self.tell(task)
        for _ in range(_MOST_LOSSES):
            replies = self._broadcast(worker.run_tasks, self._journal[self._n_sent :])
            in_order: list[Reply] = [replies[address] for address in sorted(replies)]
            for reply in in_order:
                if reply.error is not None:
                    raise reply.error
            if sum(reply.n_shards for reply in in_order) == len(self._partitions):
                self._n_sent = len(self._journal)
                return [answer for reply in in_order for answer in reply.answers]
            self._place_partitions()
            self._n_sent = 0
        raise _too_many_losses()

    def mark(self) -> int:
        return len(self._journal)

    def forget_since(self, mark: int) -> None:
        """Drop tasks from the journal whose effects no later task needs."""
        del self._journal[mark:]
        self._n_sent = min(self._n_sent, mark)

    def _broadcast(self, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        """The replies of the workers that could be reached."""
        replies = self._client.run(function, self._fit, *arguments, on_error="return")
        for reply in replies.values():
            if isinstance(reply, Exception) and not isinstance(reply, OSError):
                raise reply
        return {address: r for address, r in replies.items() if not isinstance(r, OSError)}

    def _place_partitions(self) -> None:
        """See to it that each partition is on exactly one worker."""
        for _ in range(_MOST_LOSSES + 1):
            held: set[int] = set()
            for address, numbers in self._broadcast(worker.list_shards).items():
                if doubles := held.intersection(numbers):
                    self._client.run(
                        worker.give_up, self._fit, doubles, workers=[address], on_error="ignore"
                    )
                held.update(numbers)
            missing = [number for number in range(len(self._partitions)) if number not in held]
            if not missing:
                return
            adopt = delayed(worker.adopt, pure=False)
            tasks = [adopt(self._fit, k, self._read, *self._partitions[k]) for k in missing]
            summaries = self._client.compute(tasks, sync=True)
            for number, summary in zip(missing, summaries, strict=True):
                self.summaries[number] = summary
        raise _too_many_losses()


def _too_many_losses() -> RuntimeError:
    return RuntimeError(
        f"Workers were lost {_MOST_LOSSES} times in a row. If they ran out of memory, use "
        "partitions of at most a tenth of the memory that a worker has for each thread."
    )
