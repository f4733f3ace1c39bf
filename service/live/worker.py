"""One process that runs feature jobs. Their samples reach it through shared memory."""

import io
import multiprocessing
import pickle
import signal
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from physiotrust.features.measuring import Job, Result
from physiotrust.priority import BACKGROUND, give_way
from physiotrust.service.live.warmup import keep_freed_memory, warm_up_sensors

SHARED_BYTES = 2**23
"""Room for six sensors' windows, nearly three times over. What does not fit goes by pipe."""
PATIENCE_S = 60.0
_START_S = 300.0  # on a slow computer, with nothing compiled yet
_LEAST_SHARED_BYTES = 2**14
_ALIGNMENT = 64

_shared: NDArray[np.uint8]  # in a worker


class WorkerError(Exception):
    """The worker is of no more use."""


class Worker:
    """A process that is warm and waiting. One thread at a time may use it."""

    def __init__(self, stopping: threading.Event) -> None:
        self._stopping = stopping
        context = multiprocessing.get_context("spawn")
        try:
            memory = context.RawArray("B", SHARED_BYTES)
            self._memory = np.frombuffer(memory, np.uint8)
            self._pipe, theirs = context.Pipe()
            with theirs:
                self._process = context.Process(target=_work, args=(theirs, memory), daemon=True)
                self._process.start()
        except OSError as error:
            raise WorkerError(f"could not start ({error})") from error
        try:
            self._reply(_START_S)
        except WorkerError:
            self.__exit__()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def run(self, jobs: Sequence[Job]) -> list[Result]:
        message = io.BytesIO()
        _Sharing(message, self._memory).dump(jobs)
        with suppress(OSError):  # waiting for the reply then shows it
            self._pipe.send_bytes(message.getvalue())
        return self._reply(PATIENCE_S)

    def _reply(self, patience_s: float) -> Any:
        deadline = time.monotonic() + patience_s
        try:
            while not self._pipe.poll(0.5):
                if self._stopping.is_set() or time.monotonic() > deadline:
                    raise WorkerError("did not answer")
            return self._pipe.recv()
        except (EOFError, OSError) as error:
            raise WorkerError("has ended") from error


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


def _work(pipe: Connection, memory: Any) -> None:
    """Until the service closes the pipe, or is killed. Ctrl+C is the service's to act on."""
    global _shared
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _shared = np.frombuffer(memory, np.uint8)
    _shared.flags.writeable = False
    keep_freed_memory()
    give_way(BACKGROUND // 2)  # after requests and samples, and before retraining
    warm_up_sensors()
    with threadpool_limits(1), suppress(EOFError, OSError):
        pipe.send(None)
        while True:
            pipe.send([job.run() for job in pipe.recv()])
