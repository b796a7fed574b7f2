"""Keeping a job's secrets, and its arguments unless Sentry may collect them, out of an event."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import sentry_sdk
from sentry_sdk.utils import current_stacktrace

from ...core.jobs import ClaimedJob, Job
from ...core.payload import decode
from ...core.spec import Spec
from ...masking import MASK, Masker, masker_for, named_arguments
from ..names import MAIL_CONTENT

FILTERED = "[Filtered]"

_TEXT_PARTS = ("message", "logentry", "extra", "breadcrumbs")
_DEEPEST = 10


def shown_arguments(job: Job | ClaimedJob) -> object:
    """The job's masked arguments by name, if Sentry may collect them."""
    if not _may_send_arguments():
        return FILTERED
    masker = masker_for(job)
    return {name: masker.value(value, name) for name, value in _arguments(job).items()}


def hide_secrets(event: dict[str, Any], job: Job | ClaimedJob) -> None:
    """Mask the event's messages, breadcrumbs and local variables."""
    mask = masker_for(job).text
    for part in event.keys() & _TEXT_PARTS:
        event[part] = _masked(event[part], mask)
    for exception in event.get("exception", {}).get("values", ()):
        exception["value"] = _masked(exception.get("value"), mask)
    _attach_stack(event)
    if not (frames := [frame for frame in _frames(event) if "vars" in frame]):
        return
    arguments = _arguments(job)
    if MAIL_CONTENT in arguments:  # A mail library holds the body in encodings that masking cannot recognise.
        drop_variables(event)
        return
    withheld = {} if _may_send_arguments() else {name.lstrip("*"): value for name, value in arguments.items()}
    masker = Masker([("secret", withheld)], also=masker_for(job))
    for frame in frames:
        variables = frame.pop("vars")
        # The package's own frames hold the whole stored job.
        if not (frame.get("module") or "").startswith("django_async_background."):
            frame["vars"] = {
                name: FILTERED if name in withheld else masker.value(value, name) for name, value in variables.items()
            }


def drop_variables(event: dict[str, Any]) -> None:
    """Remove the local variables of every frame."""
    _attach_stack(event)
    for frame in _frames(event):
        frame.pop("vars", None)


def _attach_stack(event: dict[str, Any]) -> None:
    """Add the current stack now, if the SDK would add it after its processors, where nothing could mask it."""
    options = sentry_sdk.get_client().options
    if not options["attach_stacktrace"] or event.keys() & {"exception", "stacktrace", "threads", "type"}:
        return
    stack = current_stacktrace(max_value_length=options["max_value_length"])
    stack["frames"] = [frame for frame in stack["frames"] if not (frame["module"] or "").startswith(__package__)]
    event["threads"] = {"values": [{"stacktrace": stack, "crashed": False, "current": True}]}
    if options.get("include_local_variables") is False:
        drop_variables(event)


def _may_send_arguments() -> bool:
    options = sentry_sdk.get_client().options
    # Newer versions have `data_collection`, and SDK 2 derives it from `send_default_pii`.
    collection = options.get("data_collection")
    return bool(collection["queues"] if collection else options.get("send_default_pii"))


def _arguments(job: Job | ClaimedJob) -> dict[str, Any]:
    with suppress(ValueError, TypeError, AttributeError):  # The row is damaged.
        return dict(named_arguments(Spec.decode(job.spec).params, *decode(job.payload or "")))
    return {}


def _frames(event: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for part in ("exception", "threads"):
        for each in event.get(part, {}).get("values", ()):
            yield from (each.get("stacktrace") or {}).get("frames", ())


def _masked(value: Any, mask: Callable[[str], str], depth: int = 0) -> Any:
    """A copy of any value, with its texts masked. The scope still holds the original."""
    if isinstance(value, str):
        return mask(value)
    if isinstance(value, dict | list | tuple) and depth > _DEEPEST:
        return MASK
    if isinstance(value, dict):
        return {key: _masked(each, mask, depth + 1) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_masked(each, mask, depth + 1) for each in value]
    if isinstance(value, BaseException | bytes):  # Sentry would send its repr, as of a log's parameter.
        return mask(repr(value))
    return value
