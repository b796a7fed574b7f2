"""Looking at and managing the queue: one API for the admin, the commands and your own code."""

from ..jobs import Attempt, Ending, Job, Progress, State
from ..store.browse import Page
from .job_actions import cancel, delete, pause, prune, resume, retry, run_now
from .job_details import counts, job, jobs

__all__ = [
    "Attempt",
    "Ending",
    "Job",
    "Page",
    "Progress",
    "State",
    "cancel",
    "counts",
    "delete",
    "job",
    "jobs",
    "pause",
    "prune",
    "resume",
    "retry",
    "run_now",
]
