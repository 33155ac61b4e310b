"""An agent's work that git ignores, and that would go with its worktree."""

import re

from router.phase.collect import is_by_product
from router.phase.documents import fingerprint
from router.phase.plans import Plan, is_planning
from router.phase.repo import Tree

_IGNORED = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard")
# What a build or a tool would write again.
_REBUILT = re.compile(
    r"(^|/)(_?build|dist|out|target|obj|coverage|htmlcov|\.[^/]+)/"
    r"|\.(py[co]|o|class|log|tsbuildinfo|coverage|\w*cache)$"
)


def named_by(plan: Plan, tree: Tree, main: Tree) -> list[str]:
    """The files that the plan names one by one, where they differ from the user's."""
    written = [
        f":(literal){path}"
        for path in plan.files
        if not (is_planning(path) or path.startswith(("/", "..")))
        and fingerprint(tree.project / path) not in ("", fingerprint(main.project / path))
    ]
    return tree.fields(*_IGNORED, "--", *written) if written else []


def written_since(moment: float, plan: Plan, tree: Tree) -> set[str]:
    def may_be_work(path: str) -> bool:
        """A folder's name ends with a slash."""
        if is_planning(path) or is_by_product(path):
            return False
        is_listed = plan.declares(path) or any(entry.startswith(path) for entry in plan.files)
        return is_listed or not _REBUILT.search(path)

    tops = (
        tree.project / top for top in filter(may_be_work, tree.fields(*_IGNORED, "--directory"))
    )
    files = (file for top in tops if not top.is_symlink() for file in (top, *top.rglob("*")))
    # Not the time of modification, which an archive sets back.
    new = (file for file in files if file.is_file() and file.stat().st_ctime > moment)
    return set(filter(may_be_work, (file.relative_to(tree.project).as_posix() for file in new)))
