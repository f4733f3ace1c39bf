"""All of a service's sessions: opening, finding, resuming and ending them."""

from __future__ import annotations

import logging
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from physiotrust.errors import ConfigError, ConflictError, PhysiotrustError, StorageError
from physiotrust.participants import person_key
from physiotrust.service.live.background import BACKGROUND
from physiotrust.service.live.inbox import ClosedError
from physiotrust.service.live.late_ratings import add_late_rating
from physiotrust.service.live.previews import Previews
from physiotrust.service.live.recall import prepare_next
from physiotrust.service.live.session import Session
from physiotrust.service.live.sources import Sources
from physiotrust.service.live.study_checks import fitted
from physiotrust.service.live.warmup import warm_up
from physiotrust.service.live.workers import Workers
from physiotrust.service.schemas.sessions import Receipt, SessionInfo
from physiotrust.service.storage.registry import Registry
from physiotrust.service.storage.snapshot import Snapshot
from physiotrust.service.storage.store import Store
from physiotrust.settings import FeatureSettings
from physiotrust.study import Study

if TYPE_CHECKING:
    from physiotrust.models.model import Model

log = logging.getLogger(__name__)

MAX_SESSIONS = 64
RESUME_WITHIN_S = 3600.0
"""After a longer stop, someone else may be wearing the sensors."""


