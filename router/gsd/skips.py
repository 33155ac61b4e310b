"""Decide from a check's commands whether it can be run unattended in a workspace."""

import posixpath
import re
from collections.abc import Iterator
from itertools import pairwise

from router.gsd.project_paths import is_machine_path
from router.gsd.script import MARK, SEARCHERS, VALUE, Command, Script
from router.guards.programs.arguments import split


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


PROSE = "it is not a shell command"

_NOT_PROGRAMS = _words(
    "n/a na none manual manually tbd todo see run verify confirm ensure check open visit inspect "
    "review skip skipped no not all same covered human visual missing tests"
)
_ENGLISH = _words(
    "the that should must returns shows prints outputs passes succeeds exits exists contains is "
    "are and \u2014 \u2013 \u2192 == \u2265"
)
_PLACEHOLDER = re.compile(r"(?<![<\w])<[A-Za-z][\w./ -]{0,60}\w>(?!&)|(?<![$@%^])\{[a-z_]{3,30}\}")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|(?<!\S)#[^\n]*|<<.*""", re.DOTALL)
_POWERSHELL = re.compile(r"\b(?:Test-Path|Select-(?:String|Object)|Get-(?:Content|ChildItem))\b")
_WINDOWS = re.compile(r"(?i).*(?:\.(?:exe|bat|cmd|ps1)|[\\/]Scripts[\\/](?:python|pytest|pip))")

# Programs that read or judge the files that they are given, and run none of them as a job.
_FILE_TOOLS = SEARCHERS | _words(
    "cd pushd test [ ls cat head tail wc stat diff cmp find source . cp mv rm mkdir touch chmod "
    "readlink realpath sed awk jq yq file du sort tee"
)
_TEST_RUNNERS = _words("pytest vitest jest mocha rspec phpunit unittest ava tox nox bats ctest")
_HARMLESS = _FILE_TOOLS | _TEST_RUNNERS | {VALUE} | _words("echo printf which command type tsc")
_CHECKS = _TEST_RUNNERS | _words(
    "test tests spec check lint validate verify typecheck build compile vet clippy fmt format "
    "py_compile compileall ruff mypy pyright eslint prettier biome shellcheck yamllint flake8 "
    "pylint black rubocop"
)
_INTERPRETERS = re.compile(r"python[\d.]*|node|tsx|ts-node|bun|deno|(?:ba|z)?sh|ruby|php|perl|run")
_TAKE_TARGETS = _words("make rake gradle gradlew mvn mvnw")
_SELECTORS = "-k -t --grep --filter --name --mode --prefix --cwd --dir --workspace -C"
_CHANGES = {
    "deploy": "it deploys",
    "redeploy": "it deploys",
    "migrate": "it migrates a database",
    "seed": "it seeds a database",
    "seeds": "it seeds a database",
    "publish": "it publishes",
}
_CHANGING_COMMANDS = {
    "it migrates a database": r"(?:alembic|flask db) (?:up|down)grade|database update"
    r"|(?:db|drizzle-kit|ecto)[ :.](?:push|reset|setup|drop|create|prepare|rollback|up)"
    r"|migrations?[ :](?:run|up|down|apply|revert|redo)|run[_-]migrations?"
    r"|(?:goose|dbmate|liquibase) .*(?:up|update)|loaddata",
    "it deploys": r"(?:terraform|tofu|pulumi|helm) (?:apply|destroy|up|install|upgrade)",
    "it publishes": r"(?:docker|podman|gem|nuget) push|twine upload|semantic-release"
    r"|(?:run|make|just|task|yarn|pnpm) (?:push|release)(?![:_-])",
}
_GIT_VERBS = {
    "push": "it pushes",
    **dict.fromkeys(("fetch", "pull", "ls-remote"), "it needs a remote"),
}
_SERVICES = _words(
    "ssh scp psql pg_isready mysql mongosh mongo redis-cli aws gcloud gsutil az gh glab kubectl "
    "docker docker-compose podman supabase vercel netlify fly flyctl heroku railway firebase "
    "stripe snow snowsql systemctl launchctl adb"
)
_CLIENTS = _words("curl wget http https nc ping grpcurl")
_LOOPBACK = re.compile(r"localhost|127\.0\.0\.1|\[::1\]|0\.0\.0\.0")
_SERVER = re.compile(
    r"(?:npm|pnpm|yarn|bun|next|vite)(?: run)? (?:dev|serve|start)|.* runserver\b.*"
)
_ALWAYS_THERE = re.compile(r"/(?:(?:private/|var/)?tmp|var/folders|dev|proc|usr|s?bin)(?:/|$)")


def reason_to_skip(script: Script, checkout: str) -> str:
    """Why the check is not run, or "". `checkout` is the top of the user's own."""
    unquoted = _QUOTED.sub("''", script.source)
    programs = script.wrappers | {command.program for command in script.commands}
    if _POWERSHELL.search(unquoted) or programs & {"powershell", "pwsh", "cmd"}:
        return "it is written for Windows"
    if _PLACEHOLDER.search(unquoted) or _is_prose(script):
        return PROSE
    if script.has_error:
        return "it is not valid bash"
    if programs & {"sudo", "doas"}:
        return "it needs root"
    for command in script.commands:
        if _WINDOWS.fullmatch(command.argv[0]):
            return "it is written for Windows"
        if reason := _change(command) or _service(command, script):
            return reason
    outside = next(_outside_paths(script, checkout), None)
    return f"it needs {outside}, outside the project" if outside else ""


