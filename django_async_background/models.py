"""Stand-ins that give the dashboard its permissions, its lines in the admin's index and its place in the admin's log.

They have no tables and no migrations: jobs live in the queue.
"""

from typing import Any

from django.db import models
from django.utils.translation import gettext_lazy as _


class NoRows(models.Manager[Any]):
    """Keeps `dumpdata`, and anything else that walks every model, from asking for a table."""

    def get_queryset(self) -> models.QuerySet[Any]:
        return super().get_queryset().none()


class StandIn(models.Model):
    id = models.CharField(primary_key=True, max_length=200)

    objects = NoRows()

    class Meta:
        abstract = True
        managed = False
        default_permissions = ()
        base_manager_name = "objects"

    def __str__(self) -> str:
        return str(self.pk)


class Dashboard(StandIn):
    class Meta(StandIn.Meta):
        verbose_name = verbose_name_plural = _("dashboard")


class Job(StandIn):
    class Meta(StandIn.Meta):
        verbose_name = _("job")
        verbose_name_plural = _("jobs")
        permissions = [
            ("view_job", "Can view jobs, schedules and workers"),
            ("manage_job", "Can manage jobs, queues and schedules"),
        ]


class Schedule(StandIn):
    class Meta(StandIn.Meta):
        verbose_name = _("schedule")
        verbose_name_plural = _("schedules")


class Worker(StandIn):
    class Meta(StandIn.Meta):
        verbose_name = _("worker")
        verbose_name_plural = _("workers")
