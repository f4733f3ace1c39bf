"""A model of simulated people, and simulated operators to watch over real LSL."""

import multiprocessing
import os
import signal
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path

from physiotrust.progress import Progress, silent
from physiotrust.streams.live.replay import Player
from physiotrust.streams.simulator import Design, simulate_session, simulate_study, study_for

COHORT = Design(participants=8, sessions=2, trials=2, epochs=4)
STUDY = study_for(COHORT)
MODEL = Path(__file__).with_name("demo_model.json")
"""It lets the demo start without training. `python -m physiotrust.service.demo` makes it anew."""
MAX_TRIALS = 6
TICK_S = 0.5
"""The simulated devices send this much signal at a time, which is what a session pulls at once."""
TRIALS_IN_ALL = 24
"""With many operators each gets a shorter session, which repeats, to save time and memory."""


def train_model(path: Path, progress: Progress) -> None:
    """Simulate the cohort, and write its model, with the report beside it."""
    from physiotrust.analysis.extraction import Source, extract_table
    from physiotrust.analysis.training import TrainOptions, train_table

    with tempfile.TemporaryDirectory() as folder:
        files = simulate_study(COHORT, Path(folder), jobs=1, progress=progress)
        sources = [Source(file, STUDY) for file in files]
        table = extract_table(sources, jobs=1, use_cache=False, progress=progress).table
    train_table(table, TrainOptions(repeats=3, splits=3, jobs=1), progress).write(path)


class Operators:
    """New simulated people, played by a process of their own, as a lab's devices would be."""

    def __init__(self, participants: Sequence[str]) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_play, args=(participants, theirs), daemon=True)
        self._process.start()
        theirs.close()

    def play(self) -> None:
        """Begin, and return only if the process has failed or been closed."""
        with suppress(EOFError, OSError):
            self._pipe.send("go")
            self._pipe.recv()

    def close(self) -> None:
        """End the process, which holds nothing that needs saving."""
        self._process.kill()
        self._process.join()


def _play(participants: Sequence[str], pipe: Connection) -> None:
    """Each person's rest and first epoch are sent at once, and the remainder in real time."""
    # The service must stop first, and then ends this process. Otherwise each of its inlets would
    # search every port for its lost outlet, and hundreds of those stall the computer.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)
    if sys.platform == "linux":
        # Or liblsl's sending thread would take the core from the player at every sample.
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    trials = max(min(TRIALS_IN_ALL // len(participants), MAX_TRIALS), 1)
    design = replace(COHORT, trials=trials, epochs=8)
    with ExitStack() as players, suppress(EOFError, OSError):
        for index, participant in enumerate(participants):
            recording = simulate_session(design, COHORT.participants + index, 0)
            # Well into the second epoch, so that there is a whole window.
            head_start_s = design.session_baseline_s + design.epoch_s + 10
            player = Player(
                [recording],
                loop=True,
                participant=participant,
                wait_s=600,
                head_start_s=head_start_s,
                tick_s=TICK_S,
            )
            players.callback(player.close)
            if index == 0:
                pipe.recv()
            player.start()
        pipe.recv()  # fails when the service has gone, even if it was killed


if __name__ == "__main__":  # after a change to the features, the training or the model format
    with tempfile.TemporaryDirectory() as _folder:
        train_model(Path(_folder) / MODEL.name, silent)
        MODEL.write_bytes((Path(_folder) / MODEL.name).read_bytes())
