"""A CLI's redacted output, kept only on request, since it holds the prompt and the work."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from receipts.redaction.redact import Redactor


@contextmanager
def transcript(
    name: str | Path | None, environ: Mapping[str, str]
) -> Iterator[Callable[[str], object]]:
    """Yields the function that takes each line."""
    if name is None:
        yield lambda line: None
        return
    path, redactor = Path(name), Redactor(environ)
    with path.open("w", encoding="utf-8") as file:
        if path.is_file():  # and not a terminal or a pipe
            path.chmod(0o600)
        try:
            yield lambda line: file.write(redactor.feed(f"{line}\n"))
        finally:
            file.write(redactor.flush())
