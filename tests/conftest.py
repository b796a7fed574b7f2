import pytest
from hypothesis import HealthCheck, settings

from tests.harness import Project

pytest_plugins = ["tests.postgres_server"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path, settings):
    made = Project(tmp_path, settings)
    yield made
    made.close()
