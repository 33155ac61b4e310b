"""read-only: allow only what is known to change nothing, on a CLI that cannot enforce that."""

import re
from collections.abc import Sequence

from router.guards.policy import GuardPolicy
from router.guards.programs.arguments import split
from router.guards.programs.file_access import PRINTERS, SEARCHERS
from router.guards.programs.git import GitCommand, git_command
from router.guards.rules.backend_tier import tool_matches
from router.guards.rules.write_fence import gh_command
from router.guards.tool_call import Action, ToolCall

_EDITORS = {"view", "vi", "vim", "nvim", "nano"}
_PROGRAMS = ({*PRINTERS, *SEARCHERS} - _EDITORS) | set(
    """: [ basename cd cksum cmp command date df dirname du echo exit expr false file find id ls
    md5sum popd printenv printf ps pushd pwd read readlink realpath return seq set sha1sum
    sha256sum shasum shift sleep stat tee test tr tree true type uname wait wc which whoami
    break continue""".split()  # noqa: SIM905
)
# The arguments with which one of those programs writes a file or starts another program.
_SIDE_EFFECTS = {
    **dict.fromkeys(("sed", "gsed"), r"(^|[;{}\n/\d$])\s*[gpI]*([wW]\s+\S|e(\s|;|$))|^-f"),
    **dict.fromkeys(("awk", "gawk", "mawk"), r"system\s*\(|\bprintf?\b[^;}]*[>|]|\|\s*getline|^-f"),
    **dict.fromkeys(("tree", "shuf", "iconv", "base64", "less"), r"^-o|^--output"),
    "find": r"^-f(print|ls)",
    "rg": r"^--pre\b",
    "date": r"^(-s|--set)",
    "yq": r"^(-s|--split-exp)",
}
_GIT_VERBS = re.compile(
    r"status|diff|log|show|blame|grep|shortlog|describe|help|version|whatchanged|cherry|cat-file"
    r"|ls-(files|tree|remote)|rev-(parse|list)|merge-base|name-rev|for-each-ref|show-ref"
    r"|diff-(tree|files|index)|check-(ignore|attr)|count-objects|range-diff|"
)
_GIT_LISTINGS = re.compile(
    r"(stash|worktree|notes) (list|show)|remote( get-url| show)?|reflog( show)?"
    r"|submodule status|config (get|list)"
)
_LIST_OPTIONS = "-l --list --contains --merged --no-merged --points-at --get --get-all --get-regexp"
_CHANGE_OPTION = re.compile(r"-[dDmMeu]$|--(delete|move|unset|set-|edit|remove)")
_GH = re.compile(r"(issue|pr|run) (view|list|status|diff|checks|watch)")
_DEVICES = re.compile(r"/dev/(null|stdout|stderr|tty|fd/\d+)")


def check(call: ToolCall, actions: Sequence[Action], policy: GuardPolicy) -> str | None:
    change = _possible_change(call, actions, policy)
    return change and (
        f"this run may only read, and {change}. "
        "Inspect with the read tools or commands such as cat, grep and git log, then report."
    )


def _possible_change(call: ToolCall, actions: Sequence[Action], policy: GuardPolicy) -> str | None:
    unlisted = call.mcp and not tool_matches(call.tool, policy.keys.mcp_allow or ())
    if call.has_other_effects or call.code or call.typed or call.job or unlisted:
        return f"{call.tool} could change something"
    for action in actions:
        for path in (*action.writes, *action.removes):
            if not _DEVICES.fullmatch(str(path)):
                return f"this would change {path}"
        if action.argv and not _only_reads(action):
            return f"`{' '.join(action.argv[:2])[:80]}` is not known to change nothing"
    return None


def _only_reads(action: Action) -> bool:
    words = action.argv[1:]
    if re.match(r"(?!/(usr|bin|opt)/).*/", action.argv[0]):  # a project's own script named `test`
        return False
    if git := git_command(action):
        up_to_verb = words[: -len(git.words) or None]
        return "-c" not in up_to_verb and _git_only_reads(git)
    if action.program == "gh":
        return bool(_GH.fullmatch(gh_command(action)))
    if action.program in ("uniq", "xxd") and len(split(words, "-l -s -c -f -w").operands) > 1:
        return False  # the second operand is an output file
    effect = _SIDE_EFFECTS.get(action.program)
    if effect and any(re.search(effect, word) for word in words):
        return False
    return action.program in _PROGRAMS or words == ("--version",)


def _git_only_reads(git: GitCommand) -> bool:
    arguments, operands = git.arguments, git.arguments.operands
    if arguments.has("--output -O --open-files-in-pager"):
        return False
    subcommand = " ".join([git.verb, *operands[:1]])
    if _GIT_VERBS.fullmatch(git.verb) or _GIT_LISTINGS.fullmatch(subcommand):
        return True
    if git.verb not in ("branch", "tag", "config"):
        return False
    if any(_CHANGE_OPTION.match(name) for name, _ in arguments.options):
        return False
    gets_setting = git.verb == "config" and len(operands) == 1
    return arguments.has(_LIST_OPTIONS) or not operands or gets_setting
