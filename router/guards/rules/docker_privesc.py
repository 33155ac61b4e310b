"""block-docker-privesc: no container that amounts to root on the host."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from router.guards.call import UNKNOWN, Step, ToolCall, expand_home, locate, real
from router.guards.checkouts import find_checkout
from router.guards.options import Arguments, split
from router.guards.policy import Policy

_ENGINES = ("docker", "podman", "nerdctl", "docker-compose", "podman-compose")
_GLOBAL = (
    "-H -c -l -f -p --host --context --config --log-level --url --connection --file "
    "--project-name --project-directory --env-file --profile --progress --ansi"
)
# Listed because they are few: every other option of `run`, `create` and `exec` takes a value.
_SWITCHES = re.compile(
    r"-[ditPqT]|--(rm|rmi|detach|interactive|tty|privileged|init|read-only|publish-all|quiet|help"
    r"|replace|build|service-ports|use-aliases|remove-orphans|quiet-pull|sig-proxy|no-[\w-]+"
    r"|oom-kill-disable|disable-content-trust|use-api-socket|env-host|latest|tls-verify)"
)
_ROOT_CAPABILITIES = {
    "ALL",
    "SYS_ADMIN",
    "SYS_PTRACE",
    "SYS_MODULE",
    "DAC_OVERRIDE",
    "DAC_READ_SEARCH",
}
_BLOCK_DEVICE = re.compile(r"/dev/(sd|hd|vd|xvd|nvme|mmcblk|loop|dm-|md\d|mapper|disk|mem)")
_SOCKET = re.compile(r".*/(docker|podman|containerd)\.sock|(/var)?/run")
_CREDENTIALS = re.compile(r"\.(ssh|aws|azure|gnupg|kube|docker|config/(gh|gcloud))(/.*)?|\.config")
_PUBLIC = re.compile(
    r"/etc/(localtime|timezone|resolv\.conf|hosts|(ssl/certs|ca-certificates|pki/ca-trust|pki/tls/certs)(/.*)?)"
)
_PRIVATE = re.compile(r"/(etc|root)(/.*)?")
_SYSTEM = re.compile(
    r"/(usr|s?bin|lib(64)?|boot|proc|sys|dev(?!/(shm|null))|var(?!/(tmp|folders)))(/.*)?"
)


def check(call: ToolCall, steps: Sequence[Step], policy: Policy) -> str | None:
    for step in steps:
        arguments = _container_options(step)
        if arguments and (grant := _grant(arguments, step, policy)):
            return (
                f"{grant} would give the container root's power over the host. Run it "
                "unprivileged, as a non-root user, with only project folders or named volumes."
            )
    return None


def _container_options(step: Step) -> Arguments | None:
    if step.program not in _ENGINES:
        return None
    words = split(step.argv[1:], _GLOBAL, leading=True).operands
    if words[:1] in (("container",), ("compose",)):
        words = split(words[1:], _GLOBAL, leading=True).operands
    if words[:1] not in (("run",), ("create",), ("exec",)):
        return None
    # Options end at the image: in `docker exec db mysql -u root`, `-u` is mysql's.
    found = Arguments((), (UNKNOWN, *words[1:]))
    while found.operands[:1] == (UNKNOWN,):  # a variable there may hold options, not the image
        more = split(found.operands[1:], lambda name: not _SWITCHES.fullmatch(name), leading=True)
        found = Arguments(found.options + more.options, more.operands)
    return found


def _grant(arguments: Arguments, step: Step, policy: Policy) -> str | None:
    for name, value in arguments.options:
        match name:
            case "--privileged" | "--use-api-socket":
                grants = value.lower() not in ("false", "0")
            case "--volumes-from":
                grants = True
            case "--pid":
                grants = value == "host"
            case "--user" | "-u":
                grants = value.partition(":")[0] in ("root", "0")
            case "--cap-add":
                added = {each.removeprefix("CAP_") for each in value.upper().split(",")}
                grants = bool(added & _ROOT_CAPABILITIES)
            case "--device":
                grants = bool(_BLOCK_DEVICE.match(value))
            case "--volume" | "-v" | "--mount":
                grants = _exposes(*_mount(name, value), step.cwd, policy)
            case _:
                grants = False
        if grants:
            return f"`{name} {value}`" if value else f"`{name}`"
    return None


def _mount(option: str, value: str) -> tuple[str, bool]:
    """The source, and whether it is read-only."""
    if option == "--mount":
        fields = dict(field.partition("=")[::2] for field in value.split(","))
        read_only = fields.get("readonly", fields.get("ro", "false")) not in ("false", "0")
        return fields.get("source") or fields.get("src", ""), read_only
    source, *rest = value.split(":")
    return source if rest else "", "ro" in "".join(rest[1:]).split(",")


def _exposes(source: str, read_only: bool, cwd: Path, policy: Policy) -> bool:
    if "/" not in source and source not in ("~", ".", ".."):  # a named volume
        return False
    written = locate(expand_home(source, str(policy.home)), cwd)
    path = Path("/", os.path.normpath(written).lstrip("/"))
    home = policy.home
    if _SOCKET.fullmatch(str(path)) or real(home).is_relative_to(real(path)):
        return True
    if path.is_relative_to(home):  # which may be /root, and hold the project
        return bool(_CREDENTIALS.fullmatch(str(path.relative_to(home))))
    checkout = find_checkout(cwd)
    if checkout and len(checkout.root.parts) > 2 and path.is_relative_to(checkout.root):
        return False
    if read_only and _PUBLIC.fullmatch(str(path)):
        return False
    if _PRIVATE.fullmatch(str(path)) or _BLOCK_DEVICE.match(str(path)) or path == Path("/dev"):
        return True
    return not read_only and bool(_SYSTEM.fullmatch(str(path)))
