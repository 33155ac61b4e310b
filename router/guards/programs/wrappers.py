"""Programs that start other programs: `sudo`, `bash -c`, `xargs`, `docker run` and the like."""

import re
from collections.abc import Sequence
from itertools import product

from attrs import frozen

from router.guards.programs.arguments import Arguments, split
from router.guards.programs.file_access import paths_found_by
from router.guards.tool_call import UNKNOWN, Action, program_name

SHELLS = {"sh", "bash", "zsh", "dash", "ksh", "ash", "fish"}
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")

# Programs that run their operands: the options that take a value, and the operands to skip.
_PREFIXES = {
    **dict.fromkeys(("nohup", "setsid", "builtin", "busybox", "unbuffer", "chronic"), ("", 0)),
    **dict.fromkeys(("cross-env", "proxychains", "proxychains4", "torsocks", "winpty"), ("", 0)),
    # Keywords reach here from a statement that the grammar rejects.
    **dict.fromkeys(("if", "then", "elif", "else", "while", "until", "do", "!", "{"), ("", 0)),
    "sudo": ("-u -g -h -p -C -D -R -T -U --user --group --chdir", 0),
    "doas": ("-u -C", 0),
    "env": ("-u -C -S --unset --chdir --split-string", 0),
    "command": ("", 0),
    "coproc": ("", 0),
    "exec": ("-a", 0),
    "time": ("-f -o --format --output", 0),
    "nice": ("-n --adjustment", 0),
    "ionice": ("-c -n", 0),
    "stdbuf": ("-i -o -e", 0),
    "strace": ("-e -o -p -s", 0),
    "caffeinate": ("-t -w", 0),
    "xvfb-run": ("-n -s --server-args", 0),
    "parallel": ("-j -n --jobs", 0),
    "sshpass": ("-p -f", 0),
    **dict.fromkeys(("npx", "bunx", "uvx"), ("-p --package --from --with --python", 0)),
    "dotenv": ("-e -f -v --file", 0),
    "env-cmd": ("-e -f --file", 0),
    "entr": ("", 0),
    "wsl": ("-d -u --cd", 0),
    "timeout": ("-s -k --signal --kill-after", 1),
    "gtimeout": ("-s -k --signal --kill-after", 1),
    "taskset": ("", 1),
    "flock": ("-w -E --timeout", 1),
}
# Verbs that run a command, as `uv run` does: the operands to skip.
_RUNNERS = {
    **dict.fromkeys(product(("uv", "poetry", "pipenv", "pipx", "pdm", "hatch", "rye"), ["run"]), 0),
    **dict.fromkeys(product(("conda", "mamba", "micromamba", "pixi", "devbox"), ["run"]), 0),
    **dict.fromkeys(product(("volta", "doppler", "op", "infisical", "dotenvx"), ["run"]), 0),
    **dict.fromkeys(product(("bundle", "npm", "pnpm", "yarn", "mise", "opam"), ["exec"]), 0),
    **dict.fromkeys(product(("asdf", "pyenv", "rbenv", "fnm", "stack", "cabal"), ["exec"]), 0),
    **dict.fromkeys(product(("direnv", "nvm", "aws-vault", "chamber"), ["exec"]), 1),
    **dict.fromkeys(product(("pnpm", "yarn"), ["dlx"]), 0),
    ("dotenv", "run"): 0,
    ("rustup", "run"): 1,
}
# Runners whose own operands end at `--`, as in `mise exec node@22 -- make`.
_NAMES_BEFORE_DASHES = ("mise", "aws-vault", "chamber", "doppler", "infisical", "op")
_RUNNER_OPTIONS = (
    "-n -p -f --name --with --python --project --group --extra --env-file --package --filter "
    "--directory --dir --prefix --workspace"
)
# Programs that take a script as the value of an option.
_SCRIPT_OPTIONS = {
    **dict.fromkeys(("su", "script", "runuser"), "-c --command"),
    "nix-shell": "--run --command",
    "nodemon": "-x --exec",
}
_SSH_OPTIONS = "-b -c -D -E -e -F -I -i -J -L -l -m -O -o -p -R -S -W -w"
_XARGS_OPTIONS = "-a -d -E -I -L -n -P -s --max-args --max-procs --delimiter --arg-file"
_CONTAINER_ENGINES = ("docker", "podman", "nerdctl", "docker-compose", "podman-compose")
_ENGINE_OPTIONS = (
    "-H -c -l -f -p --host --context --config --log-level --url --connection --file "
    "--project-name --project-directory --env-file --profile --progress --ansi"
)
# Listed because they are few: every other option of `run`, `create` and `exec` takes a value.
_CONTAINER_SWITCHES = re.compile(
    r"-[ditPqT]|--(rm|rmi|detach|interactive|tty|privileged|init|read-only|publish-all|quiet|help"
    r"|replace|build|service-ports|use-aliases|remove-orphans|quiet-pull|sig-proxy|no-[\w-]+"
    r"|oom-kill-disable|disable-content-trust|use-api-socket|env-host|latest|tls-verify)"
)


