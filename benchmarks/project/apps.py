from django.apps import AppConfig

from .. import adapters


class ProjectConfig(AppConfig):
    name = "benchmarks.project"

    def ready(self) -> None:
        # Most workers know only the tasks that have been imported.
        adapters.current()
