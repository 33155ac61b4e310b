"""external-write-fence: no push or release, no change of remote, no request off this machine."""

import re
from collections.abc import Sequence
from ipaddress import ip_address
from urllib.parse import urlsplit

from router.guards.policy import READ_ONLY, GuardPolicy
from router.guards.programs.arguments import split
from router.guards.programs.git import GitCommand, git_command
from router.guards.programs.wrappers import container_engine_words
from router.guards.tool_call import UNKNOWN, Action, ToolCall

# gh commands are a noun and a verb, and a verb means the same under every noun.
_GH_READS = re.compile(
    r"(repo (autolink|deploy-key|gitignore|license)|\S+) "
    r"(view|(\w+-)?list|ls|status|diff|checks?|watch|get|verify|download)( .*)?"
    r"|(search|status|help|version|completion|repo clone|pr checkout)( .*)?|",
    re.DOTALL,
)
# An agent may still report what it finds. Neither changes what is already there.
_GH_REPORTS = (("issue", "create"), ("issue", "comment"))
_GH_FIELDS = "-f -F --raw-field --field"
_GH_API = (
    f"{_GH_FIELDS} -X -H -q -t -p --method --input --header --jq --template --preview --cache "
    "--hostname"
)
_REMOTE_URL = re.compile(r"remote\..+\.(push)?url|url\..+\.(push)?insteadof", re.IGNORECASE)
_CURL = (
    "-A -b -c -C -d -D -e -E -F -H -K -m -o -r -T -u -U -w -x -X -y -Y -z --url --data --data-raw "
    "--data-binary --data-urlencode --data-ascii --json --form --form-string --header --request "
    "--output --output-dir --user --user-agent --cookie --cookie-jar --referer --write-out --range "
    "--upload-file --dump-header --cacert --capath --cert --key --config --proxy --noproxy "
    "--resolve --connect-to --unix-socket --oauth2-bearer --limit-rate --stderr --trace "
    "--trace-ascii --url-query --interface --proto --request-target --max-filesize --variable "
    "--aws-sigv4 --key-type --cert-type --pass --ciphers --tls-max --netrc-file --etag-save"
)
_WGET = (
    "-O -o -a -P -t -T -w -U -i -e -l -A -R --output-document --output-file --directory-prefix "
    "--header --post-data --post-file --body-data --body-file --method --user --password "
    "--user-agent --input-file --load-cookies --save-cookies --ca-certificate"
)
_POWERSHELL = ("iwr", "irm", "invoke-webrequest", "invoke-restmethod")
_PUBLISHES = re.compile(
    r"((npm|pnpm|yarn( npm)?|bun|deno|lerna|cargo|uv|poetry|pdm|hatch|flit) publish"
    r"|(dart|flutter) pub publish|mix hex\.publish|(python[\d.]* )?twine upload"
    r"|(gem|helm|(dotnet )?nuget) push)( .*)?",
    re.DOTALL,
)
_REGISTRY = "--registry --repository-url --publish-url --source --host"
_COPIERS = {"scp": "-P -i -o -F -J", "rsync": "-e -f --rsh --exclude --include --filter"}


def check(call: ToolCall, actions: Sequence[Action], policy: GuardPolicy) -> str | None:
    for action in actions:
        git = git_command(action)
        if (
            reason := _git(git)
            if git
            else _gh(action, policy) or _request(action) or _upload(action)
        ):
            return reason
    return None


def _git(git: GitCommand) -> str | None:
    operands = git.arguments.operands
    match git.verb, *operands:
        case ("push" | "send-pack", *_) | ("svn", "dcommit", *_) | ("lfs", "push", *_):
            if git.arguments.has("-n --dry-run") and not git.arguments.has("--no-dry-run"):
                return None
        case "subtree", *_ if "push" in operands[:2]:
            pass
        case ("remote", "set-url", *_) | ("config", *_) if git.verb == "remote" or _sets_url(git):
            return "a remote's URL must stay as it is. Tell the user if it needs changing."
        case _:
            return None
    return "pushing is left to the user. Commit locally, and say that the work is ready to push."


def _sets_url(git: GitCommand) -> bool:
    if git.arguments.has("--get --get-all --get-regexp --list -l"):
        return False
    match git.arguments.operands:
        case ("get", *_):
            return False
        case ("set" | "unset", key, *_) | (key, _, *_):
            return bool(_REMOTE_URL.fullmatch(key))
        case (key,):
            return git.arguments.has("--unset --unset-all") and bool(_REMOTE_URL.fullmatch(key))
    return False


