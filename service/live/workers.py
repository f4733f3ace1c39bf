"""Processes that measure the sessions' windows, once there are too many for one process.

A worker keeps nothing between windows, so losing one loses nothing: its session then measures that
window itself.
"""

import itertools
import logging
import threading
from collections.abc import Sequence
from concurrent.futures import Future, wait
from queue import Empty, PriorityQueue

import psutil

from physiotrust.features.measuring import Job, Result, run_here
from physiotrust.service.live.scheduler import Scheduler
from physiotrust.service.live.worker import Worker, WorkerError
from physiotrust.streams.timing.epochs import Segment

log = logging.getLogger(__name__)

SESSIONS_PER_WORKER = 4
MAX_WORKERS = 8
_RETRY_S = 5.0
_LOOK_S = 0.5
_PRIORITY = {"epoch": 0, "sliding": 1, "trial_baseline": 2, "session_baseline": 2}

_Order = tuple[int, int, Sequence[Job], Future[list[Result]]]


class Workers:
    """A queue of windows, epochs first, and the processes that empty it.

    Parameters
    ----------
    most : int, optional
        The most processes to start; by default, one for each core.
    """

    def __init__(self, most: int | None = None) -> None:
        cores = psutil.cpu_count() or 1
        self._most = min(cores if cores > 1 else 0, MAX_WORKERS) if most is None else most
        self.scheduler = Scheduler(longest_s=0.1)
        self._queue: PriorityQueue[_Order] = PriorityQueue()
        self._numbers = itertools.count()
        self._threads: list[threading.Thread] = []
        self._ready: set[Worker] = set()
        self._lock = threading.Lock()
        self._stopping = threading.Event()

    def __len__(self) -> int:
        """How many are ready for work."""
        return len(self._ready)

    def provide_for(self, sessions: int) -> None:
        """Start as many as so many sessions need. They stay until `close`."""
        with self._lock:
            while len(self._threads) < min(sessions // SESSIONS_PER_WORKER, self._most):
                self._threads.append(threading.Thread(target=self._serve, daemon=True))
                self._threads[-1].start()

    def run(self, segment: Segment, jobs: Sequence[Job]) -> list[Result]:
        """A `Runner` for a session's thread, which gives up its slot while it waits."""
        # A lab's own functions stay in the process that has checked and loaded them.
        if not (self._ready and jobs) or jobs[0].settings.functions:
            return run_here(segment, jobs)
        # An epoch's sensors are shared out, and its session takes those that no worker has begun.
        hurried = segment.kind == "epoch"
        batches = [[job] for job in jobs] if hurried else [jobs]
        orders = [(batch, Future[list[Result]]()) for batch in batches]
        for batch, reply in orders:
            self._queue.put((_PRIORITY[segment.kind], next(self._numbers), batch, reply))
        done: dict[object, list[Result]] = {}
        for batch, reply in reversed(orders) if hurried else ():
            if reply.cancel():
                done[reply] = run_here(segment, batch)
        if awaited := [reply for _, reply in orders if reply not in done]:
            with self.scheduler.away(urgent=hurried):
                self._await(awaited)
        for batch, reply in orders:
            if reply not in done:
                failed = reply.cancelled() or reply.exception()
                done[reply] = run_here(segment, batch) if failed else reply.result()
        return [result for _, reply in orders for result in done[reply]]

    def close(self) -> None:
        """End the processes. Sessions that still run measure for themselves."""
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    def _await(self, replies: list[Future[list[Result]]]) -> None:
        while replies := list(wait(replies, _LOOK_S).not_done):
            if not self._ready:
                replies = [reply for reply in replies if not reply.cancel()]

    def _serve(self) -> None:
        while not self._stopping.is_set():
            try:
                with Worker(self._stopping) as worker:
                    self._ready.add(worker)
                    try:
                        self._feed(worker)
                    finally:
                        self._ready.discard(worker)
            except WorkerError as error:
                if not self._stopping.is_set():
                    log.warning("A feature worker %s, and will be replaced.", error)
                self._stopping.wait(_RETRY_S)

    def _feed(self, worker: Worker) -> None:
        while not self._stopping.is_set():
            try:
                *_, jobs, reply = self._queue.get(timeout=_LOOK_S)
            except Empty:
                continue
            if reply.set_running_or_notify_cancel():
                try:
                    reply.set_result(worker.run(jobs))
                except Exception as error:
                    reply.set_exception(error)
                    raise WorkerError(str(error)) from error
