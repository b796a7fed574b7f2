import pytest

from tests.chaos.storm import run


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_every_promise_holds_through_kills_and_freezes(kind):
    figures, broken = run(kind, jobs=1500, faults=8, seed=1)
    assert broken == []
    assert figures["jobs succeeded"] > 1000
