"""Following a dotted path through modules and classes, without ever running a program."""

import inspect
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

_STANDARD_LIBRARY = Path(inspect.__file__).parent


def path_of(func: Callable[..., Any]) -> str:
    """The path that a function or a class claims. Something else may be found there."""
    return f"{func.__module__}.{func.__qualname__}"


def may_import(path: str) -> bool:
    """Whether the path is safe to follow.

    Importing a package's `__main__`, or some modules of the standard library, runs a program.
    """
    parts = path.split(".")
    return len(parts) > 1 and all(parts) and "__main__" not in parts[1:] and not _is_standard(parts[0])


def import_path(path: str) -> Any:
    """The member of a module, or of a class in a module. This raises whatever the import raises."""
    holder, _, name = path.rpartition(".")
    try:
        return getattr(_import_holder(holder), name)
    except AttributeError as error:
        if error.name != name:
            raise
        raise ImportError(f'Module "{holder}" does not define a "{name}" attribute/class', name=path) from error


def is_missing(path: str, error: BaseException) -> bool:
    """Whether this error of `import_path` means that the path leads nowhere, and not that its module is broken."""
    if isinstance(error, ModuleNotFoundError):
        return f"{path}.".startswith(f"{error.name}.")
    return isinstance(error, ImportError) and error.name == path


def loaded_holder(path: str) -> object | None:
    """The module or class that holds the path's last name, or None if that needs an import."""
    module, classes = path.rpartition(".")[0], list[str]()
    while module and module not in sys.modules:
        module, _, name = module.rpartition(".")
        classes.append(name)
    holder: object = sys.modules.get(module)
    for name in reversed(classes):
        holder = getattr(holder, "__dict__", {}).get(name)
        if not isinstance(holder, type):
            return None
    return holder


def _import_holder(path: str) -> object:
    try:
        return import_module(path)
    except ModuleNotFoundError as error:
        outer, _, name = path.rpartition(".")
        if outer and is_missing(path, error) and isinstance(found := getattr(_import_holder(outer), name, None), type):
            return found
        raise


def _is_standard(package: str) -> bool:
    """Judge by the location, since an app may have a standard module's name, such as `profile`."""
    spec = getattr(sys.modules[package], "__spec__", None) if package in sys.modules else find_spec(package)
    if spec is None or spec.origin is None:
        return False
    if not spec.has_location:
        return spec.origin in ("built-in", "frozen")
    file = Path(spec.origin)
    folder = file.parent if spec.submodule_search_locations is None else file.parent.parent
    return folder == _STANDARD_LIBRARY or folder.name == "lib-dynload"
