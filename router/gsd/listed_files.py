"""Turn the entries of `files_modified` and `files_deleted` into paths and `*` patterns."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence

from router.gsd.project_paths import ProjectPaths

_MAX_CHARACTERS = 1000
_MAX_CHOICES = 64
_NOTE = re.compile(r"\s(?:\(|\[[A-Za-z ]+\]$|[-\u2013\u2014]+\s)|#\s|:\s|:\d[\d,-]*$")
_DELETED = re.compile(r"(?i)\W*(?:to be |to )?(?:delete|remove)d?\s*(?:$|[^\w\s]|entirely|file)")
_RENAME = re.compile(r" (?:->|=>|\u2192) ")
_CHOICES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_PLACEHOLDER = re.compile(
    r"<[^<>/]*>|\$?\{+[^{}/]*\}+|\$\([^()/]*\)|\u2026|(?<![\[.])\.\.\.(?!\.)"
    r"|\[(?i:timestamp|date|ts|next|n+)\](?=[_-])"
    r"|(?<![A-Za-z])(?:X{2,}|x{3,}|N{2,}|TIMESTAMP(?=[_-])|YYYY[-_YMDHS]*[MDHS]|YYYY)(?![A-Za-z])"
    r"|\?{2,}"
)


def listed_files(
    modified: Sequence[str], deleted: Sequence[str], paths: ProjectPaths
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """All that a plan lists, and those of them that it means to delete."""
    found: dict[str, bool] = {}
    for entries, is_deleted in ((modified, False), (deleted, True)):
        for entry in entries:
            for path, goes in _read(entry, paths):
                found[path] = found.get(path, False) or goes or is_deleted
    return tuple(found), tuple(path for path, goes in found.items() if goes)


def _read(entry: str, paths: ProjectPaths) -> Iterator[tuple[str, bool]]:
    """Each path in an entry, and whether the entry says that it goes."""
    if len(entry) > _MAX_CHARACTERS or _exists(paths, entry):
        yield _normalized(entry, paths), False
        return
    written = _NOTE.split(entry)[0]
    is_deleted = bool(_DELETED.match(entry, len(written)))
    *old_names, name = _RENAME.split(written)
    for one in (*old_names, name):
        for choice in _choices(one.strip(" `\u201c\u201d\u2018\u2019")):
            path = _normalized(choice, paths)
            if not _exists(paths, path):
                path = _PLACEHOLDER.sub("*", path)
                if _is_remark(choice, path):
                    continue
            yield path, is_deleted or one in old_names


def _normalized(path: str, paths: ProjectPaths) -> str:
    return posixpath.normpath(paths.relative(path.replace("\\", "/")))


def _exists(paths: ProjectPaths, path: str) -> bool:
    return os.path.lexists(f"{paths.project}/{path}")


def _choices(path: str) -> list[str]:
    """`a.ts` and `b.ts` for `{a,b}.ts`. Braces that would give too many are left as they are."""
    found = [path]
    while _CHOICES.search(found[0]):
        pieces = [_CHOICES.split(one, maxsplit=1) for one in found]
        more = [
            f"{piece[0]}{choice.strip()}{piece[-1]}" if piece[1:] else piece[0]
            for piece in pieces
            for choice in (piece[1].split(",") if piece[1:] else [""])
        ]
        if len(more) > _MAX_CHOICES:
            break
        found = more
    return found


def _is_remark(written: str, path: str) -> bool:
    """Whether it names no file: `TBD`, `(none)`, `all the tests`, or nothing but a placeholder."""
    if path != written and not path.strip("*/.") and "*" not in written:
        return True
    is_sentence = " " in path and not re.search(r"/|\.\w", path)
    return is_sentence or bool(re.fullmatch(r"(?i)tbd|none|n/a|\([^/]*\)|[-\u2013\u2014]", path))
