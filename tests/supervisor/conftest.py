import pytest


@pytest.fixture
def project(project):
    """These tests are about how processes start and end, so each begins as a new interpreter."""
    project.starts_warm = False
    return project
