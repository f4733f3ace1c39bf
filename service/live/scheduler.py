"""Sessions compute one at a time.

Python runs one thread at a time in any case. Many that all want to run spend the processor on
handing over to each other, and starve the event loop that answers requests.
"""

import heapq
import itertools
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Scheduler:
    """A queue with urgent places. A slot that outlasts `longest_s` no longer holds others up."""

    def __init__(self, longest_s: float) -> None:
        self._longest_s = longest_s
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        self._waiting: list[tuple[int, int, threading.Event]] = []
        self._holder: threading.Event | None = None
        self._own = threading.local()
        self._lapses_at = 0.0

    @contextmanager
    def slot(self, *, urgent: bool) -> Iterator[None]:
        """Wait behind the urgent, and behind those of the same urgency that came earlier."""
        try:
            self._take(0 if urgent else 2)
            yield
        finally:
            self._give_back()

    @contextmanager
    def away(self, *, urgent: bool) -> Iterator[None]:
        """Let others have this thread's slot while it waits. Work that is begun then goes first."""
        held = self._give_back()
        try:
            yield
        finally:
            if held:
                self._take(0 if urgent else 1)

    def _take(self, rank: int) -> None:
        granted = self._own.granted = threading.Event()
        with self._lock:
            heapq.heappush(self._waiting, (rank, next(self._numbers), granted))
        while not granted.wait(self._hand_on()):
            pass

    def _give_back(self) -> bool:
        if granted := vars(self._own).pop("granted", None):
            self._hand_on(done=granted)
        return granted is not None

    def _hand_on(self, done: threading.Event | None = None) -> float:
        """Give the slot to the next if it is free, and say how long it may yet last."""
        with self._lock:
            now = time.monotonic()
            if self._holder is None or self._holder is done or now >= self._lapses_at:
                self._holder = heapq.heappop(self._waiting)[2] if self._waiting else None
                self._lapses_at = now + self._longest_s
                if self._holder:
                    self._holder.set()
            return self._lapses_at - now
