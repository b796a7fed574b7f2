"""pytest loads this by its entry point, so that a project's tests never touch its real queue."""

from collections.abc import Iterator

import pytest

from .config import queue


def pytest_load_initial_conftests() -> None:
    queue.note_pytest()


def pytest_configure() -> None:
    queue.note_pytest()


@pytest.fixture(autouse=True)
def _empty_background_queue() -> Iterator[None]:
    queue.discard_scratch()
    yield
    queue.discard_scratch()
