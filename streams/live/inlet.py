"""One connection to an outlet, which never waits, and keeps what had arrived when the outlet goes.

Without liblsl's recovery, samples that have arrived are thrown away with the connection. With it,
an inlet never learns of the loss, and may move on to another station's outlet of the same name and
source id. So recovery is on, and a second inlet without it, the probe, tells whether the outlet is
still the same. An outlet with no source id cannot be recovered, and is read by a thread instead.
"""

import math
import threading
import weakref
from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np

from physiotrust.streams.devices.markers import MAX_CHARACTERS, is_markers
from physiotrust.streams.live import discovery
from physiotrust.streams.live.lsl import (
    CONNECT_S,
    MAX_BACKLOG_SAMPLES,
    Chunk,
    Found,
    backlog,
    local_clock,
    on_our_clock,
    pylsl,
)

BACKLOG_S = 120
"""How much of a live stream waits for a late poll; beyond that, the oldest samples go."""
IRREGULAR_FS_HZ = 2000
"""The rate that a stream which declares none is given room for."""
MAX_MARKERS_PER_PULL = 256
CHUNK_S = 0.05
"""The most signal that a sender may hold back, whatever chunk size its outlet asks for."""
PROBE_AFTER_S = 0.7
RECOVERY_S = 1.4
"""liblsl takes longer than this to move an inlet to another outlet."""
MAX_DRIFT = 1e-4
"""How fast two computers' clocks are taken to run apart, in seconds per second."""
_VALUES_PER_PULL = 2**14


class Inlet:
    """An outlet's samples, on this machine's clock. Raises RuntimeError if it does not answer.

    Attributes
    ----------
    offset_s : float
        What is added to the stamps.
    synchronised : bool
        Whether LSL measured that. Until it has, the offset is estimated from times of arrival.
    """

    def __init__(self, found: Found) -> None:
        self._found, meta = found, found.meta
        self.lost = False
        self.synchronised = not math.isnan(found.offset_s or 0.0)
        self.offset_s = (found.offset_s or 0.0) if self.synchronised else 0.0
        self._least_delay_s = math.inf
        self._markers = is_markers(meta)
        usual = 10_000 if meta.format == "string" else BACKLOG_S * (meta.fs_hz or IRREGULAR_FS_HZ)
        room = min(float(meta.tags.get("backlog", usual)), MAX_BACKLOG_SAMPLES)
        # A recovering inlet waits out its timeout on a dead outlet, while this fails at once.
        _strict(found).info(CONNECT_S)
        recovers = bool(found.replay or meta.source_id)
        self._inlet = pylsl.StreamInlet(
            found.info,
            max_buflen=backlog(meta, room),
            max_chunklen=0 if found.replay else max(int(CHUNK_S * meta.fs_hz), 1),
            recover=recovers,
            as_numpy=True,
        )
        self._inlet.info(CONNECT_S)  # or else the first pull fetches it, with no timeout
        self._inlet.open_stream(CONNECT_S)
        self._queue = _Queue(self._inlet, found, room)
        if not recovers:
            self._queue.empty_on_a_thread()
            weakref.finalize(self, self._queue.stop.set)
        self._probes = recovers and not found.replay
        self._probe: Any = None
        self._unconfirmed: list[Chunk] = []
        self._last_stamp_s = math.nan
        self._heard_at_s = self._confirmed_at_s = local_clock()
        self._synchronise()

    @property
    def waiting(self) -> int:
        """How many samples liblsl holds that have not been pulled. Any thread may ask."""
        return int(self._inlet.samples_available())

    @property
    def has_samples(self) -> bool:
        return bool(self._queue.saved_samples or self.waiting)

    def pull(self) -> Chunk | None:
        """What has arrived, with the clock offset added."""
        gone = self._queue.lost
        chunk = self._confirmed() if self._probes else _joined(self._queue.take())
        self.lost = self.lost or gone
        if chunk is None:
            return None
        times_s, data = chunk
        now_s = local_clock()
        self._synchronise()
        if not self.synchronised:
            # No sample arrives before it is stamped, so the least delay bounds the offset.
            drift_s = MAX_DRIFT * (now_s - self._heard_at_s)
            self._least_delay_s = min(self._least_delay_s + drift_s, now_s - float(times_s[-1]))
            same = on_our_clock(self._found.meta, self._least_delay_s, within_s=1.0)
            self.offset_s = 0.0 if same else self._least_delay_s
        self._heard_at_s, self._last_stamp_s = now_s, float(times_s[-1])
        return times_s + self.offset_s, data

    def _synchronise(self) -> None:
        if self._found.offset_s is not None and not self.lost:
            with suppress(RuntimeError):  # the last offset stands until there is a new one
                self.offset_s, self.synchronised = self._inlet.time_correction(0.0), True

    def _confirmed(self) -> Chunk | None:
        """The samples that surely come from the outlet that was opened."""
        now_s = local_clock()
        chunk = _joined([*self._unconfirmed, *self._queue.take()])
        unbroken, count = self._unbroken(chunk), len(chunk[0]) if chunk else 0
        flowing = count == unbroken and (count or now_s < self._heard_at_s + PROBE_AFTER_S)
        self._unconfirmed = []
        if flowing and not self._markers:
            # A slow stream keeps its probe, and a fast one is spared being sent twice.
            self._probe = None if count > 10 else self._probe
            self._confirmed_at_s = now_s if count else self._confirmed_at_s
            return chunk
        self._probe = self._probe or _strict(self._found)
        try:
            self._probe.open_stream(0.0)  # the first call connects, in the background
            self._confirmed_at_s = now_s
            return chunk
        except pylsl.util.TimeoutError:
            pass
        except RuntimeError:
            self.lost = self.waiting <= MAX_MARKERS_PER_PULL or not self._markers
            chunk = _joined([*([chunk] if chunk else []), *self._queue.take()])
            unbroken = self._unbroken(chunk)
        may_have_moved = now_s > self._confirmed_at_s + RECOVERY_S and (
            discovery.has_twin(self._found) or not self._markers
        )
        if chunk is None or not may_have_moved:
            return chunk
        times_s, data = chunk
        self._unconfirmed = [(times_s[unbroken:], data[unbroken:])]
        return (times_s[:unbroken], data[:unbroken]) if unbroken else None

    def _unbroken(self, chunk: Chunk | None) -> int:
        """How many samples come before the first pause in which the inlet could have moved."""
        if chunk is None:
            return 0
        times_s = chunk[0]
        if self._markers:
            breaks = times_s + self.offset_s > self._confirmed_at_s + RECOVERY_S
        else:
            breaks = np.abs(times_s - np.append(self._last_stamp_s, times_s[:-1])) > RECOVERY_S
            breaks[0] |= math.isnan(self._last_stamp_s) and self._probe is not None
        return int(breaks.argmax()) if breaks.any() else len(times_s)


