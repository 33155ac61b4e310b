"""Check an agent's work before it is merged, and tell the user how to mend work that fails."""

import os
import shlex
from collections.abc import Callable, Collection

from receipts.records import Failure
from receipts.redaction.redact import redact
from receipts.reports.phrases import listed
from receipts.schema import Receipt
from router.config.loader import Config
from router.config.locations import PROJECT_FILE
from router.engine import promises
from router.engine.source import AgentWork, Review, TaskSource
from router.engine.task import Check, TaskKind, covers
from router.engine.workspace.base import Workspace
from router.engine.workspace.build_and_test import run_test
from router.engine.workspace.commit import is_repository
from router.errors import Exit, FailureKind, ModelbindError
from router.system.cancellation import in_thread
from router.system.git import submodule_paths

_REMEDIES: dict[str, str] = {
    FailureKind.CONFLICT: "git merge {user_branch}, resolve the conflicts and commit",
    FailureKind.GATE: "git merge {user_branch} and fix the failure",
    FailureKind.NO_WORK: "do the work",
    FailureKind.UNKEPT_PROMISE: "finish the work",
    FailureKind.NESTED_REPOSITORY: "put the files where they can be committed",
    FailureKind.UNDECLARED_DELETION: "restore the files",
    FailureKind.UNDECLARED_SUBMODULE: "undo the change, or list the submodule in the {task}",
    FailureKind.SUBMODULE_SECRET: "git submodule update, take the file out of its commits",
    FailureKind.CREDENTIAL_IN_WORK: "take the credential out",
    FailureKind.CONFIG_CHANGED: "undo the change",
    FailureKind.COMMIT_REFUSED: "fix what the hook reports",
    FailureKind.WRONG_BRANCH: "switch back, bringing the work along",
}


def review(
    config: Config, source: TaskSource, workspace: Workspace, receipt: Receipt
) -> tuple[Review, AgentWork]:
    """Raise unless the work passes the source's own review and the rules for every task."""
    task = workspace.task
    if withheld := workspace.withheld_work():
        message = f"it wrote a credential of this run into {listed(withheld)}"
        raise ModelbindError(FailureKind.CREDENTIAL_IN_WORK, message)
    committed, deleted = workspace.changes()
    work = AgentWork(
        project=workspace.project,
        started=receipt.started_at.timestamp(),
        committed=committed,
        touched={*committed, *workspace.uncommitted(), *workspace.written_documents()},
        is_new=workspace.is_new,
    )
    passed = source.review(task, work)
    _require_listed(config, workspace, deleted, work.touched)
    _require_no_new_repository(workspace, work)
    workspace.hand_over_submodules(workspace.branch)
    # It is stored in a line of the merge commit.
    if task.kind is TaskKind.VERIFY and len(passed.verdict.split()) != 1:
        raise ModelbindError(FailureKind.NO_VERDICT, f"{passed.verdict!r} is not a verdict")
    return passed, work


async def check_promises(
    config: Config,
    workspace: Workspace,
    passed: Review,
    work: AgentWork,
    receipt: Receipt,
    notify: Callable[[str], None],
    *,
    may_defer: bool,
) -> tuple[list[str], list[Check]]:
    """Raise unless the task's promises are kept or explained.

    Returns those to report and, with `may_defer`, the failing checks that are left to the merge.
    """
    task, terms = workspace.task, workspace.repo.terms
    unkept = await in_thread(_unkept_files, workspace, work, receipt.denied_writes)
    promises.reported(unkept, passed, terms)  # before the checks, which may take long
    unkept += [it for one in task.checks if one.skipped for it in promises.unkept_check(one, None)]
    deferred: list[Check] = []
    if checks := [check for check in task.checks if not check.skipped]:
        tree, environ = workspace.tree, workspace.activated(config.environ)
        before = await in_thread(workspace.before_commands)
        try:
            results = {
                command: await run_test(config, command, tree, environ, notify)
                for command in dict.fromkeys(check.command for check in checks)
            }
        finally:
            undone = await in_thread(workspace.after_commands, before)
        if undone:
            text = f"its checks rewrote {listed(undone)}, which is not merged"
            unkept.append(promises.Unkept("", text, binding=False))
        for check in checks:
            if may_defer and results[check.command].code != 0 and not passed.explains(check):
                deferred.append(check)
            else:
                unkept += promises.unkept_check(check, results[check.command])
    texts = promises.reported(unkept, passed, terms)
    return [redact(text, config.environ) for text in texts], deferred


