"""One process that is started ahead of its work, and then runs one call at a time."""

import gc
import io
import multiprocessing
import pickle
import signal
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

_LEAST_SHARED_BYTES = 2**14
_ALIGNMENT = 64

_shared: NDArray[np.uint8]  # in a worker


class WorkerError(Exception):
    """The worker is of no more use. Whoever called it can do the work instead."""


class Worker:
    """One thread at a time may call it, and any may `kill` it. It ends with its parent.

    It is spawned, so the program's main code must be guarded.

    Parameters
    ----------
    prepare : callable
        What it runs first.
    shared_bytes : int
        Room for each call's large arrays, which then arrive read-only and spare the pipe.
    """

    def __init__(self, prepare: Callable[[], object], shared_bytes: int = 0) -> None:
        context = multiprocessing.get_context("spawn")
        try:
            memory = context.RawArray("B", max(shared_bytes, 1))
            self._memory = np.frombuffer(memory, np.uint8)
            self._pipe, theirs = context.Pipe()
            self._process = context.Process(
                target=_work, args=(theirs, memory, prepare), daemon=True
            )
            with theirs:
                self._process.start()
        except OSError as error:
            raise WorkerError(f"could not start ({error})") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._process.join()
        self._pipe.close()

    def kill(self) -> None:
        self._process.kill()

    def wait_until_ready(self) -> None:
        """Once, before the first `call`."""
        self._reply(None)

    def call(
        self, function: Callable[..., Any], *args: Any, patience_s: float | None = None
    ) -> Any:
        """The function's result. One that raises ends the worker."""
        message = io.BytesIO()
        _Sharing(message, self._memory).dump((function, args))
        with suppress(OSError):  # waiting for the reply then shows it
            self._pipe.send_bytes(message.getvalue())
        return self._reply(patience_s)

    def _reply(self, patience_s: float | None) -> Any:
        try:
            if self._pipe.poll(patience_s):
                return self._pipe.recv()
        except (EOFError, OSError) as error:
            raise WorkerError("has ended") from error
        raise WorkerError("did not answer")


class _Sharing(pickle.Pickler):
    """Copies large arrays into shared memory, and pickles only their place in it."""

    def __init__(self, file: io.BytesIO, memory: NDArray[np.uint8]) -> None:
        super().__init__(file)
        self._memory, self._used = memory, 0

    def reducer_override(self, array: Any) -> Any:
        room = self._memory.size - self._used
        if not (isinstance(array, np.ndarray) and _LEAST_SHARED_BYTES <= array.nbytes <= room):
            return NotImplemented
        place = array.shape, array.dtype.str, self._used
        np.ndarray(array.shape, array.dtype, self._memory, self._used)[...] = array
        self._used += array.nbytes + -array.nbytes % _ALIGNMENT
        return _shared_array, place


def _shared_array(shape: tuple[int, ...], dtype: str, offset: int) -> NDArray[Any]:
    return np.ndarray(shape, dtype, _shared, offset)


def _work(pipe: Connection, memory: Any, prepare: Callable[[], object]) -> None:
    """Until the pipe closes. Ctrl+C, and any error, are for the parent to meet and report."""
    global _shared
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(50_000)  # imports make many objects, and no garbage
    _shared = np.frombuffer(memory, np.uint8)
    _shared.flags.writeable = False
    with suppress(Exception):
        prepare()
        threadpool_limits(1)
        pipe.send(None)
        while True:
            function, args = pipe.recv()
            pipe.send(function(*args))