class _Queue:
    """An inlet's samples, as chunks. Text is decoded."""

    def __init__(self, inlet: Any, found: Found, room: float) -> None:
        channels, text = len(found.meta.channels), found.meta.format == "string"
        self.lost = False
        self.stop = threading.Event()
        self._inlet, self._room, self._text = inlet, room, text
        self._most = MAX_MARKERS_PER_PULL if text else _VALUES_PER_PULL // channels
        # A marker over the limit stays over it, however many bytes its characters take.
        self._most_bytes = None if found.replay else 4 * MAX_CHARACTERS + 4
        self._pulls = 1 if text else int(room / self._most) + 2
        self._saved: deque[Chunk] | None = None
        self.saved_samples = 0
        self._lock = threading.Lock()

    def take(self) -> list[Chunk]:
        """What has arrived, but not without end if the sender outruns us."""
        if self._saved is not None:
            with self._lock:
                chunks, self.saved_samples = list(self._saved), 0
                self._saved.clear()
            return chunks
        chunks = []
        for _ in range(self._pulls):
            chunks.append(self._pull(0.0))
            if len(chunks[-1][0]) < self._most:
                break
        return [chunk for chunk in chunks if len(chunk[0])]

    def empty_on_a_thread(self) -> None:
        """Take samples out of liblsl as they arrive, where the loss of the outlet spares them."""
        self._saved = deque()
        threading.Thread(target=self._save, args=(self._saved,), daemon=True).start()

    def _save(self, saved: deque[Chunk]) -> None:
        with suppress(RuntimeError):
            while not self.stop.is_set():
                if len((chunk := self._pull(0.25))[0]):
                    with self._lock:
                        saved.append(chunk)
                        self.saved_samples += len(chunk[0])
                        while self.saved_samples > self._room and len(saved) > 1:
                            self.saved_samples -= len(saved.popleft()[0])
        self.lost = True

    def _pull(self, wait_s: float) -> Chunk:
        return self._texts(wait_s) if self._text else self._numbers(wait_s)

    def _numbers(self, wait_s: float) -> Chunk:
        least = 1 if wait_s else None
        data, times_s = self._inlet.pull_chunk(wait_s, self._most, min_samples=least)
        return times_s, data

    def _texts(self, wait_s: float) -> Chunk:
        stamps_s: list[float] = []
        rows: list[list[str]] = []
        while len(rows) < (1 if wait_s else self._most):
            row, stamp_s = self._inlet.pull_sample(wait_s)
            if row is None:
                break
            stamps_s.append(stamp_s)
            rows.append([raw[: self._most_bytes].decode(errors="replace") for raw in row])
        return np.array(stamps_s), np.array(rows, object)


def _strict(found: Found) -> Any:
    return pylsl.StreamInlet(found.info, max_buflen=1, recover=False, as_numpy=True)


def _joined(chunks: list[Chunk]) -> Chunk | None:
    if not (chunks := [chunk for chunk in chunks if len(chunk[0])]):
        return None
    times_s, data = (np.concatenate(column) for column in zip(*chunks, strict=True))
    return times_s, data