@frozen(kw_only=True)
class InnerCommand:
    """A command or a script that another program starts."""

    argv: Sequence[str] = ()
    """With `script`, its positional parameters from `$0` on."""
    script: str | None = None
    directory: str = ""
    assignments: Sequence[str] = ()
    env_files: Sequence[str] = ()
    """Files whose variables the command is given."""


def unwrap(argv: Sequence[str], stdin: str) -> list[InnerCommand] | None:
    """What `argv` would start, or None if it is not a wrapper."""
    program, words = program_name(argv[0]), argv[1:]
    verb, *rest = split(words, _RUNNER_OPTIONS, leading=True).operands or [""]
    if (skipped := _RUNNERS.get((program, verb))) is not None:
        operands = split(rest, _RUNNER_OPTIONS, leading=True).operands
        if "--" in operands and program in _NAMES_BEFORE_DASHES:
            skipped = operands.index("--") + 1
        return [
            InnerCommand(
                argv=operands[skipped:], env_files=_env_files(program, words, operands[skipped:])
            )
        ]
    if program in _PREFIXES:
        return _prefixed(program, words)
    if names := _SCRIPT_OPTIONS.get(program):
        return [InnerCommand(script=script) for script in split(words, names).values(names)] or None
    if program in SHELLS:
        return _shell(words, stdin)
    match program:
        case "eval":
            return [InnerCommand(script=" ".join(words))]
        case "trap":
            return [InnerCommand(script=script) for script in split(words).operands[:1]]
        case "watch":
            return [
                InnerCommand(script=" ".join(split(words, "-n --interval", leading=True).operands))
            ]
        case "concurrently" | "hyperfine":
            return [InnerCommand(script=script) for script in split(words, "-n -c -w -r").operands]
        case "nix" if marker := next((word for word in words if word in ("-c", "--command")), ""):
            return [InnerCommand(argv=words[words.index(marker) + 1 :])]
        case "pwsh" | "powershell" | "cmd":
            for index, word in enumerate(words, 1):
                if word.lower() in ("-c", "-command", "/c", "//c"):
                    return [InnerCommand(script=" ".join(words[index:]))]
        case "xargs":
            return [_xargs(words, stdin)]
    return None


def side_commands(argv: Sequence[str], stdin: str) -> list[InnerCommand]:
    """What `argv` would start besides doing work of its own."""
    words = argv[1:]
    match program_name(argv[0]), *words[:2]:
        case "find", *_:
            return _find(words)
        case "fd" | "fdfind", *_:
            return _fd(words)
        case "ssh", *_:
            remote = split(words, _SSH_OPTIONS, leading=True).operands[1:]
            return [InnerCommand(script=" ".join(remote) or stdin, directory=UNKNOWN)]
        case "git", "submodule", "foreach":
            script = " ".join(split(words[2:], leading=True).operands)
            return [InnerCommand(script=script, directory=UNKNOWN)]
        case "git", "bisect", "run":
            return [InnerCommand(argv=words[2:])]
        case "git", "rebase", *_:
            return [
                InnerCommand(script=each) for each in split(words, "-x --exec").values("-x --exec")
            ]
        case "tmux", "send-keys" | "send" | "new" | "new-session" | "new-window", *_:
            keys = split(words[1:], "-t -s -n -c -x -y", leading=True).operands
            return [
                InnerCommand(script=" ".join(key for key in keys if key not in ("Enter", "C-m")))
            ]
    return []


def _prefixed(program: str, words: Sequence[str]) -> list[InnerCommand] | None:
    valued, skipped = _PREFIXES[program]
    arguments = split(words, valued, leading=True)
    argv = list(arguments.operands[skipped:])
    if program == "command" and arguments.has("-v -V"):
        return None
    if program == "flock" and argv[:1] == ["-c"]:
        return [InnerCommand(script=" ".join(argv[1:]))]
    directory = arguments.values("--chdir -C" if program == "env" else "--chdir")
    if program == "env" and (line := arguments.values("-S --split-string")):
        return [InnerCommand(script=" ".join([*line, *argv]))]
    assignments = []
    while argv and _ASSIGNMENT.match(argv[0]):
        assignments.append(argv.pop(0))
    if program == "env" and not argv:  # it prints the environment
        return None
    return [
        InnerCommand(
            argv=argv,
            directory="".join(directory[-1:]),
            assignments=assignments,
            env_files=_env_files(program, words, argv),
        )
    ]


