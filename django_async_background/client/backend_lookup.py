"""Finding a backend by its alias."""

import pkgutil
from functools import cache

from ..compat.settings import is_set
from ..compat.tasks import BaseTaskBackend, task_backends


def get_backend(alias: str) -> BaseTaskBackend:
    """Return the backend with this alias. If TASKS is not set, the default backend is ours."""
    return _own_backend(alias) or task_backends[alias]


@cache
def _own_backend(alias: str) -> BaseTaskBackend | None:
    """Share one instance of our stateless backend. Django would make one for each asyncio task."""
    # An import statement would be circular: `backend` imports `task`, which imports this module.
    backend_class: type[BaseTaskBackend] = pkgutil.resolve_name(f"{__package__}.backend.BackgroundBackend")
    if alias == "default" and not is_set("TASKS"):
        return backend_class(alias, {})
    backend: BaseTaskBackend = task_backends[alias]
    return backend if backend.task_class is backend_class.task_class else None


def forget_backends() -> None:
    """Read TASKS again at the next use."""
    _own_backend.cache_clear()
