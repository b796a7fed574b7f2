"""Whether the background work is being done, and if not, why."""

import socket
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from django.core.exceptions import ImproperlyConfigured
from django.utils.translation import gettext as _

from ..exceptions import QueueError
from .findings import Finding, FindingKind, Severity
from .probes import ANSWER_TIMEOUT
from .rules import RULES
from .rules.snapshot import Snapshot
from .rules.workers import describe_outdated, describe_wedged


@dataclass(frozen=True, slots=True)
class Health:
    """The result of a health check. It is true when `ok`; otherwise see `reasons`."""

    reasons: tuple[str, ...]

    @classmethod
    def from_findings(cls, findings: Iterable[Finding]) -> "Health":
        """Make each error a reason. Warnings are ignored."""
        return cls(tuple(str(finding) for finding in findings if finding.severity is Severity.ERROR))

    @property
    def ok(self) -> bool:
        """Whether nothing is wrong."""
        return not self.reasons

    def __bool__(self) -> bool:
        return self.ok


def diagnose(
    severity: Severity | None = None, *, timeout: float = ANSWER_TIMEOUT, patient: bool = False
) -> list[Finding]:
    """Return every problem, errors first, or only the problems of one `severity`.

    An unusable queue is an error in the list, not an exception. `timeout` and `patient` are as for
    `health`. Unless it is `patient`, looking only for warnings does not wait for the workers.
    """
    severities = list(Severity) if severity is None else [Severity(severity)]
    try:
        return _apply_rules(Snapshot(timeout, patient), severities)
    except (QueueError, ImproperlyConfigured) as error:
        return [_unusable(error)]


def health(
    worker: int | Literal["auto"] | None = None, *, timeout: float = ANSWER_TIMEOUT, patient: bool = False
) -> Health:
    """Check the whole queue, or only that one `worker` is running and responds.

    "auto" means the workers on this host. A worker that does not answer within `timeout` seconds
    counts as wedged. With `patient`, which is for short timeouts, the worker is asked again in the
    background, and later calls count it as wedged if it does not answer then either.
    """
    if worker is None:
        return Health.from_findings(diagnose(Severity.ERROR, timeout=timeout, patient=patient))
    try:
        return Health.from_findings(_probe(worker, Snapshot(timeout, patient)))
    except (QueueError, ImproperlyConfigured) as error:
        return Health.from_findings([_unusable(error)])


def warnings() -> list[str]:
    """Sentences about work that fails or cannot run. Each says what to do."""
    return [str(finding) for finding in _apply_rules(Snapshot(), [Severity.WARNING])]


def _apply_rules(snapshot: Snapshot, severities: Iterable[Severity]) -> list[Finding]:
    findings = [
        Finding(kind, severity, *message)
        for severity in severities
        for kind, rule in RULES[severity].items()
        for message in rule(snapshot)
    ]
    return list(dict.fromkeys(findings))  # Several workers can report the same problem.


def _probe(worker: int | Literal["auto"], snapshot: Snapshot) -> list[Finding]:
    """Find only the problems that a restart of this worker would fix."""
    # A successor may be waiting for the finishing workers, and a restart would interrupt their jobs.
    alive = [each for latest in snapshot.workers for each in ([latest] if latest.alive else latest.finishing)]
    if worker == "auto":
        host = socket.gethostname()
        probed = [each for each in alive if each.host == host]
        not_running = _("No worker is running on %s.") % host
    else:
        probed = [each for each in alive if each.number == worker]
        not_running = _("Worker %s is not running.") % worker
    if not probed:
        return [Finding(FindingKind.WORKER_DOWN, Severity.ERROR, not_running)]
    problems = {
        FindingKind.WORKER_WEDGED: describe_wedged(probed, snapshot),
        FindingKind.WORKER_OUTDATED: describe_outdated(probed),
    }
    return [Finding(kind, Severity.ERROR, each.text) for kind, messages in problems.items() for each in messages]


def _unusable(error: Exception) -> Finding:
    return Finding(FindingKind.QUEUE_UNUSABLE, Severity.ERROR, str(error))
