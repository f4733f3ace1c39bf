"""No sample is lost, late, or put at the wrong moment, whatever the sender does."""

import gc
import time

import numpy as np
import pylsl
import pytest
from lsl_devices import Device, Listener, counter, marker_outlet, open_outlet, until
from numpy.testing import assert_array_equal

from physiotrust import clock
from physiotrust.streams.io.recording import Recording
from physiotrust.streams.live import discovery, lsl
from physiotrust.streams.live.inlet import Inlet
from physiotrust.streams.live.replay import Player


def inlet_of(name):
    return Inlet(lsl.inspect(pylsl.resolve_byprop("name", name, timeout=30)[0]))


def drained(inlet):
    chunks = []
    until(lambda: chunks.append(inlet.pull()) or inlet.lost)
    return np.concatenate([chunk[1][:, 0] for chunk in chunks if chunk])


@pytest.mark.parametrize("source_id", ["", "belt-1"])
def test_a_dying_device_loses_no_sample(source_id):
    outlet = open_outlet("dying", "ECG", source_id=source_id)
    inlet = inlet_of("dying")
    outlet.push_chunk(np.arange(300, dtype=np.float32))
    until(lambda: inlet.waiting == 300 or inlet._queue.saved_samples == 300)
    del outlet
    time.sleep(0.2)
    assert_array_equal(drained(inlet), np.arange(300))


@pytest.mark.parametrize("source_id", ["", "belt-1"])
def test_an_inlet_that_is_let_go_disconnects_without_the_garbage_collector(source_id):
    outlet = open_outlet("left", "ECG", source_id=source_id)
    gc.disable()
    try:
        inlet_of("left")
        until(lambda: outlet.push_sample([0]) or not outlet.have_consumers())
    finally:
        gc.enable()


def test_a_late_poll_takes_nothing_from_a_twin_with_the_same_source_id(keep):
    own = keep(Device("twin", level=1, source_id="fixed"))
    inlet = inlet_of("twin")
    until(inlet.pull)
    keep(Device("twin", level=2, source_id="fixed"))
    until(lambda: inlet.waiting)
    own.close()
    time.sleep(0.2)
    ours = inlet.waiting
    until(lambda: inlet.waiting > ours)  # liblsl has moved to the twin
    assert drained(inlet).round().tolist() == [1] * ours


def test_a_sender_with_large_chunks_is_heard_at_once():
    info = pylsl.StreamInfo("Tobii", "Gaze", 1, 600, "float32", "tobii")
    outlet, inlet = pylsl.StreamOutlet(info, chunk_size=10_000), inlet_of("Tobii")
    for _ in range(60):
        outlet.push_sample([1.0], pushthrough=False)
    until(inlet.pull)


def test_a_clock_that_cannot_be_measured_goes_by_arrival_and_says_so(keep, monkeypatch):
    def blocked(*_):
        raise pylsl.util.TimeoutError

    monkeypatch.setattr(pylsl.StreamInlet, "time_correction", blocked)
    task, belt, session = marker_outlet(), keep(Device()), keep(Listener())
    belt.clock_s = -120
    until(lambda: session.rig.marker_streams and session.count(), session)
    sent_s = session.rig.now_s()
    task.push_sample(["epoch_end"], pylsl.local_clock() - 120)
    until(lambda: session.events, session)
    assert sent_s <= session.events[0].time_s <= session.rig.now_s()
    assert session.signal("ecg").times_s[-1] > sent_s - 10
    assert "UDP" in session.status().detail and "UDP" in session.rig.marker_problems[0]


def test_what_arrived_before_a_sleep_is_not_fresh_after_it(keep, monkeypatch):
    _, session = keep(Device(source_id="a")), keep(Listener())
    until(session.count, session)
    until(lambda: session.rig._wiring.receivers[0].inlet.waiting)
    before_s, awake = session.rig.now_s(), clock.now
    monkeypatch.setattr(lsl, "_slept_s", lsl._slept_s)
    monkeypatch.setattr(clock, "now", lambda: awake() + 3600)
    assert session.rig.stamp_s() > before_s + 3599
    assert session.status().status == "stale"
    assert session.poll().signals[0].times_s[-1] < before_s + 100
    until(lambda: session.status().status == "ok", session)
    assert session.signal("ecg").times_s[-1] > before_s + 3599


def test_the_search_outlives_its_errors(keep, monkeypatch, caplog):
    def once_failing(function):
        failures = [ValueError("once")]

        def call(*arguments):
            if failures:
                raise failures.pop()
            return function(*arguments)

        return call

    monkeypatch.setattr(discovery, "RETRY_S", 0.1)
    monkeypatch.setattr(discovery, "inspect", once_failing(discovery.inspect))
    monkeypatch.setattr(discovery._Search, "_look", once_failing(discovery._Search._look))
    _, session = keep(Device()), keep(Listener())
    until(session.count, session)
    assert caplog.text.count("will be tried again") == 2


def test_a_stamp_follows_a_replay_without_a_poll(keep):
    player = keep(Player([Recording([counter("ECG", 10)])], 20, loop=True, wait_s=60).start())
    session = keep(Listener())
    until(session.count, session)
    polled_s, start_s = session.rig.now_s(), session.signal("ecg").times_s[0]
    until(lambda: session.rig.stamp_s() > polled_s + 10)
    assert session.rig.stamp_s() - start_s <= player.position_s + 2
    assert session.rig.now_s() > polled_s + 10
