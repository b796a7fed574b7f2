import os

import pytest


def require(available, reason):
    """Skips the test without something that it needs, except in CI, where nothing may be skipped."""
    if not available:
        (pytest.fail if os.environ.get("REQUIRE_SERVICES") == "1" else pytest.skip)(reason)
