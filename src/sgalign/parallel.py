"""Work spread over local processes or a Dask cluster, behind one Executor."""

import faulthandler
import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from typing import Any, Self, TypeVar

from sgalign.errors import InputError, SgalignError, require

Item = TypeVar("Item")
Result = TypeVar("Result")

QUEUED_PER_WORKER = 4  # enough that nobody idles behind one slow item, few enough that memory stays flat
CONNECT_TIMEOUT_S = 10
FIRST_WORKER_TIMEOUT_S = 60  # for workers that were started along with the command
PARENT_CHECK_S = 0.5
OVERTIME_GRACE_S = 2  # for an interrupted function to clean up, before its worker is ended
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
)


class WorkerLostError(SgalignError):
    """One item ends every process that takes it up."""


class Overtime(BaseException):
    """No Exception, so that the interrupted code's own handlers let it through."""


_is_expendable = threading.Event()
"""Set in a worker whose death costs only the item at hand."""


@contextmanager
def time_limit(limit_s: float | None) -> Iterator[None]:
    """Raise Overtime if the block takes longer: at once where a signal can interrupt it, or else when it ends.

    A worker that is stuck in compiled code, which no signal interrupts, is ended.
    """
    if limit_s is None:
        yield
        return

    def interrupt(*_: object) -> None:
        raise Overtime(f"the time limit of {limit_s:g} s ran out")

    start = time.monotonic()
    with ExitStack() as undo:
        if hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread():
            undo.callback(signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, interrupt))
            undo.callback(signal.setitimer, signal.ITIMER_REAL, *signal.setitimer(signal.ITIMER_REAL, limit_s))
        if _is_expendable.is_set():
            faulthandler.dump_traceback_later(limit_s + OVERTIME_GRACE_S, exit=True)
            undo.callback(faulthandler.cancel_dump_traceback_later)
        yield
    if time.monotonic() - start > limit_s:
        interrupt()


class Executor:
    """Maps a function over items: in this process for one worker, else in local processes or on a Dask cluster.

    `workers` defaults to the cores that this process may use. Functions and items must survive cloudpickle;
    the calling script needs no `__main__` guard. Use it as a context manager, which ends the workers.
    """

    def __init__(self, workers: int | None = None, cluster: str | None = None) -> None:
        if workers is not None and workers < 1:
            raise InputError(f"workers must be at least 1, not {workers}")
        self._pool: _Pool | None = None
        if cluster is not None:
            self._pool = _Cluster(cluster)
        elif (count := workers or _usable_cores()) > 1:
            self._pool = _Processes(count)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool is not None:
            self._pool.close()

    @property
    def workers(self) -> int:
        return 1 if self._pool is None else self._pool.size()

    def map(
        self,
        function: Callable[[Item], Result],
        items: Iterable[Item],
        on_crash: Callable[[Item], Result] | None = None,
    ) -> Iterator[Result]:
        """`function(item)` for each item, in order. Items are drawn only a few ahead of the results.

        An exception in `function` is raised here. The work of a killed worker is done again. An item that also
        kills the worker that has it alone gives `on_crash(item)`, or else raises WorkerLostError.
        """
        pool = self._pool
        if pool is None:
            yield from map(function, items)
            return
        waiting = iter(items)
        # The first item runs alone: what it compiles, the other workers then load from disk.
        running = deque((item, pool.submit(function, item)) for item in islice(waiting, 1))
        while running:
            item, future = running.popleft()
            try:
                result = future.result()
            except pool.lost:
                for _, other in running:
                    other.exception()  # waits, so that a second death can only be this item's doing
                result = _retry_alone(pool, function, item, on_crash)
            room = max(QUEUED_PER_WORKER * pool.size() - len(running), 0)
            running.extend((item, pool.submit(function, item)) for item in islice(waiting, room))
            yield result


class _Processes:
    """Local processes. One death breaks the whole pool, so the next submission starts a new one."""

    lost: type[Exception] = BrokenExecutor
    """What a future raises when its worker died."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._executor: Any = None

    def size(self) -> int:
        return self._count

    def submit(self, function: Callable[[Any], Any], item: Any) -> Future[Any]:
        from loky import ProcessPoolExecutor

        if self._executor is not None:
            try:
                return self._executor.submit(function, item)
            except BrokenExecutor:
                self.close()
        self._executor = ProcessPoolExecutor(
            self._count, initializer=_follow_parent, initargs=(os.getpid(),), env=dict.fromkeys(_THREAD_VARIABLES, "1")
        )
        return self._executor.submit(function, item)

    def close(self) -> None:
        if self._executor is not None:
            self._executor.shutdown(kill_workers=True)
            self._executor = None


class _Cluster:
    """A Dask cluster. Its scheduler itself hands a dead worker's tasks to the others."""

    def __init__(self, address: str) -> None:
        distributed = require("distributed", "cluster")
        self.lost: type[Exception] = distributed.KilledWorker
        try:
            self._client = distributed.Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"{address}: no Dask scheduler answers there ({error}); check the address") from error
        try:
            self._client.wait_for_workers(1, timeout=FIRST_WORKER_TIMEOUT_S)
        except TimeoutError as error:
            self.close()
            raise InputError(f"{address}: the cluster has no workers; start one with `dask worker`") from error
        self._threads = sum(self._client.nthreads().values())

    def size(self) -> int:
        return self._threads

    def submit(self, function: Callable[[Any], Any], item: Any) -> Future[Any]:
        """The partial hides the item from Dask, which would search it for tasks and rebuild its dataclasses."""
        return self._client.submit(partial(_on_dask_worker, function, item), pure=False)

    def close(self) -> None:
        self._client.close()


_Pool = _Processes | _Cluster


def _retry_alone(
    pool: _Pool, function: Callable[[Item], Result], item: Item, on_crash: Callable[[Item], Result] | None
) -> Result:
    try:
        return pool.submit(function, item).result()
    except pool.lost as error:
        if on_crash is not None:
            return on_crash(item)
        raise WorkerLostError(
            "a worker process died twice on the same work; if memory ran out, use fewer workers"
        ) from error


def _on_dask_worker(function: Callable[[Item], Result], item: Item) -> Result:
    if multiprocessing.parent_process() is not None:  # Dask's nanny, which starts another
        _is_expendable.set()
    return function(item)


def _usable_cores() -> int:
    from loky import cpu_count  # heeds CPU affinity and container quotas

    return cpu_count()


def _follow_parent(parent_id: int) -> None:
    """In a worker: leave Ctrl-C to the parent, and end when the parent does, however it ends."""
    import psutil

    def watch() -> None:
        try:
            parent = psutil.Process(parent_id)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(PARENT_CHECK_S)
        finally:
            os._exit(1)

    _is_expendable.set()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
