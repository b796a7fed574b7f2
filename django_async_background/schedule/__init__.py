"""When a schedule is next due, and whose it is. Pure decisions on epoch seconds."""

from .agenda import Agenda
from .cron import Cron
from .homes import home
from .interval import Interval
from .ticks import Timing, first_owed, head_start, is_worth_running, start_delay, upcoming

__all__ = [
    "Agenda",
    "Cron",
    "Interval",
    "Timing",
    "first_owed",
    "head_start",
    "home",
    "is_worth_running",
    "start_delay",
    "upcoming",
]
