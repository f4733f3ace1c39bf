"""What a person's earlier sessions say, without going through all of them each time.

A checkpoint is only a shortcut. It is used while the release, the model, the scales and the logs
are those that it was made from, so a late rating or a new model has the sessions gone through anew.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from physiotrust import __version__
from physiotrust.analysis.person.operator import Operator
from physiotrust.errors import StorageError
from physiotrust.service.live.background import BACKGROUND
from physiotrust.service.schemas.sessions import SessionInfo
from physiotrust.service.storage.logs import stored_items
from physiotrust.service.storage.store import Store
from physiotrust.study import Study

if TYPE_CHECKING:
    from physiotrust.models.model import Model


def earlier_sessions(store: Store, info: SessionInfo) -> list[SessionInfo]:
    sessions = store.sessions(info.participant)
    return sessions[: [each.id for each in sessions].index(info.id)]


def recall(store: Store, info: SessionInfo, model: Model | None) -> Operator:
    """The person as they were when this session opened."""
    operator = _after(store, earlier_sessions(store, info), store.study(info.id), model)
    operator.start_session(info.number)
    return operator


def prepare_next(store: Store, ended: SessionInfo, model: Model | None) -> None:
    """Leave a checkpoint for the person's next session."""
    _after(store, [*earlier_sessions(store, ended), ended], store.study(ended.id), model)


def _after(
    store: Store, sessions: Sequence[SessionInfo], study: Study, model: Model | None
) -> Operator:
    operator = Operator(study, model, BACKGROUND, day_one=True)
    # Before the logs are read, so that a rating which comes meanwhile is never taken as counted.
    digests = _digests(store, sessions, study, model)
    done = 0
    if found := store.checkpoint(digests):
        done = list(digests).index(found[0]) + 1
        operator.restore(found[1])
    for position, session in enumerate(sessions[done:], done + 1):
        operator.start_session(session.number)
        operator.recall(stored_items(store, session))
        # The last but one is kept too, as a late rating is mostly of the last session.
        if position >= len(sessions) - 1 and all(each.ended_at for each in sessions[:position]):
            outdated = [each.id for each in sessions[: max(position - 2, 0)]]
            with suppress(StorageError):
                store.add_checkpoint(session.id, digests[session.id], operator.saved(), outdated)
    return operator


def _digests(
    store: Store, sessions: Sequence[SessionInfo], study: Study, model: Model | None
) -> dict[str, str]:
    """By session, for everything up to its end. A log only grows, so its length stands for it."""
    scales = {name: target.bounds for name, target in study.targets.items()}
    digest = hashlib.sha256(repr((__version__, model and model.version, scales)).encode())
    lengths, digests = store.log_lengths([each.id for each in sessions]), {}
    for session in sessions:
        digest.update(f"{session.id} {lengths.get(session.id)},".encode())
        digests[session.id] = digest.hexdigest()
    return digests
