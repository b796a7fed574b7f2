"""The template filters and tags that format times, numbers, states, errors and URLs."""

import json
import time
from collections.abc import Container
from datetime import datetime
from typing import Any

from django import template
from django.utils import timezone
from django.utils.formats import date_format, number_format
from django.utils.html import format_html
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ..core.jobs import WAITING, Attempt, Job, State
from ..core.text import storable
from ..core.timestamps import to_datetime
from ..durations import format_duration
from ..masking import masked_error
from . import pages

CHARACTERS_SHOWN = 20_000

register = template.Library()
_encoder = json.JSONEncoder(indent=2, ensure_ascii=False)

_LABELS = {
    "pending": _("Awaits commit"),
    "scheduled": _("Scheduled"),
    "blocked": _("Awaits parents"),
    "held": _("At its limit"),
    "ready": _("Queued"),
    "running": _("Running"),
    "cancelling": _("Cancelling"),
    "abandoned": _("Abandoned"),
    "expired": _("Expired"),
    "sleep": _("Sleeping"),
    "wait": _("Awaits jobs"),
    "receive": _("Awaits a message"),
    "failing": _("Failing"),
    "succeeded": _("Finished"),
    "failed": _("Failed"),
    "cancelled": _("Cancelled"),
    "timed_out": _("Timed out"),
    "postponed": _("Postponed"),
    "interrupted": _("Interrupted"),
    "lost": _("Lost"),
    "paused": _("Paused"),
    "off": _("Off"),
    "live": _("Live"),
    "finishing": _("Finishing"),
    "stopping": _("Stopping"),
    "silent": _("No answer"),
    "wedged": _("Wedged"),
    "outdated": _("Outdated"),
    "dead": _("Dead"),
    "stopped": _("Stopped"),
    "unstarted": _("Never started"),
}


@register.simple_tag(takes_context=True)
def link(context: template.RequestContext, page: str, /, *args: str, **query: object) -> str:
    return pages.link(context.request, page, *args, **query)


@register.filter
def badge(state: str) -> str:
    return format_html('<span class="dab-badge dab-{}">{}</span>', state, _LABELS[state])


@register.filter
def job_badge(job: Job, abandoned: Container[str] = ()) -> str:
    """`abandoned` has the ids of the jobs whose worker has ended."""
    if job.state is State.RUNNING and job.id in abandoned:
        return badge("abandoned")
    if job.state in WAITING and job.expires and job.expires <= time.time():
        return badge("expired")
    if job.waits_for and (job.state is State.BLOCKED or job.due > time.time()):
        return badge(job.waits_for.kind)
    return badge("cancelling" if job.cancelling else job.state)


@register.filter
def number(value: float) -> str:
    return number_format(round(value), use_l10n=True, force_grouping=True)


@register.filter
def capped(value: int, cap: int = pages.COUNT_CAP) -> str:
    return f"{number(cap)}+" if value >= cap else number(value)


@register.filter
def percent(share: float) -> str:
    """Only none of something shows as 0%, and only all of it as 100%."""
    if 0 < share < 0.001:
        return f"< {number_format(0.1, 1)}%"
    if 0.999 < share < 1:
        return f"> {number_format(99.9, 1)}%"
    decimals = 1 if 0 < share < 0.1 or 0.99 < share < 1 else 0
    return f"{number_format(round(share * 100, decimals), decimals)}%"


@register.filter
def duration(seconds: float | None) -> str:
    return "" if seconds is None else format_duration(max(0, seconds))


@register.filter
def took(run: Job | Attempt) -> str:
    return "" if run.started is None else duration((run.finished or time.time()) - run.started)


@register.filter
def last_part(path: str | None) -> str:
    return (path or "").rpartition(".")[2]


register.filter(masked_error)
register.filter(storable)


@register.filter
def as_json(value: object) -> str:
    """Indented JSON. Encoding stops at CHARACTERS_SHOWN, so a huge value does not slow the page."""
    text = ""
    for piece in _encoder.iterencode(value):
        text += piece
        if len(text) > CHARACTERS_SHOWN:
            text = f"{text[:CHARACTERS_SHOWN]}\n… {gettext('The rest is not shown.')}"
            break
    return storable(text)


@register.filter
def clock(moment: float | datetime) -> str:
    local = _local(moment)
    return format_html('<time datetime="{}">{}</time>', local.isoformat(), _in_full(local))


@register.filter
def in_own_zone(moment: datetime) -> str:
    weekday = date_format(moment, "D")
    return format_html('<time datetime="{}">{} {}</time>', moment.isoformat(), weekday, _in_full(moment))


@register.filter
def relative(moment: float | datetime) -> str:
    local = _local(moment)
    ahead = local.timestamp() - time.time()
    if abs(ahead) < 1:
        words = gettext("now")
    else:
        pattern = gettext("in %(time)s") if ahead > 0 else gettext("%(time)s ago")
        words = pattern % {"time": format_duration(round(abs(ahead)))}
    return format_html('<time datetime="{}" title="{}">{}</time>', local.isoformat(), _in_full(local), words)


def _local(moment: Any) -> datetime:
    seconds = moment.timestamp() if isinstance(moment, datetime) else moment
    return to_datetime(max(seconds, 0), timezone.get_current_timezone())


def _in_full(local: datetime) -> str:
    return f"{local:%Y-%m-%d %H:%M:%S %Z}"
