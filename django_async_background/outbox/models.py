from django.db import models


class SavedJob(models.Model):
    """A job between its transaction and the queue."""

    id: "models.CharField[str, str]" = models.CharField(primary_key=True, max_length=32)
    saved: "models.FloatField[float, float]" = models.FloatField()  # epoch seconds
    position: "models.IntegerField[int, int]" = models.IntegerField()  # within one enqueue_many
    job: "models.TextField[str, str]" = models.TextField()  # a NewJob, as JSON
    # JSON: every database that has a copy. The job is real only if they all committed.
    aliases: "models.TextField[str, str]" = models.TextField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.id
