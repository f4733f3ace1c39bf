"""Simulated operators sent over LSL as devices send them: live stamps, a chunk every 40 ms."""

import time
from dataclasses import replace

import numpy as np
import pylsl

from physiotrust.streams.simulator import PAPER_RATES, Design, simulate_session

DESIGN = Design(trials=1, epochs=12, rates=PAPER_RATES, session_baseline_s=60.0, artefacts=False)
CHUNK_S = 0.04


def outlet(meta, participant):
    source = f"{participant}-{meta.name}"
    info = pylsl.StreamInfo(
        meta.name, meta.type, len(meta.channels), meta.fs_hz, meta.format, source
    )
    channels = info.desc().append_child("channels")
    for channel in meta.channels:
        node = channels.append_child("channel")
        for key in ("label", "type", "unit"):
            node.append_child_value(key, getattr(channel, key))
    info.desc().append_child("physiotrust").append_child_value("participant", participant)
    # Sent straight from this thread, which leaves the service more of the cores that both share.
    flags = pylsl.transp_default if meta.format == "string" else pylsl.transp_sync_blocking
    return pylsl.StreamOutlet(info, max_buffered=30, transport_flags=flags)


def send(participants, stagger_s, started, stop, counts):
    """Send until `stop`, then put the samples sent, by participant and stream type, in `counts`."""
    streams = simulate_session(replace(DESIGN, seed=1), 50, 0).streams
    lines = [
        [stream, outlet(stream.meta, participant), index * stagger_s, 0, participant]
        for index, participant in enumerate(participants)
        for stream in streams
    ]
    while not all(line[1].have_consumers() for line in lines):
        time.sleep(0.1)
    time.sleep(2)  # for the first clock offsets
    zero_s = pylsl.local_clock()
    started.set()
    while not stop.wait(CHUNK_S - pylsl.local_clock() % CHUNK_S):
        for line in lines:
            stream, sink, delay_s, sent, _ = line
            due = int(stream.times_s.searchsorted(pylsl.local_clock() - zero_s - delay_s, "right"))
            if due == sent:
                continue
            stamps_s = stream.times_s[sent:due] + zero_s + delay_s
            if stream.data.dtype == object:
                for sample, stamp_s in zip(stream.data[sent:due], stamps_s, strict=True):
                    sink.push_sample(list(sample), stamp_s)
            else:
                sink.push_chunk(np.ascontiguousarray(stream.data[sent:due]), float(stamps_s[-1]))
            line[3] = due
    counts.put({(line[4], line[0].meta.type): line[3] for line in lines})
    time.sleep(2)