def _gh(action: Action, policy: GuardPolicy) -> str | None:
    if action.program != "gh":
        return None
    words = action.argv[1:]
    arguments = split(words, "-R --repo")
    command = arguments.operands[:2]
    if words[:3] == (*command, "--help"):
        return None
    shows_token = command[:1] == ("auth",) and arguments.has("-t --show-token")
    if shows_token or command == ("auth", "token") or "oauth_token" in arguments.operands:
        return "this would print the user's GitHub token, which must not enter the conversation."
    if command[:1] == ("api",):
        reads = _api_only_reads(words)
    else:
        reads = bool(_GH_READS.fullmatch(" ".join(arguments.operands)))
    reports = command in _GH_REPORTS and not arguments.has("--edit-last --delete-last")
    if reads or (reports and READ_ONLY not in policy.enabled):
        return None
    return (
        f"`gh {' '.join(command)}` may change something, which is left to the user. "
        "You may use the commands that only read, such as `view`, `list` and a `gh api` GET."
    )


def _api_only_reads(words: Sequence[str]) -> bool:
    arguments = split(words, _GH_API)
    if "graphql" in arguments.operands:  # a query is a POST too, so its text decides
        queries = [it for it in arguments.values(_GH_FIELDS) if it.startswith("query=")]
        may_change = re.search(rf"\bmutation\b|query=@|{UNKNOWN}", " ".join(queries))
        return bool(queries) and not may_change and not arguments.has("--input")
    default = "POST" if arguments.has(f"{_GH_FIELDS} --input") else "GET"
    return [default, *arguments.values("-X --method")][-1].upper() in ("GET", "HEAD")


def _request(action: Action) -> str | None:
    words = action.argv[1:]
    if action.program == "curl":
        arguments = split(words, _CURL)
        hidden = arguments.has("-K --config")
        urls = [*arguments.operands, *filter(None, arguments.values("--url -x --proxy"))]
        rerouted = arguments.values("--resolve --connect-to")
        for host, _, address in (rule.split(":", 2) for rule in rerouted if rule.count(":") > 1):
            urls = [*(url for url in urls if _host(url) != host.lower()), address]
    elif action.program == "wget":
        arguments = split(words, _WGET)
        hidden, urls = arguments.has("-i --input-file"), list(arguments.operands)
    elif action.program in _POWERSHELL:
        urls = [word for word in words if "://" in word]
        hidden = not urls
    else:
        return None
    if not hidden and _all_local(urls):
        return None
    return (
        f"`{action.program}` may reach only this machine, by an address written out, such as "
        "http://127.0.0.1:8000. Use a package manager for downloads, or ask the user."
    )


def _upload(action: Action) -> str | None:
    """Deny a release to a registry, or a copy to another host. Neither can be taken back."""
    words = action.argv[1:]
    if (engine := container_engine_words(action))[:1] == ("push",):
        arguments = split(engine[1:])
        places = list(arguments.operands[-1:]) or [UNKNOWN]
    elif engine[:1] in (("build",), ("buildx",)) and "--push" in engine:
        arguments = split(engine[1:], "-t --tag")
        places = arguments.values("-t --tag") or [UNKNOWN]
    elif action.program in _COPIERS:
        arguments = split(words, _COPIERS[action.program])
        places = re.findall(r"^(\w+://.*|\[.*\]|[^/:]+(?=:))", "".join(arguments.operands[-1:]))
    else:
        arguments = split(words, f"{_REGISTRY} --filter --workspace")
        command = " ".join([action.program, *arguments.operands])
        urls = [word for word in arguments.operands if "://" in word]
        registries = arguments.values(_REGISTRY) or urls or [UNKNOWN]
        places = registries if _PUBLISHES.fullmatch(command) else []
    short_dry_run = action.program in ("rsync", "cargo") and arguments.has("-n")
    if short_dry_run or arguments.has("--dry-run --help") or all(map(_is_local, places)):
        return None
    return (
        f"`{action.program}` would send work off this machine, which is left to the user. "
        "Build it or use `--dry-run`, and say that it is ready."
    )


def _all_local(urls: Sequence[str]) -> bool:
    # A bare number is the value of an option; a wholly unknown word beside a URL is likely one.
    urls = [url for url in urls if not re.fullmatch(r"\d{0,7}(\.\d{1,3})?", url)]
    return all(map(_is_local, [url for url in urls if url != UNKNOWN] or urls))


def _host(url: str) -> str:
    url = url if re.match(r"\w+://", url) else f"//{url}"
    try:
        return (urlsplit(url).hostname or "").rstrip(".")
    except ValueError:
        return ""


def _is_local(url: str) -> bool:
    host = _host(url)
    if url.startswith("file://") or host == "localhost" or host.endswith(".localhost"):
        return True
    try:
        address = ip_address(host)
    except ValueError:
        return False
    return address.is_loopback or address.is_unspecified
