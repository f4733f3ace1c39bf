"""Work that a session must not wait for: a person's earlier sessions, and fits."""

import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any, TypeVar

T = TypeVar("T")


class _DaemonThreads(Executor):
    """A thread for each job, so that none waits for another, and none delays the exit."""

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        work = (future, lambda: fn(*args, **kwargs))
        threading.Thread(target=settle, args=work, name="background", daemon=True).start()
        return future


BACKGROUND = _DaemonThreads()


def settle(future: Future[T], work: Callable[[], T]) -> None:
    """Do the work, and hand its result or its error to whoever waits."""
    try:
        future.set_result(work())
    except Exception as error:
        future.set_exception(error)
