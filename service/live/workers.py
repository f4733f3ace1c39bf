"""Processes that measure the sessions' windows, once there are too many for one process.

A worker keeps nothing between windows, so losing one loses nothing: its session then measures that
window itself.
"""

import itertools
import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from queue import Empty, PriorityQueue

from physiotrust.features.measuring import Job, Result, Runner, Skipped, run_here
from physiotrust.parallel import cores
from physiotrust.service.live.scheduler import Scheduler
from physiotrust.service.live.warmup import warm_up_worker
from physiotrust.streams.timing.epochs import Segment
from physiotrust.worker import Worker, WorkerError

log = logging.getLogger(__name__)

SESSIONS_PER_WORKER = 4
MAX_WORKERS = 8
SHARED_BYTES = 2**23
"""Room for six sensors' windows, twice over. What does not fit goes by pipe."""
_PATIENCE_S = 60.0
_RETRY_S = 5.0
_LOOK_S = 0.5

_Reply = Future[list[Result]]
_Order = tuple[float, int, Sequence[Job], _Reply]


class Workers:
    """A queue of windows, epochs first, and the processes that empty it.

    Parameters
    ----------
    most : int, optional
        The most processes to start; by default, one for each core.
    """

    def __init__(self, most: int | None = None) -> None:
        self._most = most
        self.scheduler = Scheduler(longest_s=0.1)
        self._queue: PriorityQueue[_Order] = PriorityQueue()
        self._numbers = itertools.count()
        self._threads: list[threading.Thread] = []
        self._started: set[Worker] = set()
        self._ready: set[Worker] = set()
        self._lock = threading.Lock()
        self._stopping = threading.Event()

    def __len__(self) -> int:
        """How many are ready for work."""
        return len(self._ready)

    def provide_for(self, sessions: int) -> None:
        """Start as many as so many sessions need. They stay until `close`."""
        with self._lock:
            if (wanted := sessions // SESSIONS_PER_WORKER) and self._most is None:
                self._most = min(cores(), MAX_WORKERS) if cores() > 1 else 0
            while len(self._threads) < min(wanted, self._most or 0):
                self._threads.append(threading.Thread(target=self._serve, daemon=True))
                self._threads[-1].start()

    def runner(self, patience_s: Callable[[], float]) -> Runner:
        """For one session, whose sliding windows may each wait `patience_s` for a worker.

        When there is no time for all, those go first whose session has the oldest estimate.
        """
        served_at = 0.0

        def run(segment: Segment, jobs: Sequence[Job]) -> list[Result]:
            nonlocal served_at
            # A lab's own functions stay in the process that has checked and loaded them.
            if not (self._ready and jobs) or jobs[0].settings.functions:
                return run_here(segment, jobs)
            asked_at = time.monotonic()
            if segment.kind == "epoch":
                results = self._share_out(segment, jobs)
            elif segment.kind == "sliding":
                reply = self._order(served_at, jobs)
                with self.scheduler.away(urgent=False):
                    if wait([reply], patience_s()).not_done and reply.cancel():
                        raise Skipped
                    wait([reply])
                results = _results(reply, segment, jobs)
            else:
                reply = self._order(asked_at, jobs)
                self._await([reply], urgent=False)
                results = _results(reply, segment, jobs)
            served_at = asked_at
            return results

        return run

    def close(self) -> None:
        """End the processes. Sessions that still run measure for themselves."""
        with self._lock:
            self._stopping.set()
            for worker in self._started:
                worker.kill()
        for thread in self._threads:
            thread.join()

    def _order(self, rank: float, jobs: Sequence[Job]) -> _Reply:
        reply = _Reply()
        self._queue.put((rank, next(self._numbers), jobs, reply))
        return reply

    def _share_out(self, segment: Segment, jobs: Sequence[Job]) -> list[Result]:
        """An epoch goes sensor by sensor, and its session takes those that no worker has begun."""
        replies = [self._order(-math.inf, [job]) for job in jobs]
        for index in reversed(range(len(jobs))):
            if replies[index].cancel():
                replies[index] = _Reply()
                replies[index].set_result([jobs[index].run()])
        self._await(replies, urgent=True)
        pairs = zip(replies, jobs, strict=True)
        return [_results(reply, segment, [job])[0] for reply, job in pairs]

    def _await(self, replies: list[_Reply], *, urgent: bool) -> None:
        if not all(reply.done() for reply in replies):
            with self.scheduler.away(urgent=urgent):
                while replies := list(wait(replies, _LOOK_S).not_done):
                    if not self._ready:
                        replies = [reply for reply in replies if not reply.cancel()]

    def _serve(self) -> None:
        retry_s = _RETRY_S
        while not self._stopping.is_set():
            try:
                with Worker(warm_up_worker, SHARED_BYTES) as worker:
                    try:
                        self._feed(worker)
                    finally:
                        with self._lock:
                            self._started.discard(worker)
                            self._ready.discard(worker)
            except WorkerError as error:
                if not self._stopping.is_set():
                    log.warning("A feature worker %s, and will be replaced.", error)
                self._stopping.wait(retry_s)
                retry_s *= 2  # as each start costs the sessions some seconds of a core

    def _feed(self, worker: Worker) -> None:
        with self._lock:
            if self._stopping.is_set():
                return
            self._started.add(worker)
        worker.wait_until_ready()
        self._ready.add(worker)
        while not self._stopping.is_set():
            try:
                *_, jobs, reply = self._queue.get(timeout=_LOOK_S)
            except Empty:
                continue
            if reply.set_running_or_notify_cancel():
                try:
                    reply.set_result(worker.call(_run, jobs, patience_s=_PATIENCE_S))
                except Exception as error:
                    reply.set_exception(error)
                    raise WorkerError(str(error)) from error


def _run(jobs: Sequence[Job]) -> list[Result]:
    return [job.run() for job in jobs]


def _results(reply: _Reply, segment: Segment, jobs: Sequence[Job]) -> list[Result]:
    return run_here(segment, jobs) if reply.cancelled() or reply.exception() else reply.result()
