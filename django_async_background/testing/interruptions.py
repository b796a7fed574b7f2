"""Stopping a job at a chosen step, in a test."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from ..core.jobs import Ending
from ..steps.exits import interruptions
from ..steps.scopes import check_name

_ANY_ITEM = object()


@contextmanager
def interrupt(step: str, *, item: object = _ANY_ITEM, kill: bool = False) -> Iterator[None]:
    """Stop the first job that comes to this step, as a deploy would. The job then resumes as usual.

    `item` is an item of `steps.each`, or its primary key. With `kill`, the job's process seems to
    die after the work of the step or the item, just before that is saved. Raises AssertionError if
    no job has come there by the end of the block.
    """
    check_name(step)
    has_happened = False
    reached: set[str] = set()

    def decide(name: str, in_hand: tuple[object, ...], is_done: bool) -> Ending | None:
        nonlocal has_happened
        reached.add(name)
        is_there = name == step and (item is _ANY_ITEM or any(_is_item(each, item) for each in in_hand))
        if has_happened or is_done != kill or not is_there:
            return None
        has_happened = True
        return Ending.LOST if kill else Ending.INTERRUPTED

    interruptions.append(decide)
    try:
        yield
    finally:
        interruptions.remove(decide)
    if not has_happened:
        place = f"step {step!r}" if item is _ANY_ITEM else f"item {item!r:.80} of step {step!r}"
        if kill and step in reached and item is _ANY_ITEM:
            raise AssertionError(f"No job was killed in {place}. With kill=True, a `run` or an item must end there.")
        advice = f"Jobs came to these steps: {sorted(reached)}." if reached else "Call drain() inside the block."
        raise AssertionError(f"No job came to {place}, so none was interrupted. {advice}")


def _is_item(found: object, wanted: object) -> bool:
    key = found.get("pk", found.get("id", found)) if isinstance(found, Mapping) else getattr(found, "pk", found)
    return wanted in (found, key)
