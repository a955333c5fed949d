import signal

import pytest
from hypothesis import HealthCheck, settings

from tests.project import Project

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")
# A shell starts a background job with Ctrl-C ignored, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "project")
    yield project
    if (project.path / ".sandtrace" / "up").exists():
        project.sandtrace("down")