class Hub:
    """The running service, without HTTP. Only one at a time may have a data folder.

    Parameters
    ----------
    workers : int or None
        The most processes to start for features, or None to suit the computer. They are spawned,
        so a script that allows any must guard its main code.

    Attributes
    ----------
    ready : threading.Event
        Set once the feature code is loaded and compiled.
    """

    def __init__(
        self, root: Path, study: Study, sources: Sources | None = None, workers: int | None = 0
    ) -> None:
        self.root, self.study = root, study
        self.sources = sources or Sources()
        self.registry = Registry(root)
        self._only = FileLock(root / "service.lock", 0, 0o600, thread_local=False)
        try:
            self._only.acquire()
        except Timeout:
            raise ConflictError(
                f"Another service is running on {root}, and two would read the same sensors as "
                "two people. Open the session on that one, or stop it."
            ) from None
        with ExitStack() as on_failure:
            on_failure.callback(self._only.release)
            self.store = Store(root)
            on_failure.pop_all()
        self.previews = Previews(study, self.sources)
        self.workers = Workers(workers)
        self.ready = threading.Event()
        self._sessions: dict[str, Session] = {}
        """Those that run, and those that have closed with something still to be saved."""
        self._claims: dict[str, FileLock] = {}
        self._lock = threading.Lock()
        self._opening: dict[str, threading.Lock] = {}
        self._late_lock = threading.Lock()
        self._preparing = ThreadPoolExecutor(1, "checkpoints")
        self._stopping = threading.Event()

    def start(self) -> None:
        """Check the current model, and resume the sessions that a stop or a crash left open."""
        model = self.current_model()
        study = fitted(self.study, model)
        for info in self.store.sessions():
            if info.ended_at is None:
                self._resume(info)
        BACKGROUND.submit(self._warm_up, study, model)
        threading.Thread(target=self._keep_house, name="housekeeping", daemon=True).start()

    def stop(self) -> None:
        """Close everything, leaving the sessions to be resumed."""
        self._stopping.set()
        for session in self.running():
            session.close(end=False)
        self.workers.close()
        self._preparing.shutdown(cancel_futures=True)
        self._tidy()
        for claim in list(self._claims.values()):
            claim.release()
        self.previews.close_idle(0.0)
        self.store.close()
        self._only.release()

    def current_model(self) -> Model | None:
        version = self.registry.current()
        return None if version is None else self.registry.load(version)

    def running(self) -> list[Session]:
        return [session for session in list(self._sessions.values()) if not session.closed.is_set()]

    def sessions(self) -> list[SessionInfo]:
        """The sessions that run, then the others, newest first."""
        infos = [self._current(info) for info in self.store.sessions()]
        return [i for i in infos if self.find(i.id)] + [i for i in infos[::-1] if i.ended_at]

    def info(self, session: str) -> SessionInfo:
        return self._current(self.store.session(session))

    def find(self, session: str) -> Session | None:
        """The session, if it runs. It touches no disk."""
        found = self._sessions.get(session)
        return None if found is None or found.closed.is_set() else found

    def get(self, session: str) -> Session:
        if (found := self.find(session)) is None:
            self.last_state(session)
            raise ClosedError(f"Session {session} has ended. Open a new one.")
        return found

    def last_state(self, session: str) -> Snapshot:
        """The final state of a session that has ended."""
        if (unsaved := self._sessions.get(session)) and unsaved.info.ended_at:
            return unsaved.feed.latest
        info = self.store.session(session)
        if info.ended_at is None or (last := self.store.last_snapshot(session)) is None:
            raise ConflictError(
                f"Session {session} is not running, as the service is stopping or could not "
                "resume it. The service's log says why; or end the session."
            )
        return last

    def open(
        self,
        participant: str,
        rig: str | None = None,
        devices: Mapping[str, str | None] | None = None,
    ) -> Session:
        """Open a session. One person has one at a time, so their last one then ends."""
        self.check_rig(rig)
        model = self.current_model()
        study = fitted(self.study, model)
        with self._opening.setdefault(person_key(participant), threading.Lock()):
            earlier = self._of(participant)
            if len(self.running()) - len(earlier) >= MAX_SESSIONS:
                raise ConflictError(f"{MAX_SESSIONS} sessions are open. End one first.")
            info = self.store.open_session(
                participant, rig, study, model.version if model else None
            )
            try:
                session = self._make(info, model, devices)
            except BaseException:
                with suppress(StorageError):  # else the next start ends it
                    self.store.discard_session(info.id)
                raise
            for each in earlier:
                each.close(end=True)
            self._start(session)
            self._tidy()
            return session

    def submit(self, session: str, kind: str, fields: Mapping[str, object]) -> Receipt:
        """Send an event to a session. One that has ended still takes ratings of its epochs."""
        try:
            return self.get(session).submit(kind, fields)
        except ClosedError:
            if kind != "rating":
                raise
        if closing := self._sessions.get(session):
            closing.closed.wait()
        seq = self.last_state(session).seq
        if (info := self.store.session(session)).ended_at is None:
            raise StorageError(f"Session {session} is not saved yet. Free some disk space.")
        with self._late_lock:
            receipt = add_late_rating(self.store, info, fields, seq)
        for later in self._of(info.participant):
            BACKGROUND.submit(later.use, later.model)
        return receipt

    def end(self, session: str) -> SessionInfo:
        if found := self._sessions.get(session):
            found.close(end=True)
            self._tidy()
        elif (info := self.store.session(session)).ended_at is None:
            self._end_stored(info)
        return self.info(session)

    def switch_model(self, session: str, version: str) -> SessionInfo:
        found, model = self.get(session), self.registry.load(version)
        model.check_servable(found.study.features, FeatureSettings.model_fields)
        found.use(model)
        return found.info

    def check_rig(self, rig: str | None) -> None:
        if rig is not None and rig not in self.study.rigs:
            named = ", ".join(self.study.rigs) or "none"
            raise ConfigError(f"The study file has no rig {rig!r}. Its rigs are: {named}.")

    def _current(self, stored: SessionInfo) -> SessionInfo:
        return found.info if (found := self._sessions.get(stored.id)) else stored

    def _of(self, participant: str) -> list[Session]:
        key = person_key(participant)
        return [each for each in self.running() if person_key(each.info.participant) == key]

    def _make(
        self,
        info: SessionInfo,
        model: Model | None,
        devices: Mapping[str, str | None] | None = None,
    ) -> Session:
        with ExitStack() as on_failure:
            claim = self.store.claim(info.id)
            on_failure.enter_context(claim)
            session = Session(info, self.store, self.sources, self.workers, model, devices)
            on_failure.pop_all()
        self._claims[info.id] = claim
        return session

    def _start(self, session: Session) -> None:
        session.start()
        self._sessions[session.info.id] = session

    def _resume(self, info: SessionInfo) -> None:
        try:
            last = self.store.last_snapshot(info.id)
            if last is None or last.elapsed_s > RESUME_WITHIN_S:
                return self._end_stored(info)
            model = self.registry.load(info.model_version) if info.model_version else None
            self._start(self._make(info, model))
            log.info("Resumed session %s.", info.id)
        except (PhysiotrustError, OSError) as error:
            log.error("Could not resume session %s: %s", info.id, error)

    def _end_stored(self, info: SessionInfo) -> None:
        """End a session that does not run, as of its last state."""
        if last := self.store.last_snapshot(info.id):
            self.store.add_snapshot(info.id, last.ended())
        self.store.end_session(info.id, last.served_at if last else info.opened_at)

    def _warm_up(self, study: Study, model: Model | None) -> None:
        try:
            warm_up(study, model, with_sensors=self.sources.lsl)
        except Exception:
            log.exception("The warm-up failed, so the first estimates will be slow")
        finally:
            self.ready.set()

    def _keep_house(self) -> None:
        while not self._stopping.wait(2.0):
            try:
                self._tidy()
                self.previews.close_idle()
                self.workers.provide_for(sum(each.has_signals for each in self.running()))
            except Exception:
                log.exception("Housekeeping met an error, and goes on")

    def _tidy(self) -> None:
        """Let go of the sessions that have closed, once all of theirs is saved."""
        with self._lock:
            for name, session in list(self._sessions.items()):
                if session.closed.is_set() and session.journal.flush():
                    del self._sessions[name]
                    self._claims.pop(name).release()
                    if session.info.ended_at and not self._of(session.info.participant):
                        with suppress(RuntimeError):  # the service is stopping
                            self._preparing.submit(
                                prepare_next, self.store, session.info, session.model
                            )
