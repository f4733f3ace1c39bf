"""The process of one retraining job. `Jobs.start` runs it, with the order on stdin."""

import logging
import os
import sys
import threading
import time
from contextlib import suppress
from typing import NoReturn

import psutil
from filelock import FileLock

from physiotrust.errors import PhysiotrustError
from physiotrust.home import home
from physiotrust.priority import give_way
from physiotrust.service.retraining.jobs import JobRecord, Jobs, Order
from physiotrust.service.schemas.models import JobStatus, Outcome

log = logging.getLogger(__name__)

_TICK_S = 0.2


class Worker:
    """Runs a job, while a second thread saves its progress and watches for a cancellation."""

    def __init__(self, jobs: Jobs, record: JobRecord, claim: FileLock) -> None:
        self._claim = claim
        self._jobs = jobs
        self._record = record
        self._ending = threading.RLock()
        self._progress = (record.job.stage, 0, 0)

    def run(self, order: Order) -> NoReturn:
        threading.Thread(target=self._watch, daemon=True).start()
        try:
            self._retrain(order)
        except (PhysiotrustError, OSError) as error:
            self._end("failed", str(error))
        except Exception as error:
            log.exception("Retraining failed")
            log_file = f"jobs/{self._record.job.id}/log.txt"
            self._end("failed", f"It met a {type(error).__name__}. Report it, with {log_file}.")

    def _retrain(self, order: Order) -> NoReturn:
        from physiotrust.service.retraining.data import Inputs

        inputs = Inputs(self._jobs.root, order)
        self._record.inputs = inputs.digest()
        done = [record for record in self._jobs.records() if record.job.status == "done"]
        if inputs.empty:
            self._done(Outcome(version=None, detail="No stored session has ended yet."))
        if not order.force and any(record.inputs == self._record.inputs for record in done):
            self._done(Outcome(version=None, detail="Nothing is new since the last retraining."))

        from physiotrust.service.retraining.successor import retrain

        keep = retrain(inputs, self._jobs.scratch(self._record.job.id), self._report)
        with self._ending:  # a job that says "cancelled" has changed no model
            self._done(keep())

    def _report(self, stage: str, done: int, total: int) -> None:
        self._progress = stage, done, total

    def _watch(self) -> None:
        job = self._record.job
        while not self._jobs.cancellation(job.id).exists():
            with self._ending, suppress(PhysiotrustError):
                if self._progress != (job.stage, job.done, job.total):
                    job.stage, job.done, job.total = self._progress
                    self._jobs.save(self._record)
            time.sleep(_TICK_S)
        self._end("cancelled", "It was cancelled, and changed no model.")

    def _done(self, outcome: Outcome) -> NoReturn:
        self._end("done", outcome.detail, outcome)

    def _end(self, status: JobStatus, detail: str, outcome: Outcome | None = None) -> NoReturn:
        """Leave at once, since no thread can be stopped in the middle of a fit."""
        with self._ending:
            try:
                for child in psutil.Process().children(recursive=True):
                    with suppress(psutil.NoSuchProcess):
                        child.kill()
                job = self._record.job
                job.stage, job.done, job.total = self._progress
                job.status, job.outcome = status, outcome
                job.detail = detail.replace(f"{self._jobs.scratch(job.id)}{os.sep}", "")
                self._jobs.finish(self._record, self._claim)
            finally:
                os._exit(0)


def main() -> None:
    jobs = Jobs(home())
    order = Order.model_validate_json(sys.stdin.buffer.readline())
    with (claim := jobs.claim()):
        print(flush=True)
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # nobody reads the pipe any more
        give_way()
        if (record := jobs.read(sys.argv[1])) is not None:
            Worker(jobs, record, claim).run(order)


if __name__ == "__main__":
    main()
