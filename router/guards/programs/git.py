"""Read a `git` command line: the folder that it works in, its verb and its arguments."""

import os
from pathlib import Path

from attrs import frozen

from router.guards.programs.arguments import Arguments, split
from router.guards.tool_call import Action, locate
from router.system.files import real

_GLOBAL = "-C -c --git-dir --work-tree --namespace --config-env"
_MESSAGE = "-m -F --message --file"
_VALUED = {
    **dict.fromkeys(("commit", "merge", "tag", "stash", "notes"), _MESSAGE),
    **dict.fromkeys(("log", "show", "diff"), "-S -G -n --grep --author --since --until"),
    "blame": "-L",
    "clean": "-e --exclude",
    "push": "-o --push-option --repo --receive-pack --exec",
    "checkout": "-b -B --orphan",
    "switch": "-c -C --create --force-create --orphan",
    "worktree": "-b -B --reason",
    "clone": "-b -o -c --branch --depth --origin --filter",
    "init": "-b --initial-branch",
    "config": "-f --file --type --default",
}
NEW_BRANCH_OPTIONS = "-b -B -c -C --create --force-create --orphan"


@frozen(kw_only=True)
class GitCommand:
    """`words` follow the verb, and `arguments` are those words split."""

    directory: Path
    verb: str
    words: tuple[str, ...]
    arguments: Arguments


def git_command(action: Action) -> GitCommand | None:
    """The action as a git command, with `-C` and `-c alias.X` applied; None if it is not git."""
    if action.program != "git":
        return None
    outer = split(action.argv[1:], _GLOBAL, leading=True)
    directory = action.cwd
    for name in (*outer.values("-C"), *outer.values("--git-dir")):
        directory = real(locate(name, directory))
    verb, *words = outer.operands or ("",)
    aliases = dict(setting.partition("=")[::2] for setting in outer.values("-c"))
    verb, *words = [*(aliases.get(f"alias.{verb}", "").split() or [verb]), *words]
    arguments = split(words, _VALUED.get(verb, ""))
    if arguments.has("--help") or words == ["-h"]:
        verb = "help"
    return GitCommand(directory=directory, verb=verb, words=tuple(words), arguments=arguments)


def restores_files(git: GitCommand) -> bool:
    """Whether `git checkout` is given paths, and so overwrites files without changing branch."""
    operands = git.arguments.operands
    if git.verb != "checkout" or not operands or git.arguments.has(NEW_BRANCH_OPTIONS):
        return False
    is_file = os.path.isfile(git.directory / operands[0])  # noqa: PTH113
    return "--" in git.words[:-1] or len(operands) > 1 or operands[0] == "." or is_file
