"""Finding a task by its name. A stored name can lead only to a Task or a registry entry."""

from functools import lru_cache
from typing import Any

from ..compat.tasks import backend_aliases, is_task
from ..core.dotted_paths import import_path, is_missing, loaded_holder, may_import
from ..core.errors import message_of
from ..exceptions import UnknownTask, suggestion
from ..registry.registry import Registry, complete_registry, get_registry
from .backend_lookup import get_backend
from .naming import MOVE_IT, SCRIPTS
from .task import BackgroundTask, adopt

_DECLARED_ELSEWHERE = " If a task has this `name`, an installed app's tasks module must import it."


@lru_cache(maxsize=16384)
def find_task(name: str) -> BackgroundTask[..., Any]:
    """Return the registry entry or the task with this name. Raises UnknownTask."""
    if found := _find_entry(get_registry(), name):
        return found
    try:
        imported = _import_task(name)
    except UnknownTask:
        # Only the apps' own `tasks` modules are imported for this, whatever the name is.
        if found := _find_entry(complete_registry(), name):
            return found
        raise
    return _find_entry(get_registry(), name) or imported  # The import may have declared the entry.


def _find_entry(registry: Registry, name: str) -> BackgroundTask[..., Any] | None:
    if problems := registry.disabled.get(name):
        raise UnknownTask(f"The entry {name!r} is disabled. {' '.join(map(str, problems))}")
    return adopt(entry.target, entry=name) if (entry := registry.entries.get(name)) else None


def _import_task(name: str) -> BackgroundTask[..., Any]:
    if not may_import(name):
        advice = suggestion(name, complete_registry().entries) or _DECLARED_ELSEWHERE
        raise UnknownTask(f"There is no task or entry {name!r}.{advice}")
    try:
        found = import_path(name)
    except (Exception, SystemExit) as error:
        if not is_missing(name, error):
            cause = f"{type(error).__name__}: {message_of(error)}"
            raise UnknownTask(f"The module of {name} does not import ({cause}).") from error
        module = name.rpartition(".")[0]
        known = [*complete_registry().entries, *_task_names_beside(name)]
        advice = f" {MOVE_IT}" if module in SCRIPTS else suggestion(name, known) or _DECLARED_ELSEWHERE
        raise UnknownTask(f"There is no task or entry {name!r} ({message_of(error)}).{advice}") from error
    if not is_task(found):
        raise UnknownTask(f"{name} is not a task. Decorate it with @task, or name it in BACKGROUND['JOBS'].")
    return adopt(found)


@lru_cache(maxsize=16384)
def find_queued_task(name: str) -> BackgroundTask[..., Any]:
    """Return the task of a stored job, bound to our backend even if the task names another."""
    found = find_task(name)
    aliases = (found.backend, *backend_aliases())
    ours = next((alias for alias in aliases if get_backend(alias).task_class is BackgroundTask), found.backend)
    return found if ours == found.backend else adopt(found, backend=ours)


def command_of(task: BackgroundTask[..., Any]) -> str | None:
    """Return the management command that the task runs, if it is a command's registry entry."""
    entry = get_registry().entries.get(task.entry or "")
    return entry.command if entry else None


def _task_names_beside(path: str) -> list[str]:
    members = getattr(loaded_holder(path), "__dict__", {})
    return [f"{path.rpartition('.')[0]}.{name}" for name, value in list(members.items()) if is_task(value)]
