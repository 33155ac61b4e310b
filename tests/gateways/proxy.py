"""Runs the pinned LiteLLM proxy."""

import json
import socket
import subprocess
import time
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import pytest

PROGRAM = Path(__file__).parents[2] / ".tools/litellm/bin/litellm"
KEY = "sk-invented-litellm-key"


@contextmanager
def litellm(config, home):
    """Yields the proxy's URL once it answers."""
    if not PROGRAM.exists():
        pytest.fail(f"{PROGRAM} is missing: `make test` installs it", pytrace=False)
    (home / "config.yaml").write_text(json.dumps(config))
    environ = {
        "HOME": str(home),
        "TMPDIR": str(home),
        "LITELLM_MASTER_KEY": KEY,
        "LITELLM_MODE": "PRODUCTION",  # or it loads any .env in a folder above its own
        # Otherwise it downloads these two.
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    }
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    argv = [PROGRAM, "--config", "config.yaml", "--host", "127.0.0.1", "--port", str(port)]
    log = home / "litellm.log"
    with (
        log.open("w") as out,
        subprocess.Popen(argv, cwd=home, env=environ, stdout=out, stderr=out) as process,
    ):
        try:
            deadline = time.monotonic() + 120
            while not is_live(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    pytest.fail(f"LiteLLM did not start:\n{log.read_text()}", pytrace=False)
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def is_live(port):
    with suppress(OSError), closing(HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        connection.request("GET", "/health/liveliness")
        return connection.getresponse().status == 200
    return False
