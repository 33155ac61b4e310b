"""Read the command lines of Docker and its kin."""

import re

from router.guards.programs.arguments import Arguments, split
from router.guards.tool_call import UNKNOWN, Action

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


def engine_words(step: Action) -> tuple[str, ...]:
    """The words from the verb on, or none if the step is no container engine."""
    if step.program not in _ENGINES:
        return ()
    words = split(step.argv[1:], _GLOBAL, leading=True).operands
    if words[:1] in (("container",), ("compose",), ("image",)):
        words = split(words[1:], _GLOBAL, leading=True).operands
    return words


def container_arguments(step: Action) -> Arguments | None:
    """For `run`, `create` and `exec`. The operands are the image or container, then its command."""
    words = engine_words(step)
    if words[:1] not in (("run",), ("create",), ("exec",)):
        return None
    # Options end at the image: in `docker exec db mysql -u root`, `-u` is mysql's.
    found = Arguments((), (UNKNOWN, *words[1:]))
    while found.operands[:1] == (UNKNOWN,):  # a variable there may hold options, not the image
        more = split(found.operands[1:], lambda name: not _SWITCHES.fullmatch(name), leading=True)
        found = Arguments(found.options + more.options, more.operands)
    return found


def command_inside(step: Action) -> tuple[str, ...]:
    if step.program in ("kubectl", "oc") and {"exec", "--"} <= set(step.argv):
        return step.argv[step.argv.index("--") + 1 :]
    return arguments.operands[1:] if (arguments := container_arguments(step)) else ()
