"""Sessions, events, ratings, features and estimates, in SQLite."""

import io
import json
import secrets
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from pydantic_core import to_json

from physiotrust.errors import NotFoundError, StorageError
from physiotrust.events import Event
from physiotrust.features.row import Row
from physiotrust.features.sensors.measurement import Calibration
from physiotrust.participants import person_key
from physiotrust.service.schemas.sessions import SessionInfo
from physiotrust.service.storage.snapshot import Snapshot
from physiotrust.study import Study

MIGRATIONS = ("schema.sql", "schema_2.sql", "schema_3.sql")
"""The script at position n takes a database from version n to n + 1."""

_SESSION = ", ".join(SessionInfo.model_fields)
_SNAPSHOT = "seq, served_at, time_s, age_s, baseline_age_s, model_version, state"
_SNAPSHOT_KEYS = _SNAPSHOT.split(", ")
_SEGMENT = ("kind", "trial", "epoch", "start_s", "end_s")
_LISTED = "(SELECT value FROM json_each(?))"
_ROW_JSON = ("features", "quality", "reasons")


class Store:
    """The database and recordings under one folder. Any thread or process may use it.

    It refuses to start afresh beside the recordings of a lost database.
    """

    def __init__(self, root: Path) -> None:
        self.path = root / "sessions.sqlite"
        self._recordings = root / "recordings"
        self._recordings.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (self.path.exists() and self.path.stat().st_size):
            if any(self._recordings.glob("*.xdf")):
                raise StorageError(
                    f"The session database {self.path} is missing or empty, but its recordings "
                    f"remain. Restore it from a backup. Or move {self._recordings} elsewhere to "
                    "start afresh: 'physiotrust extract' still reads that folder."
                )
            self.path.touch(mode=0o600)  # SQLite gives its journal the same permissions
        self._lock = threading.Lock()
        with self._reporting():
            self._writer = self._connect()
            self._migrate()

    def close(self) -> None:
        with self._lock:
            self._writer.close()

    def recording(self, session: str) -> Path:
        """Where a session's raw streams are."""
        return self._recordings / f"{session}.xdf"

    def claim(self, session: str) -> FileLock:
        """The lock that a process holds while it runs the session. It never waits."""
        return FileLock(self._recordings / f"{session}.lock", 0, 0o600, thread_local=False)

    def open_session(
        self, participant: str, rig: str | None, study: Study, model_version: str | None
    ) -> SessionInfo:
        """A person keeps the spelling of their first session."""
        participant = next((info.participant for info in self.sessions(participant)), participant)
        # A study file lists everyone's background, and erasing one person must reach all of theirs.
        listed = {person_key(name): facts for name, facts in study.background.items()}
        own = {participant: listed.get(person_key(participant), {})}
        kept = study.model_copy(update={"background": own}).model_dump_json()
        session = secrets.token_hex(6)
        self.write(
            "INSERT INTO sessions SELECT ?, ?, coalesce(max(number), 0) + 1, ?, ?, NULL, ?, ? "
            "FROM sessions WHERE person_key(participant) = person_key(?)",
            (session, participant, rig, time.time(), model_version, kept, participant),
        )
        return self.session(session)

    def end_session(self, session: str, ended_at: float) -> None:
        self.write("UPDATE sessions SET ended_at = ? WHERE id = ?", (ended_at, session))

    def discard_session(self, session: str) -> None:
        """Remove a session that failed to open."""
        self.write("DELETE FROM sessions WHERE id = ?", (session,))
        with suppress(OSError):
            self.recording(session).unlink()

    def set_model(self, session: str, version: str) -> None:
        self.write("UPDATE sessions SET model_version = ? WHERE id = ?", (version, session))

    def sessions(self, participant: str | None = None) -> list[SessionInfo]:
        """All sessions, or one participant's, oldest first."""
        where = "? IS NULL OR person_key(participant) = ? ORDER BY rowid"
        return self._sessions(where, (participant, participant and person_key(participant)))

    def session(self, session: str) -> SessionInfo:
        if not (found := self._sessions("id = ?", (session,))):
            raise NotFoundError(f"There is no session {session[:40]!r}. List the sessions for ids.")
        return found[0]

    def rated_sessions(self, target: str) -> list[tuple[str, int, int]]:
        """The participant, number and count of ratings of each ended session that has any."""
        return self.read(
            "SELECT participant, number, count(*) FROM sessions JOIN ratings ON session = id "
            "WHERE target = ? AND ended_at IS NOT NULL GROUP BY id",
            (target,),
        )

    def study(self, session: str) -> Study:
        """The study as it stood when the session was opened."""
        ((text,),) = self.read("SELECT study FROM sessions WHERE id = ?", (session,))
        return Study.model_validate_json(text)

    def add_event(self, session: str, event: Event, *, durable: bool = True) -> None:
        values = (session, event.time_s, event.type, _json(event.fields))
        self.write("INSERT INTO events VALUES (NULL, ?, ?, ?, ?)", values, durable=durable)

    def events(self, session: str, types: Iterable[str] | None = None) -> list[Event]:
        """A session's events, or those of some types, in the order that they took effect."""
        wanted = () if types is None else tuple(types)
        only = "" if types is None else f"AND type IN ({', '.join('?' * len(wanted))})"
        found = self.read(
            f"SELECT time_s, type, fields FROM events WHERE session = ? {only} ORDER BY id",
            (session, *wanted),
        )
        return [Event(time_s, kind, json.loads(fields)) for time_s, kind, fields in found]

    def add_row(self, session: str, row: Row) -> None:
        data = row.to_dict()
        keys, texts = (data[name] for name in _SEGMENT), (_json(data[name]) for name in _ROW_JSON)
        self.write(
            "INSERT OR IGNORE INTO features VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (session, *keys, *texts, _pack(row.calibrations)),
            durable=False,
        )

    def rows(self, session: str, offset: int = 0, limit: int = -1) -> list[Row]:
        """A session's baselines and epochs, in time order."""
        found = self.read(
            "SELECT * FROM features WHERE session = ? ORDER BY end_s, rowid LIMIT ? OFFSET ?",
            (session, limit, offset),
        )
        rows = []
        for _, *keys, features, quality, reasons, packed in found:
            values = (*keys, *map(json.loads, (features, quality, reasons)))
            row = Row.from_dict(dict(zip(_SEGMENT + _ROW_JSON, values, strict=True)))
            rows.append(replace(row, calibrations=_unpack(packed)))
        return rows

    def segments(self, session: str) -> list[dict[str, Any]]:
        """The keys and times of `rows`, without their features."""
        sql = f"SELECT {', '.join(_SEGMENT)} FROM features WHERE session = ? ORDER BY end_s, rowid"
        return [dict(zip(_SEGMENT, found, strict=True)) for found in self.read(sql, (session,))]

    def add_snapshot(self, session: str, snapshot: Snapshot) -> None:
        sql = "INSERT OR REPLACE INTO estimates VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
        self.write(
            sql, (session, *(getattr(snapshot, name) for name in _SNAPSHOT_KEYS)), durable=False
        )

    def snapshots(
        self, session: str, after: int = 0, limit: int = -1, every: int = 1
    ) -> list[Snapshot]:
        """The states served after the one numbered `after`, or every so many of them."""
        found = self.read(
            f"SELECT {_SNAPSHOT} FROM estimates WHERE session = ? AND seq > ? AND seq % ? = 0 "
            "ORDER BY seq LIMIT ?",
            (session, after, every, limit),
        )
        return [Snapshot(*values) for values in found]

    def last_snapshot(self, session: str) -> Snapshot | None:
        sql = f"SELECT {_SNAPSHOT} FROM estimates WHERE session = ? ORDER BY seq DESC LIMIT 1"
        return next((Snapshot(*values) for values in self.read(sql, (session,))), None)

    def log_lengths(self, sessions: Sequence[str]) -> dict[str, int]:
        """How many events each of these sessions has."""
        sql = f"SELECT session, count(*) FROM events WHERE session IN {_LISTED} GROUP BY session"
        return dict(self.read(sql, (_json(sessions),)))

    def checkpoint(self, digests: Mapping[str, str]) -> tuple[str, dict[str, Any]] | None:
        """The latest of these sessions whose checkpoint has its digest, with that checkpoint."""
        found = self.read(
            "SELECT session, state FROM checkpoints JOIN sessions ON session = id "
            f"WHERE session IN {_LISTED} AND digest IN {_LISTED} "
            "ORDER BY sessions.rowid DESC LIMIT 1",
            (_json(list(digests)), _json(list(digests.values()))),
        )
        return next(((session, json.loads(state)) for session, state in found), None)

    def add_checkpoint(
        self, session: str, digest: str, state: Mapping[str, Any], outdated: Sequence[str]
    ) -> None:
        """Keep it, in place of the `outdated` sessions' checkpoints."""
        values = session, digest, json.dumps(state)
        self.write("INSERT OR REPLACE INTO checkpoints VALUES (?, ?, ?)", values, durable=False)
        sql = f"DELETE FROM checkpoints WHERE session IN {_LISTED}"
        self.write(sql, (_json(outdated),), durable=False)

    def read(self, sql: str, values: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        """Run a query on a connection of its own, so that a long one holds up no session."""
        with self._reporting(), closing(self._connect()) as connection:
            return connection.execute(sql, values).fetchall()

    def write(self, sql: str, values: Sequence[Any] = (), *, durable: bool = True) -> None:
        """Commit one statement. Any write outlives a crash; a `durable` one a power cut too."""
        with self._lock, self._reporting():
            self._writer.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._writer.execute(sql, values)

    def _sessions(self, where: str, values: Sequence[Any]) -> list[SessionInfo]:
        found = self.read(f"SELECT {_SESSION} FROM sessions WHERE {where}", values)
        return [
            SessionInfo(**dict(zip(SessionInfo.model_fields, row, strict=True))) for row in found
        ]

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, 30, isolation_level=None, check_same_thread=False)
        connection.create_function("person_key", 1, person_key, deterministic=True)
        return connection

    def _migrate(self) -> None:
        ((version,),) = self._writer.execute("PRAGMA user_version")
        if version > len(MIGRATIONS):
            raise StorageError(f"A later physiotrust wrote {self.path}. Upgrade to open it.")
        self._writer.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;"
        )
        for number, name in enumerate(MIGRATIONS[version:], version + 1):
            script = (files("physiotrust.service.storage") / name).read_text("utf-8")
            self._writer.executescript(
                f"BEGIN IMMEDIATE; {script} PRAGMA user_version = {number}; COMMIT;"
            )

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise StorageError(
                f"The session database failed: {error}. Check that its disk has room."
            ) from error


def _json(value: object) -> str:
    return to_json(value, inf_nan_mode="null").decode()


def _pack(calibrations: dict[str, Calibration]) -> bytes | None:
    arrays: dict[str, Any] = {
        f"{sensor}/{name}": array
        for sensor, calibration in calibrations.items()
        for name, array in calibration.items()
    }
    if not arrays:
        return None
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def _unpack(packed: bytes | None) -> dict[str, Calibration]:
    calibrations: dict[str, Calibration] = {}
    for key, array in np.load(io.BytesIO(packed)).items() if packed else ():
        sensor, _, name = key.partition("/")
        calibrations.setdefault(sensor, {})[name] = array
    return calibrations
