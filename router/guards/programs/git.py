"""Read `git` command lines, and follow the branch that each step would find checked out."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from attrs import define, field, frozen

from router.guards.policy import GuardPolicy
from router.guards.programs.arguments import Arguments, split
from router.guards.tool_call import Action, locate
from router.system.files import real
from router.system.git import Checkout, find_checkout

_GLOBAL = "-C -c --git-dir --work-tree --namespace --config-env"
_MESSAGE = "-m -F --message --file"
_VALUED = {
    **dict.fromkeys(("commit", "merge", "tag", "stash", "notes"), _MESSAGE),
    **dict.fromkeys(("log", "show", "diff"), "-S -G -n --grep --author --since --until"),
    "blame": "-L",
    "checkout": "-b -B --orphan",
    "switch": "-c -C --create --force-create --orphan",
    "worktree": "-b -B --reason",
    "clone": "-b -o -c --branch --depth --origin --filter",
    "init": "-b --initial-branch",
    "config": "-f --file --type --default",
}
_NEW_BRANCH = "-b -B -c -C --create --force-create --orphan"


@frozen(kw_only=True)
class GitCommand:
    directory: Path
    verb: str
    words: tuple[str, ...]
    arguments: Arguments


def git_command(step: Action) -> GitCommand | None:
    if step.program != "git":
        return None
    outer = split(step.argv[1:], _GLOBAL, leading=True)
    directory = step.cwd
    for name in (*outer.values("-C"), *outer.values("--git-dir")):
        directory = real(locate(name, directory))
    verb, *words = outer.operands or ("",)
    aliases = dict(setting.partition("=")[::2] for setting in outer.values("-c"))
    verb, *words = [*(aliases.get(f"alias.{verb}", "").split() or [verb]), *words]
    arguments = split(words, _VALUED.get(verb, ""))
    if arguments.has("--help") or words == ["-h"]:
        verb = "help"
    return GitCommand(directory=directory, verb=verb, words=tuple(words), arguments=arguments)


@define
class Branches:
    """So that `git switch -c fix && git commit` is judged on `fix`."""

    policy: GuardPolicy
    created: set[str] = field(factory=set)
    _found: dict[Path, Checkout | None] = field(factory=dict)
    _switched: dict[Path, str] = field(factory=dict)
    _new_checkouts: list[Path] = field(factory=list)

    def follow(self, steps: Sequence[Action]) -> Iterator[tuple[Action, GitCommand | None]]:
        for step in steps:
            git = git_command(step)
            yield step, git
            if git:
                self._apply(git)

    def checkout(self, path: Path) -> Checkout | None:
        """None also for a checkout that an earlier step would have made."""
        if path not in self._found:
            self._found[path] = find_checkout(path)
        found = self._found[path]
        for new in self._new_checkouts:
            if (
                found
                and new != found.root
                and path.is_relative_to(new)
                and found.root in new.parents
            ):
                return None
        return found

    def branch(self, checkout: Checkout) -> str | None:
        branch = self._switched.get(checkout.root) or checkout.head()
        if branch is None:
            return self.policy.git_output(checkout.root, "branch", "--show-current")
        return branch

    def _apply(self, git: GitCommand) -> None:
        operands = git.arguments.operands
        match git.verb, *operands:
            case ("worktree", "add", folder, *_) | ("clone", _, folder):
                self._new_checkouts.append(real(locate(folder, git.directory)))
            case "init", *folders:
                self._new_checkouts.append(real(locate("".join(folders), git.directory)))
            case "checkout" | "switch", *_ if checkout := self.checkout(git.directory):
                if created := git.arguments.values(_NEW_BRANCH):
                    self._switched[checkout.root] = created[-1]
                    self.created.add(created[-1])
                elif git.arguments.has("--detach"):
                    self._switched[checkout.root] = "HEAD"
                elif operands == ("-",) and checkout.root in self._switched:
                    del self._switched[checkout.root]
                elif operands and not restores_files(git):
                    self._switched[checkout.root] = operands[0]


def restores_files(git: GitCommand) -> bool:
    """Whether `git checkout` is given paths, and so overwrites files without changing branch."""
    operands = git.arguments.operands
    if git.verb != "checkout" or not operands or git.arguments.has(_NEW_BRANCH):
        return False
    is_file = os.path.isfile(git.directory / operands[0])  # noqa: PTH113
    return "--" in git.words[:-1] or len(operands) > 1 or operands[0] == "." or is_file
