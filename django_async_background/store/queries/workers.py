"""The queue's record of each worker."""

import json
import os
import socket
import time
from dataclasses import asdict, replace
from typing import Any

from .. import versions
from ..base import Store, WorkerInfo


def require_known_format(store: Store) -> None:
    """Raises if a newer release has upgraded the queue, which this release may then only enqueue to."""
    versions.require_known(store.read("SELECT format FROM versions")[0][0], store.location)


def record(store: Store, worker: WorkerInfo) -> None:
    """Raises as `require_known_format` does."""
    require_known_format(store)
    store.write(
        "INSERT INTO workers VALUES (:number, :info) ON CONFLICT (number) DO UPDATE SET info = excluded.info",
        {"number": worker.number, "info": encode(worker)},
    )


def update(store: Store, number: int, **changes: Any) -> None:
    """Change the record of worker `number`, unless it now describes another process."""
    while rows := store.read("SELECT info FROM workers WHERE number = :number", {"number": number}):
        [(old,)] = rows
        worker = decode(old)
        if (worker.host, worker.pid) != (socket.gethostname(), os.getpid()) or store.write(
            "UPDATE workers SET info = :new WHERE number = :number AND info = :old",
            {"number": number, "old": old, "new": encode(replace(worker, **changes))},
        ):
            return


def forget(store: Store, number: int) -> None:
    """Delete the record of worker `number`. The caller must still hold that number."""
    store.write("DELETE FROM workers WHERE number = :number", {"number": number})


def record_finishing(store: Store, worker: WorkerInfo) -> WorkerInfo:
    """Record that the worker gives up its number, and return its new description."""
    worker = replace(worker, finishing_since=time.time())
    store.write(
        "INSERT INTO finishing_workers VALUES (:session, :info) ON CONFLICT DO NOTHING",
        {"session": worker.session, "info": encode(worker)},
    )
    return worker


def finishing(store: Store) -> list[WorkerInfo]:
    """The live workers that have given up their numbers, oldest first."""
    live = [each for each in _recorded_finishing(store) if store.is_session_alive(each.number, each.session)]
    return sorted(live, key=lambda each: each.started)


def forget_finished(store: Store) -> None:
    """Delete the records of the finishing workers that have ended."""
    for each in _recorded_finishing(store):
        if not store.is_session_alive(each.number, each.session):
            store.write("DELETE FROM finishing_workers WHERE session = :session", {"session": each.session})


def _recorded_finishing(store: Store) -> list[WorkerInfo]:
    return [decode(info) for (info,) in store.read("SELECT info FROM finishing_workers ORDER BY session")]


def has_number(store: Store, number: int, session: int) -> bool:
    """Whether this session is alive and has not given up its number."""
    return store.is_alive(number) and any(each.session == session for each in recorded(store))


def recorded(store: Store) -> list[WorkerInfo]:
    """The latest worker to have had each number, alive or not."""
    return [decode(info) for (info,) in store.read("SELECT info FROM workers ORDER BY number")]


def encode(worker: WorkerInfo) -> str:
    return json.dumps(asdict(worker))


def decode(text: str) -> WorkerInfo:
    """In a rolling upgrade the worker may be of a newer release, with fields that this one does not have."""
    known = {name: value for name, value in json.loads(text).items() if name in WorkerInfo.__dataclass_fields__}
    known.update({name: tuple(value) for name, value in known.items() if isinstance(value, list)})
    known.setdefault("session", known["number"])
    return WorkerInfo(**known)
