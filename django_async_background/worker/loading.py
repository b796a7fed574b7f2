"""Importing the project's tasks, without the modules that would kill or hang this process."""

import logging
import sys
import threading
import traceback
from collections.abc import Callable, Mapping
from importlib import import_module, invalidate_caches
from typing import NamedTuple

from django.apps import apps

from ..client.lookup import command_of, find_queued_task
from ..client.plans import get_plan
from ..client.results import AnyTask
from ..compat.commands import load_command
from ..compat.exit_handlers import noting_exit_handlers
from ..compat.modules import is_library_path
from ..config.settings import get_settings
from ..core.dotted_paths import loaded_holder
from ..core.errors import last_line_of
from ..exceptions import UnknownTask
from ..registry import in_place
from ..registry.registry import get_registry, registry_is_loaded, repair_registry, update_registry
from . import console
from .import_guard import FatalImport, guarding_imports

logger = logging.getLogger(__name__)

# The modules that a child process did not survive, each with a sentence that says what happened.
fatal_imports: dict[str, str] = {}
_has_loaded_project = False


class Loaded(NamedTuple):
    """What came of importing the project's tasks."""

    errors: dict[str, str]  # the cause, for each app's `tasks` module that does not import
    # False if an import started a thread or registered an exit handler. A fork would have neither.
    can_be_shared: bool


def has_loaded_project() -> bool:
    """Whether `load_project` has been called in this process."""
    return _has_loaded_project


def has_unloaded_code() -> bool:
    """Whether `load_project` would import anything."""
    settings = get_settings()
    has_entries = bool(settings.jobs or settings.jobs_file) and not registry_is_loaded()
    return has_entries or bool(in_place.unloaded_task_modules())


def load_project(fatal: Mapping[str, str], on_import: Callable[[str], object] | None = None) -> Loaded:
    """Import the registry's tasks and each app's `tasks` module, which may connect receivers.

    A child gives `on_import`, to tell its parent which module is next. The parent logs the errors.
    """
    global _has_loaded_project
    _has_loaded_project = True
    threads_before = threading.active_count()
    with noting_exit_handlers() as registering:
        errors = load_task_modules(fatal, on_import)
        load_registry(fatal, on_import)
    console.update_levels()
    has_new_threads = threading.active_count() > threads_before
    return Loaded(errors, not (has_new_threads or any(map(_is_project_module, registering))))


def load_task_modules(fatal: Mapping[str, str], on_import: Callable[[str], object] | None) -> dict[str, str]:
    """Import each app's `tasks` module. Returns the cause for each module that does not import."""
    errors = {}
    for name in in_place.unloaded_task_modules():
        try:
            with guarding_imports(fatal, on_import):
                import_module(name)
        except (Exception, SystemExit) as error:
            errors[name] = _describe(error)
            if not on_import:
                logger.warning("%s does not import, so its jobs will wait.", name, exc_info=True)
    in_place.end_search()
    update_registry()
    return errors


def load_registry(fatal: Mapping[str, str], on_import: Callable[[str], object] | None = None) -> bool:
    """Read the registry, or try its disabled entries again. Returns whether any has come back."""
    with guarding_imports(fatal, on_import):
        if not registry_is_loaded():
            get_registry()
        elif get_registry().may_recover:
            invalidate_caches()
            if repair_registry():
                get_plan.cache_clear()
                return True
    return False


def is_loaded(name: str) -> bool:
    """Whether `load_task` can answer without importing a module."""
    registry = get_registry()
    if entry := registry.entries.get(name):
        return not entry.command
    return name in registry.disabled or loaded_holder(name) is not None


def load_task(name: str) -> AnyTask:
    """Import all that a job of this name needs. Raises UnknownTask, whatever goes wrong."""
    try:
        if not is_loaded(name):
            invalidate_caches()  # The module's file may be new.
        task = find_queued_task(name)
        if command := command_of(task):
            load_command(command)
    except UnknownTask:
        raise
    except BaseException as error:
        raise UnknownTask(f"{name} does not load ({last_line_of(error).strip()}).") from error
    return task


def _describe(error: BaseException) -> str:
    """The error's last line, and the place in the project's own code that it came from."""
    if isinstance(error, FatalImport):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    places = [(frame.filename, frame.lineno) for frame in frames if frame.filename != __file__]
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno))
    own = [f" ({path}:{line})" for path, line in places if not (path.startswith("<") or is_library_path(path))]
    return last_line_of(error).strip() + (own[-1] if own else "")


def _is_project_module(name: str) -> bool:
    """Many libraries register an exit handler at import, only to release what the import took."""
    path = getattr(sys.modules.get(name), "__file__", None)
    return bool(apps.get_containing_app_config(name) or (path and not is_library_path(path)))
