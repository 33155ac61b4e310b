import json

import pytest

from router.config.loader import load_config


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project" / ".git").mkdir(parents=True)
    (tmp_path / "project" / ".git" / "HEAD").touch()
    return tmp_path / "project"


@pytest.fixture
def load(project, tmp_path):
    """Writes the files that are given, as text, bytes or a dict for JSON, and loads them."""

    def run(gsd=None, toml=None, *, user=None, files=None, env=None, **options):
        named = {
            ".planning/config.json": gsd,
            "modelbind.toml": toml,
            "../home/.config/modelbind/config.toml": user,
        }
        for name, content in (named | (files or {})).items():
            if content is not None:
                content = json.dumps(content, indent=2) if isinstance(content, dict) else content
                path = (project / name).resolve()
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        environ = {"HOME": str(tmp_path / "home"), **(env or {})}
        return load_config(project, environ=environ, **options)

    return run
