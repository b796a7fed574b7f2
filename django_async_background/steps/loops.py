"""Steps that go through many items, and resume at the item that was in hand."""

from collections import deque
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from ..client.progress import progress
from ..core.current_job import current_job
from ..core.payload import decode_value, encode_value, plain_json
from ..exceptions import Fail
from ..store.queries import steps
from .async_bridge import on_sync_thread
from .journal import Journal, current_journal
from .scopes import Scope, check_name, current_scope, innermost
from .sources import Position, Source, source_of

T = TypeVar("T")

_END = object()


def each(name: str, items: Iterable[T], *, order_by: str | Sequence[str] = (), batch_size: int = 200) -> Iterator[T]:
    """Go through a queryset or a sequence. A later attempt skips the items that are done.

    A queryset is read by primary key, or first by the columns in `order_by`, which must never
    change. An item is done when the loop asks for the next one. Outside a job, this only iterates.
    """
    check_name(name)
    return _Loop(name, source_of(items, order_by, batch_size))


def aeach(
    name: str, items: Iterable[T], *, order_by: str | Sequence[str] = (), batch_size: int = 200
) -> AsyncIterator[T]:
    """Like `each`, for `async for`."""
    check_name(name)
    return _Loop(name, source_of(items, order_by, batch_size))


class _Loop:
    """This is not a generator, because Python closes an async generator only some time after a `break`."""

    def __init__(self, name: str, source: Source) -> None:
        self._name, self._source = name, source
        self._position: Position | None = None  # of the latest item
        self._batch: deque[tuple[Position, Any]] = deque()
        self._record: _Record | None = None
        self._has_begun = self._has_ended = False

    def __iter__(self) -> "_Loop":
        return self

    def __aiter__(self) -> "_Loop":
        return self

    def __next__(self) -> Any:
        if (item := self._advance()) is _END:
            raise StopIteration
        return item

    async def __anext__(self) -> Any:
        if (item := await on_sync_thread(self._advance)) is _END:
            raise StopAsyncIteration
        return item

    def __length_hint__(self) -> int:
        """`list` and `sorted` call this before they read. They would ignore a TypeError."""
        if current_job():
            raise RuntimeError(
                f"Collecting the items of step {self._name!r} would mark them all done before any work, and a resumed "
                "job would skip them. Loop over steps.each(...) itself, and do the work in the loop's body."
            )
        return NotImplemented  # type: ignore[no-any-return]

    def __del__(self) -> None:
        if self._record:
            self._record.close_item()

    def _advance(self) -> object:
        if self._has_ended:
            return _END
        if not self._has_begun:
            self._has_begun = True
            if journal := current_journal():
                self._has_ended = True  # A loop that fails to resume must not go on from its first item.
                self._record = _Record(journal, self._name)
                if self._record.is_finished:
                    return _END
                self._position, self._has_ended = self._record.resume(self._source), False
        elif self._record:
            self._record.finish_item(self._position)

        if not self._batch:
            self._batch.extend(self._source.read(self._position))
        if not self._batch:
            self._has_ended = True
            if self._record:
                self._record.finish(self._position)
            return _END
        self._position, item = self._batch.popleft()
        if self._record:
            self._record.begin_item(self._position, item)
        return item


class _Record:
    """A loop's step. Its value is `[items done, total, ordering, position of the last item done]`.

    Each item is saved, so a kill loses none. A sync for each would cost more than most items do.
    """

    def __init__(self, journal: Journal, name: str) -> None:
        self._journal, self._name = journal, name
        self._outer = innermost(journal.root)
        self._key = self._outer.next_key(name)
        self.is_finished = f"each{self._key}" in journal.finished
        self._item_scope = Scope()
        self._item: object = None
        self._started, self._done, self._total = journal.now(), 0, 0
        self._ordering: list[str] = []

    def resume(self, source: Source) -> Position | None:
        """Returns the position after which to read."""
        position, self._ordering = None, source.ordering
        self._journal.begin(self._name)
        if begun := self._journal.query(steps.unfinished, "each", self._key):
            self._done, _, ordering, position = decode_value(begun.value or "")
            if position is not None and ordering != source.ordering:
                advice = "Give the loop a new name, or start the job over."
                raise Fail(f"Step {self._name!r} was begun in another order, so it cannot resume. {advice}")
            if position is not None and not source.can_resume(position):
                advice = "Make the list in a step, so that each attempt gets the same list, and start the job over."
                raise Fail(f"Step {self._name!r} cannot resume, because its finished items have changed. {advice}")
        self._total = self._done + source.count(position)
        if not begun:
            self._save(position)
        self._report()
        return position

    def begin_item(self, position: Position, item: object) -> None:
        self._journal.exit.stop_if_asked(self._name, (item,))
        plain_position = plain_json(encode_value(position, f"The position of step {self._name!r}"))
        self._item, self._item_scope = item, Scope(f"{self._key}\t{plain_position}\t", self._outer)
        self._item_scope.is_in_loop = True
        current_scope.set(self._item_scope)

    def finish_item(self, position: Position | None) -> None:
        self._journal.exit.check_done(self._name, self._item_scope, (self._item,))
        self.close_item()
        self._done += 1
        self._total = max(self._total, self._done)
        self._save(position, forget_inner=bool(self._item_scope.counts))
        self._report()

    def close_item(self) -> None:
        self._item_scope.is_open = False

    def finish(self, position: Position | None) -> None:
        self._total = self._done
        # An item that was in hand when its row was deleted may have left steps behind.
        self._save(position, finished=self._journal.now(), forget_inner=True)
        self._report()

    def _save(self, position: Position | None, finished: float | None = None, *, forget_inner: bool = False) -> None:
        value = encode_value([self._done, self._total, self._ordering, position])
        step = steps.Step(self._key, "each", self._started, finished, None, value)
        durable = finished is not None and not self._outer.is_in_loop
        self._journal.save(step, durable=durable, forget_inner=forget_inner)

    def _report(self) -> None:
        if not self._outer.is_in_loop:  # Only the outermost loop reports.
            progress(self._done, self._total, self._name)
