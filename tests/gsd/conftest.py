from tests.config.conftest import load, project  # noqa: F401
