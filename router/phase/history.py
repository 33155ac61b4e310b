"""Take files out of a plan's commits. Undone by a later commit, they would still be pushed."""

from collections.abc import Collection

from attrs import evolve

from router.phase.repo import Tree

_NAMES = ("--no-show-signature", "--no-relative", "-c", "--format=", "--name-only", "-z")


def committed_since(tree: Tree, base: str, only_new: bool = False) -> set[str]:
    """The paths that any commit changed. A file that was only moved is not new."""
    which = ("--find-renames", "--diff-filter=A") if only_new else ("--no-renames",)
    found = tree.fields("log", *_NAMES, *which, f"{base}..HEAD", "--")
    return {tree.local(path) for path in found if path}


def unpublished(module: Tree, tip: str, base: str | None) -> set[str]:
    """The files that a submodule's commits add, but for those that upstream or `base` has."""
    known = ("--not", "--remotes", "--tags", *filter(None, [base]))
    flags = ("--ignore-missing", "--find-renames", "--diff-filter=A")
    return set(filter(None, module.fields("log", *_NAMES, *flags, tip, *known, "--")))


def purge(tree: Tree, base: str, paths: Collection[str]) -> None:
    """Rewrite the branch as if `paths` were never touched. The index must be that of HEAD.

    The files on disk stay as they are, and so do the commits before the first that has one.
    """
    if not paths:
        return
    lines = tree.git("rev-list", "--reverse", "--topo-order", "--parents", f"{base}..HEAD", "--")
    new: dict[str, str] = {}
    for commit, *parents in map(str.split, lines.splitlines()):
        tree.git("reset", "--quiet", commit, "--", ":/")
        tree.on_paths("reset", "--quiet", base, paths=paths)
        content, onto = tree.git("write-tree"), [new.get(parent, parent) for parent in parents]
        trees = tree.git("rev-parse", *(f"{one}^{{tree}}" for one in (commit, *onto))).split()
        if (content, onto) == (trees[0], parents):
            new[commit] = commit
        elif [content] == trees[1:]:  # nothing else was in it
            new[commit] = onto[0]
        else:
            new[commit] = _copy(tree, commit, content, onto)
    tree.git("update-ref", "HEAD", new[commit], commit)


def _copy(tree: Tree, commit: str, content: str, parents: list[str]) -> str:
    flags = ("--no-show-signature", "--no-patch", "--format=%an%x00%ae%x00%aI%x00%B")
    name, email, date, message = tree.git("show", *flags, commit).split("\0")
    author = {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email, "GIT_AUTHOR_DATE": date}
    return evolve(tree, environ={**tree.environ, **author}).commit_tree(content, parents, message)
