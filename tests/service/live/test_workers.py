"""Windows measured in other processes are those measured in this one, whatever befalls a worker."""

import threading
from contextlib import closing

import psutil
import pytest
from serving import until

from physiotrust.features.measuring import Skipped, run_here
from physiotrust.features.pipeline import Pipeline
from physiotrust.service.live import workers as workers_module
from physiotrust.service.live.workers import SESSIONS_PER_WORKER, Workers
from physiotrust.streams.simulator import Design, simulate_session, study_for
from physiotrust.streams.timing.epochs import Segment

DESIGN = Design(trials=1, epochs=2, session_baseline_s=60.0)


def segments_and_jobs():
    study = study_for(DESIGN)
    pipeline, found = Pipeline(study, "p"), []
    pipeline.runner = lambda *call: found.append(call) or run_here(*call)
    for signal in simulate_session(DESIGN, 0, 0).signals(study).values():
        pipeline.push(signal)
    start_s = signal.times_s[0]
    rest = pipeline.measure(Segment("session_baseline", ((start_s, start_s + 60),), 1, 0))
    pipeline.follow(rest)
    for kind in ("epoch", "sliding"):
        pipeline.measure(Segment(kind, ((start_s + 70, start_s + 115),), 1, 1))
    return found


def spawned():
    running = (child for child in psutil.Process().children() if child.status() != "zombie")
    return {child for child in running if "--multiprocessing-fork" in child.cmdline()}


def assert_same(results, expected):
    assert len(results) == len(expected) == 6
    for result, wanted in zip(results, expected, strict=True):
        assert wanted.quality > 0
        assert result.features == pytest.approx(wanted.features, rel=1e-5, nan_ok=True)
        assert (result.quality, result.reason) == (pytest.approx(wanted.quality), wanted.reason)
        assert (result.calibration or {}).keys() == (wanted.calibration or {}).keys()


def test_a_worker_gives_the_same_features_and_its_loss_costs_none(monkeypatch, caplog):
    # So little room that the rest's samples go partly by pipe.
    monkeypatch.setattr(workers_module, "SHARED_BYTES", 2**21)
    monkeypatch.setattr(workers_module, "_RETRY_S", 0.0)
    calls, before = segments_and_jobs(), spawned()
    with closing(Workers(most=1)) as workers:
        workers.provide_for(SESSIONS_PER_WORKER - 1)
        assert not workers._threads
        workers.provide_for(10 * SESSIONS_PER_WORKER)
        until(lambda: len(workers))
        (process,) = spawned() - before
        run, spent = workers.runner(lambda: 60.0), process.cpu_times().user
        for call in calls:
            assert_same(run(*call), run_here(*call))
        assert process.cpu_times().user > spent

        # While it hangs on one session's window, another skips a sliding one but not an epoch.
        process.suspend()
        (_, epoch, sliding), held = calls, []
        waiting = threading.Thread(target=lambda: held.extend(run(*sliding)))
        waiting.start()
        waiting.join(0.3)
        other = workers.runner(lambda: 0.05)
        with pytest.raises(Skipped):
            other(*sliding)
        assert_same(other(*epoch), run_here(*epoch))

        process.kill()
        waiting.join()
        assert_same(held, run_here(*sliding))
        until(lambda: "will be replaced" in caplog.text and len(workers))
    assert spawned() == before