def _env_files(program: str, words: Sequence[str], command: Sequence[str]) -> list[str]:
    """The files of variables that a wrapper loads. `words` are its own, then those of `command`."""
    loader = program in ("dotenv", "dotenvx", "env-cmd")
    options = "-e -f --file --env-file" if loader else "--env-file"
    named = split(words[: len(words) - len(command)], options).values(options)
    return named or ([".env"] if loader else [".envrc"] if program == "direnv" else [])


def _shell(words: Sequence[str], stdin: str) -> list[InnerCommand] | None:
    arguments = split(words, "-o -O --rcfile --init-file", leading=True)
    operands = arguments.operands
    if arguments.has("-n"):  # a syntax check
        return []
    if arguments.has("-c") and operands:
        return [InnerCommand(script=operands[0], argv=operands[1:])]
    if stdin and (arguments.has("-s") or operands[:1] in ((), ("-",), ("/dev/stdin",))):
        return [InnerCommand(script=stdin)]
    return None


def _xargs(words: Sequence[str], stdin: str) -> InnerCommand:
    arguments = split(words, _XARGS_OPTIONS, leading=True)
    items = stdin.split() or [UNKNOWN]
    argv = arguments.operands or ("echo",)
    for marker in filter(None, arguments.values("-I")):
        return InnerCommand(argv=[word.replace(marker, items[0]) for word in argv])
    return InnerCommand(argv=[*argv, *items])


def _find(words: Sequence[str]) -> list[InnerCommand]:
    commands: list[list[str]] = [["rm", "{}"]] if "-delete" in words else []
    inside = False
    for word in words:
        if inside and word not in (";", "+"):
            commands[-1].append(word)
        elif inside := word in ("-exec", "-execdir", "-ok", "-okdir"):
            commands.append([])
    return [
        InnerCommand(argv=[word.replace("{}", path) for word in command])
        for command in commands
        for path in paths_found_by(words)
    ]


def _fd(words: Sequence[str]) -> list[InnerCommand]:
    for index, word in enumerate(words):
        if word in ("-x", "-X", "--exec", "--exec-batch"):
            search = split(words[:index], "-e -t -d -E --extension --type --max-depth --exclude")
            pattern = next(iter(search.operands), UNKNOWN)
            root = next(iter(search.operands[1:]), ".")
            name = re.sub(r"[\\^$]", "", pattern)
            suffix = "".join(f".{each}" for each in search.values("-e --extension")[:1])
            path, command = f"{root}/{UNKNOWN}/{name}{suffix}", words[index + 1 :]
            command = command if "{}" in "".join(command) else [*command, "{}"]
            return [InnerCommand(argv=[each.replace("{}", path) for each in command])]
    return []


def container_engine_words(action: Action) -> tuple[str, ...]:
    """The arguments of Docker or a similar program, from the verb on; empty for other programs."""
    if action.program not in _CONTAINER_ENGINES:
        return ()
    words = split(action.argv[1:], _ENGINE_OPTIONS, leading=True).operands
    if words[:1] in (("container",), ("compose",), ("image",)):
        words = split(words[1:], _ENGINE_OPTIONS, leading=True).operands
    return words


def container_arguments(action: Action) -> Arguments | None:
    """Split a `run`, `create` or `exec`. The operands are the image or container, then argv."""
    words = container_engine_words(action)
    if words[:1] not in (("run",), ("create",), ("exec",)):
        return None
    # Options end at the image: in `docker exec db mysql -u root`, `-u` is mysql's.
    found = Arguments((), (UNKNOWN, *words[1:]))
    while found.operands[:1] == (UNKNOWN,):  # a variable there may hold options, not the image
        rest = found.operands[1:]
        more = split(rest, lambda name: not _CONTAINER_SWITCHES.fullmatch(name), leading=True)
        found = Arguments(found.options + more.options, more.operands)
    return found


def container_command(action: Action) -> tuple[str, ...]:
    """The command that the action would run inside a container or a pod, if any."""
    if action.program in ("kubectl", "oc") and {"exec", "--"} <= set(action.argv):
        return action.argv[action.argv.index("--") + 1 :]
    return arguments.operands[1:] if (arguments := container_arguments(action)) else ()
