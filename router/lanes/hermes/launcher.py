"""Run Hermes's script with a prompt from a file: `python launcher.py PROMPT_FILE SCRIPT ARG...`.

Hermes 0.19.0 takes a prompt only as an argument, and any user of the machine can read those.
This runs in Hermes's own interpreter, so it imports nothing of modelbind's.
"""

import runpy
import sys
from pathlib import Path


def main() -> None:
    _, prompt_file, *sys.argv = sys.argv
    script = Path(sys.argv[0])
    if Path(sys.path[0]) == Path(__file__).resolve().parent:
        sys.path[0] = str(script.resolve().parent)
    # Another program, such as `pipx run`, would pass the prompt on as a real argument.
    if b"hermes_cli" in script.read_bytes():
        query = f"--query={Path(prompt_file).read_bytes().decode()}"
        sys.argv = [query if word.startswith("--query=") else word for word in sys.argv]
    runpy.run_path(str(script), run_name="__main__")


if __name__ == "__main__":
    main()
