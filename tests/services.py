import os

import pytest


def unavailable(reason):
    """Skips the test for want of something that it needs, except in CI, where nothing may be skipped."""
    (pytest.fail if os.environ.get("REQUIRE_SERVICES") == "1" else pytest.skip)(reason)


def require(available, reason):
    if not available:
        unavailable(reason)
