"""Pausing and resuming queues. A claim skips the lanes of a paused queue."""

from ..base import Store


def pause(store: Store, queue: str) -> None:
    store.write("INSERT INTO paused VALUES (:queue) ON CONFLICT DO NOTHING", {"queue": queue}, durable=True)


def resume(store: Store, queue: str) -> None:
    store.write("DELETE FROM paused WHERE queue = :queue", {"queue": queue}, durable=True)
    store.wake()


def paused_queues(store: Store) -> set[str]:
    return {queue for (queue,) in store.read("SELECT queue FROM paused")}