def runs_tests(command: Command) -> bool:
    words = [command.program, *command.argv[1:4]]
    is_runner = not _TEST_RUNNERS.isdisjoint(words) and command.program not in _FILE_TOOLS
    has_verb = any(re.fullmatch(r"test(?::.*)?", word) for word in words[1:])
    return is_runner or (has_verb and command.program not in _HARMLESS)


def _is_prose(script: Script) -> bool:
    if not (script.commands or script.wrappers or script.has_error) or script.source.startswith(
        "`"
    ):
        return True
    if re.match(r"\[[^\s\[]", script.source):  # the template's own placeholder
        return True
    for command in script.commands:
        name = command.argv[0]
        is_capitalized = re.fullmatch(r"[A-Z][A-Za-z-]+[:,.]?|\w+:|[-*]|\d+\.", name)
        if (is_capitalized and name != "Rscript") or name.lower() in _NOT_PROGRAMS:
            return True
        if not name[:1].isascii() and not MARK.match(name):
            return True
        values = {word for flag, word in pairwise(command.argv) if re.fullmatch(r"--?[km]", flag)}
        words = (set(command.argv[1:]) & command.unquoted) - values - set(command.texts)
        if words & _ENGLISH and command.program not in ("test", "[", "expr"):
            return True
    return False


def _change(command: Command) -> str:
    """Why the command changes something beyond the workspace, if it does."""
    program = command.program
    if program in _HARMLESS:
        return ""
    arguments = split(command.argv[1:], _SELECTORS)
    if program == "git":
        verb = "".join(split(command.argv[1:], "-C -c", leading=True).operands[:1])
        return _GIT_VERBS.get(verb, "")
    own_options = split(command.argv[1:], leading=True)
    is_inline = own_options.has("-c -e -p -l --check --test --eval")
    if is_inline and _INTERPRETERS.fullmatch(program):
        return ""
    words = [program]
    for before, word in pairwise([program, *arguments.operands]):
        is_file = "/" in word or re.search(r"\.(?:[cm]?[jt]s|py|sh|rb|exs|php|go|sql|ya?ml)$", word)
        if not is_file or _INTERPRETERS.fullmatch(before):
            words.append(posixpath.basename(word.removesuffix("/main.go")).lower())
    for at, word in enumerate(words):
        # The first word that says either decides: `test:seed` checks, and `seed:test` seeds.
        pieces = ["test"] if re.search(r"[._](?:test|spec)\.", word) else re.split(r"[:._-]", word)
        known = (one for one in (word, *pieces) if one in _CHANGES or one in _CHECKS)
        if (verb := next(known, "")) in _CHANGES:
            return _CHANGES[verb]
        if verb and program not in _TAKE_TARGETS:  # the words after it only say what to check
            words = words[:at]
            break
    line = " ".join(words)[:500]
    matching = (why for why, it in _CHANGING_COMMANDS.items() if re.search(rf"\b(?:{it})\b", line))
    return next(matching, "")


def _service(command: Command, script: Script) -> str:
    program, line = command.program.partition("@")[0], " ".join(command.argv[1:])
    if {"--version", "--help"} & set(command.argv):
        return ""
    if program in _CLIENTS and not (script.has_background_job and _LOOPBACK.search(line)):
        return f"it needs a service that {program} can reach"
    is_offline = "compose" in f"{program} {line}" and "config" in command.argv
    if (program in _SERVICES and not is_offline) or re.match(
        r"terraform plan", f"{program} {line}"
    ):
        return f"it needs a service that {program} can reach"
    is_ended = script.has_background_job or "timeout" in script.wrappers
    if program not in _HARMLESS and _SERVER.fullmatch(f"{program} {line}") and not is_ended:
        return "it starts a server"
    return ""


def _outside_paths(script: Script, checkout: str) -> Iterator[str]:
    folder = "."
    for command in script.commands:
        texts = command.texts
        for word in (word for word in command.argv if word not in texts):
            path = MARK.sub(".", word)
            if path.startswith("-") or re.match(r"\w+=", path):
                path = path.partition("=")[2]
            is_code = bool(re.search(r"[\n(]", path))
            for one in re.findall(r"""["']([~/A-Z][^"'\n]*)""", path) if is_code else [path]:
                is_operand = command.program in _FILE_TOOLS and not is_code
                if _is_outside(one, is_operand, checkout):
                    yield one
            inside = posixpath.normpath(posixpath.join("." if MARK.match(word) else folder, path))
            if not is_code and f"{inside}/".startswith("../"):
                yield inside
            if command.program in ("cd", "pushd") and word is command.argv[-1]:
                # Where a variable leads is not known, so nothing after it counts as leaving.
                folder = "/" if "$" in word or word == "-" else inside


def _is_outside(path: str, names_a_file: bool, checkout: str) -> bool:
    folder = f"{path.rstrip('/')}/"
    is_above = checkout.startswith(folder) and folder.count("/") > 2
    if is_above or folder.startswith(f"{checkout}/"):
        return True
    if _ALWAYS_THERE.match(path):
        return False
    return is_machine_path(path) or (names_a_file and bool(re.match(r"/\w", path)))
