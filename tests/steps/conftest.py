import pytest

from django_async_background.steps import exits
from tests.either_store import either_store  # noqa: F401
from tests.steps.inline import InlineWorker


@pytest.fixture
def worker(either_store, configure, monkeypatch):  # noqa: F811
    """An InlineWorker on each store. Its jobs look for a reason to stop at every step."""
    monkeypatch.setattr(exits, "CHECK_INTERVAL", 0)
    configure(**either_store)
    made = InlineWorker()
    yield made
    made.close()
