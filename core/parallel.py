"""Independent tasks on local processes or a Dask cluster, with one result either way."""

import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import ExitStack, contextmanager, suppress
from typing import TypeVar

from threadpoolctl import threadpool_limits

from physiotrust.errors import ConfigError
from physiotrust.worker import Worker, WorkerError

Item = TypeVar("Item")
Result = TypeVar("Result")

_helpers: list[Worker] = []


def cores() -> int:
    """How many this process may use, in a container too."""
    import joblib

    return int(joblib.cpu_count())


@contextmanager
def helper(prepare: Callable[[], object]) -> Iterator[None]:
    """Start a process now, to share the tasks of the next `run` in this block that has one job.

    For a command, whose own imports leave the process time to `prepare`.
    """
    with ExitStack() as stack:
        with suppress(WorkerError):
            _helpers.append(stack.enter_context(Worker(prepare)))
        stack.callback(_helpers.clear)
        yield


def run(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Iterator[Result]:
    """Yield ``function(item)`` for each item, in order, as the results come.

    Parameters
    ----------
    jobs : int, optional
        Local processes; by default one per core.
    scheduler : str, optional
        The address of a Dask scheduler, to use in place of local processes.
    """
    items = list(items)
    if not items or (scheduler is None and 1 in (jobs, len(items))):
        if _helpers:
            yield from _with_helper(_helpers.pop(), function, items)
        else:
            yield from (_single_threaded(function, item) for item in items)
        return
    while _helpers:
        _helpers.pop().kill()
    import joblib

    calls = [joblib.delayed(_single_threaded)(function, item) for item in items]
    # joblib replaces a worker that has grown, loses no task by it, and warns from its own thread.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs", UserWarning)
    with ExitStack() as stack:
        if scheduler is None:
            workers = min(jobs or cores(), len(calls))
        else:
            workers = -1
            _connect(stack, scheduler)
        try:
            yield from joblib.Parallel(workers, return_as="generator", batch_size=1)(calls)
        except BrokenExecutor as error:
            raise MemoryError("the system ended a worker process") from error


def _with_helper(
    worker: Worker, function: Callable[[Item], Result], items: list[Item]
) -> Iterator[Result]:
    """Each process takes the next item when it is free. This one redoes what the other fails."""
    replies = [Future[Result]() for _ in items]
    untaken = deque(zip(items, replies, strict=True))

    def feed() -> None:
        with suppress(WorkerError, IndexError):
            worker.wait_until_ready()
            while True:
                item, reply = untaken.popleft()
                try:
                    reply.set_result(worker.call(_single_threaded, function, item))
                except Exception as error:
                    return reply.set_exception(error)

    (thread := threading.Thread(target=feed, daemon=True)).start()
    try:
        for item, reply in zip(items, replies, strict=True):
            while not reply.done():
                try:
                    own, own_reply = untaken.popleft()
                except IndexError:
                    break
                own_reply.set_result(_single_threaded(function, own))
            yield _single_threaded(function, item) if reply.exception() else reply.result()
    finally:
        worker.kill()
        thread.join()


def _single_threaded(function: Callable[[Item], Result], item: Item) -> Result:
    # BLAS sums in an order that depends on its thread count, and the workers fill the cores.
    with threadpool_limits(1):
        return function(item)


def _connect(stack: ExitStack, address: str) -> None:
    import joblib

    try:
        from distributed import Client
    except ImportError as error:
        raise ConfigError(
            "--scheduler needs Dask. In the project's folder, run: pip install '.[dask]'"
        ) from error
    try:
        client = stack.enter_context(Client(address, timeout=10))
    except (OSError, ValueError) as error:
        raise ConfigError(
            f"No Dask scheduler answers at {address}. Start one with 'dask scheduler', "
            "and give its address as tcp://HOST:PORT."
        ) from error
    stack.enter_context(joblib.parallel_config("dask", client=client, wait_for_workers_timeout=60))
