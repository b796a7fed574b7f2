"""Refusing the imports that have killed or hung another process, and reporting the others."""

import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager


class FatalImport(Exception):
    """A module was not imported, because importing it has killed or hung another process."""


class _ImportGuard:
    """A finder for `sys.meta_path` that finds nothing. It refuses and reports imports."""

    def __init__(self, fatal: Mapping[str, str], on_import: Callable[[str], object] | None) -> None:
        self._fatal = fatal
        self._on_import = on_import
        self._thread = threading.current_thread()
        self._depth = _import_depth()

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if threading.current_thread() is not self._thread:
            return
        if cause := self._fatal.get(name):
            raise FatalImport(cause)
        # Report only the outermost module. The modules that it imports may be harmless by themselves.
        if self._on_import and _import_depth() == self._depth:
            self._on_import(name)


@contextmanager
def guarding_imports(fatal: Mapping[str, str], on_import: Callable[[str], object] | None = None) -> Iterator[None]:
    """Inside the block, importing one of the `fatal` modules on this thread raises FatalImport."""
    guard = _ImportGuard(fatal, on_import)
    sys.meta_path.insert(0, guard)
    try:
        yield
    finally:
        sys.meta_path.remove(guard)


def _import_depth() -> int:
    return sum(frame.f_code.co_name == "<module>" for frame, _ in traceback.walk_stack(None))
