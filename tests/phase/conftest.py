import pytest

from tests.phase.project import Project


@pytest.fixture
def project(stage):
    return Project(stage)
