"""block-docker-privesc: no container that amounts to root on the host."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from router.guards.policy import GuardPolicy
from router.guards.programs.arguments import Arguments
from router.guards.programs.wrappers import container_arguments
from router.guards.tool_call import Action, ToolCall, expand_home, locate
from router.system.files import real
from router.system.git import find_checkout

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


def check(call: ToolCall, actions: Sequence[Action], policy: GuardPolicy) -> str | None:
    for action in actions:
        arguments = container_arguments(action)
        if arguments and (option := _root_option(arguments, action, policy)):
            return (
                f"{option} would give the container root's power over the host. Run it "
                "unprivileged, as a non-root user, with only project folders or named volumes."
            )
    return None


def _root_option(arguments: Arguments, action: Action, policy: GuardPolicy) -> str | None:
    """The first option that would give the container root's power over the host."""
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
                grants = _exposes(*_mount(name, value), action.cwd, policy)
            case _:
                grants = False
        if grants:
            return f"`{name} {value}`" if value else f"`{name}`"
    return None


def _mount(option: str, value: str) -> tuple[str, bool]:
    """A mount's source on the host, and whether it is read-only."""
    if option == "--mount":
        fields = dict(field.partition("=")[::2] for field in value.split(","))
        read_only = fields.get("readonly", fields.get("ro", "false")) not in ("false", "0")
        return fields.get("source") or fields.get("src", ""), read_only
    source, *rest = value.split(":")
    return source if rest else "", "ro" in "".join(rest[1:]).split(",")


def _exposes(source: str, read_only: bool, cwd: Path, policy: GuardPolicy) -> bool:
    """Whether mounting `source` exposes the engine, credentials or the host's system."""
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