def _unkept_files(
    workspace: Workspace, work: AgentWork, denied: Collection[str]
) -> list[promises.Unkept]:
    task, project = workspace.task, workspace.project
    merged = {*work.committed, *filter(workspace.repo.documents.holds, work.touched)}
    unmerged = set() if merged.issuperset(task.files) else workspace.unmerged(work.started)
    modules = list(map(workspace.tree.local, submodule_paths(workspace.tree.root)))
    if stuck := [path for path in unmerged if any(covers(module, path) for module in modules)]:
        raise ModelbindError(
            FailureKind.NESTED_REPOSITORY,
            f"{listed(stuck)} could not be committed in its submodule",
            fix="see that your own checkout has the submodule: git submodule update --init",
        )
    found = promises.unkept_files(
        task,
        workspace.repo.documents,
        exists=lambda path: os.path.lexists(project / path),
        merged=merged,
        unmerged=unmerged,
        denied=denied,
    )
    return list(found)


def _require_no_new_repository(workspace: Workspace, work: AgentWork) -> None:
    """Its files could not be merged: git would store a pointer to commits that nobody has."""
    if not (folders := [path for path in work.touched if (work.project / path).is_dir()]):
        return
    tree = workspace.tree
    pointers = tree.fields("ls-files", "-z", "--", *(f":(literal){path}" for path in folders))
    found = {path for path in folders if path in pointers or is_repository(work.project / path)}
    found = {path for path in found if not (work.project / path).is_symlink()}
    if new := found - set(map(tree.local, submodule_paths(tree.root))):
        message = f"it made {listed(new)} a git repository of its own, which cannot be merged"
        message += "; remove its .git, and git rm --cached the folder if it was committed"
        raise ModelbindError(FailureKind.NESTED_REPOSITORY, message)


def _require_listed(
    config: Config, workspace: Workspace, deleted: list[str], touched: Collection[str]
) -> None:
    """A task may delete a file, commit a secret or change the config only if it lists the file."""
    task, terms, documents = workspace.task, workspace.repo.terms, workspace.repo.documents

    def is_settings(path: str) -> bool:
        is_config = path == PROJECT_FILE or config.project / path in config.files
        return is_config or documents.is_settings(path)

    if lost := [path for path in deleted if not task.lists(path)]:
        raise ModelbindError(
            FailureKind.UNDECLARED_DELETION,
            f"it deleted {listed(lost)}, which the {terms.task} does not list",
            fix=f"if that is meant, add it to the {terms.task}'s {terms.deletions_key}",
        )
    if secrets := workspace.secrets_in_submodules():
        raise ModelbindError(
            FailureKind.SUBMODULE_SECRET,
            f"it committed a possible secret in a submodule: {listed(secrets)}",
            fix=f"if it is only a test's key, add it to the {terms.task}'s {terms.files_key}",
        )
    if settings := [path for path in touched if is_settings(path) and path not in task.files]:
        raise ModelbindError(
            FailureKind.CONFIG_CHANGED,
            f"it changed {listed(settings)}, which decides how agents run",
            fix=f"if that is meant, add it to the {terms.task}'s {terms.files_key}",
        )


def with_recovery_hint(failure: Failure, workspace: Workspace) -> Failure:
    """Add to a failure's `fix` where the work is, and how to go on."""
    terms, branch = workspace.repo.terms, workspace.branch
    fix = None if failure.kind == FailureKind.CLI_ERROR else failure.fix  # it names a flag of `run`
    hint = f"its work is kept on {branch}; run the command again to go on from there"
    separator = "; "
    if workspace.task.kind is TaskKind.VERIFY:
        hint = "" if fix else "run the command again"
    elif failure.exit_code == Exit.WRONG_MODEL:
        hint = f"its work is on {branch}, unmerged; the next run starts the {terms.task} afresh"
    elif remedy := terms.remedies.get(failure.kind) or _REMEDIES.get(failure.kind):
        hint += f". To put it right yourself first: {_steps(remedy, workspace)}"
        separator = ". Otherwise "
    return failure.model_copy(update={"fix": separator.join(filter(None, (fix, hint)))})


def _steps(remedy: str, workspace: Workspace) -> str:
    user_branch = workspace.integration.user_branch
    target = workspace.repo.checkout.tip(user_branch) if user_branch == "HEAD" else user_branch
    remedy = remedy.format(user_branch=target, task=workspace.repo.terms.task)
    if workspace.in_place:
        return f"git switch {workspace.branch}, {remedy}, commit and switch back"
    return f"cd {shlex.quote(str(workspace.project))}, {remedy}"
