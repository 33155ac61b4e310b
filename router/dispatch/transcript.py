"""A CLI's redacted output, kept only on request, since it holds the prompt and the work."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from receipts.redact import Redactor


@contextmanager
def transcript(path: Path | None, environ: Mapping[str, str]) -> Iterator[Callable[[str], object]]:
    """Yields the function that takes each line."""
    if path is None:
        yield lambda line: None
        return
    redactor = Redactor(environ)
    path.touch(mode=0o600)
    with path.open("w", encoding="utf-8") as file:
        try:
            yield lambda line: file.write(redactor.feed(f"{line}\n"))
        finally:
            file.write(redactor.flush())
