"""The files that well-known programs print, write and remove, and the text that they print."""

import re
from collections.abc import Sequence
from itertools import pairwise, takewhile

from attrs import frozen

from router.guards.programs.arguments import Arguments, split
from router.guards.tool_call import UNKNOWN, program_name

_GREP = (
    "-e -f -m -A -B -C -d --regexp --file --max-count --include --exclude --exclude-dir "
    "--exclude-from --context --after-context --before-context"
)
_RG = (
    f"{_GREP} -g -t -T -r -j -M -E --glob --iglob --type --type-not --replace --ignore-file "
    "--type-add --max-depth --sort --color"
)
_AWK = "-f -F -v -i -e --file"

# Programs whose first operand is a pattern or a script, with the options that take a value.
SEARCHERS = {
    **dict.fromkeys(("grep", "egrep", "fgrep", "zgrep", "ag", "ack"), _GREP),
    **dict.fromkeys(("awk", "gawk", "mawk"), _AWK),
    **dict.fromkeys(("sed", "gsed"), "-e -f -l --expression --file"),
    **dict.fromkeys(("jq", "yq"), "-f --from-file --indent"),
    "rg": _RG,
}
PRINTERS = {
    **dict.fromkeys(("cat", "tac", "less", "more", "most", "nl", "rev", "zcat", "comm"), ""),
    **dict.fromkeys(("strings", "xxd", "od", "hexdump", "base64", "base32", "pr"), ""),
    **dict.fromkeys(("fold", "fmt", "expand", "column", "join", "uniq", "iconv", "shuf"), ""),
    **dict.fromkeys(("view", "vi", "vim", "nvim", "nano", "get-content", "sdiff"), ""),
    **dict.fromkeys(("head", "tail"), "-n -c --lines --bytes"),
    **dict.fromkeys(("bat", "batcat"), "-l -r --language --line-range"),
    "cut": "-d -f -c -b",
    "paste": "-d",
    "sort": "-k -t -o --output",
    "diff": "-x -I -U --exclude --label",
}
_COPY = "-t -S --target-directory --suffix"
_COPIERS = {
    **dict.fromkeys(("cp", "mv", "ln"), _COPY),
    "install": f"{_COPY} -m -o -g",
    "rsync": "-e -f --exclude --include --filter --exclude-from",
}
_WRITERS = {"tee": "", "sponge": "", "touch": "-d -r -t", "truncate": "-s -r", "shred": "-n -s"}
_NO_LINES = "-l -c -q --files-with-matches --files-without-match --count --quiet"
# The options with which a program tells of a file without printing any of it.
_QUIET_OPTIONS = {
    **dict.fromkeys(("grep", "egrep", "fgrep", "zgrep"), f"{_NO_LINES} -L --silent"),
    "rg": f"{_NO_LINES} --count-matches",
    "diff": "-q --brief",
}
_SUMMARISERS = re.compile(r"wc|cmp|(ck|md5|sha\d*)sum")


@frozen(kw_only=True)
class FileAccess:
    """The files that a command uses. It `reads` a file only if it would print the contents."""

    reads: Sequence[str] = ()
    writes: Sequence[str] = ()
    removes: Sequence[str] = ()


def files_used(argv: Sequence[str]) -> FileAccess:
    program, words = program_name(argv[0]), argv[1:]
    if program in SEARCHERS:
        return files_searched(program, words)
    if program in _COPIERS:
        return _copied(program, split(words, _COPIERS[program]))
    if program in _WRITERS:
        return FileAccess(writes=split(words, _WRITERS[program]).operands)
    match program:
        case "rm" | "unlink" | "rmdir":
            return FileAccess(removes=split(words).operands)
        case "dd":
            given = dict(word.partition("=")[::2] for word in words)
            if "of" in given:
                return FileAccess(writes=[given["of"]])
            return FileAccess(reads=[given["if"]] if "if" in given else [])
        case "perl" | "ruby":
            arguments = split(words, "-e -E -I -M -m")
            files = arguments.operands if arguments.has("-p -n") else ()
            return FileAccess(writes=files) if arguments.has("-i") else FileAccess(reads=files)
        case "python" | "python3" if words[:2] == ("-m", "json.tool"):
            return FileAccess(reads=split(words[2:], "--indent").operands[:1])
        case "openssl" if words[:1] in (("rsa",), ("ec",), ("pkey",)) and "-in" in words[:-1]:
            prints = "-text" in words or not {"-out", "-noout", "-pubout"} & set(words)
            return FileAccess(reads=[words[words.index("-in") + 1]] if prints else [])
    return FileAccess(reads=split(words, PRINTERS[program]).operands if program in PRINTERS else ())


def prints_no_content(argv: Sequence[str]) -> bool:
    """Whether the command prints only names, counts or checksums of its files and its input."""
    program = program_name(argv[0])
    arguments = split(argv[1:], SEARCHERS.get(program) or PRINTERS.get(program, ""))
    return bool(_SUMMARISERS.fullmatch(program)) or arguments.has(_QUIET_OPTIONS.get(program, ""))


def files_searched(program: str, words: Sequence[str]) -> FileAccess:
    """The files that one of `SEARCHERS` prints from, or edits in place."""
    if program in ("jq", "yq"):
        words = _without_jq_variables(words)
    arguments = split(words, SEARCHERS[program])
    if arguments.has("--files"):  # rg lists names only
        return FileAccess()
    scripts = "-f --from-file" if program in ("jq", "yq") else "-e -f --regexp --expression --file"
    operands = [word for word in arguments.operands if word or "sed" not in program]  # BSD: -i ''
    files = operands if arguments.has(scripts) else operands[1:]
    edits = program in ("sed", "gsed", "yq") and arguments.has("-i --in-place --inplace")
    if edits or "inplace" in arguments.values("-i"):
        return FileAccess(writes=files)
    globs = [each for each in arguments.values("--include -g --glob --iglob") if each[:1] != "!"]
    return FileAccess(reads=[*files, *(f"{UNKNOWN}/{each}" for each in globs)])


def _without_jq_variables(words: Sequence[str]) -> list[str]:
    kept, rest = [], iter(words[1:] if words[:1] in (("e",), ("eval",)) else words)
    for word in rest:
        if word in ("--arg", "--argjson"):
            next(rest, ""), next(rest, "")
        else:
            kept.append(word)
    return kept


def _copied(program: str, arguments: Arguments) -> FileAccess:
    sources, target = arguments.operands, arguments.values("-t --target-directory")
    if not target or program == "rsync":
        sources, target = sources[:-1], list(sources[-1:])
    if not sources or (
        program == "rsync" and (arguments.has("-n --dry-run") or ":" in "".join(target))
    ):
        return FileAccess()
    return FileAccess(
        reads=sources if target in (["/dev/stdout"], ["/dev/stderr"]) else (),
        writes=target,
        removes=sources if program == "mv" else (),
    )


def paths_found_by(words: Sequence[str]) -> list[str]:
    """Paths that stand for what `find` would match."""
    roots = list(takewhile(lambda word: word[:1] not in "-(!", words)) or ["."]
    names = [
        name
        for index, (test, name) in enumerate(pairwise(words))
        if test in ("-name", "-iname")
        and words[index - 1] not in ("!", "-not")
        and "-prune" not in words[index + 2 : index + 3]
    ]
    return [f"{root}/{UNKNOWN}/{name}" for root in roots[:8] for name in names[:8] or [UNKNOWN]]


def output_of(argv: Sequence[str], stdin: str) -> str:
    """What the command would print, as far as is known. A pipe or `$(...)` may pass it on."""
    program, words = program_name(argv[0]), argv[1:]
    match program:
        case "echo":
            line = " ".join(word for word in words if not re.fullmatch("-[neE]+", word))
            return line.replace("\\n", "\n") + "\n"
        case "printf" if words:
            values = iter(words[1:])
            line = re.sub(r"%[-\d.]*[a-z]", lambda _: next(values, ""), words[0])
            return "\n".join([line, *values]).replace("\\n", "\n")
        case "which" | "command":
            return "".join(words[-1:])
        case "find":
            return "\n".join(paths_found_by(words))
        case "ls":
            return "\n".join(split(words).operands)
        case "grep" | "rg" if split(words, SEARCHERS[program]).has("-l --files-with-matches"):
            return "\n".join(f"{UNKNOWN}/{it}" for it in files_searched(program, words).reads)
        case "cat" | "tee" | "sort" | "uniq" | "grep" | "sed" | "head" | "tail" | "envsubst":
            return stdin or f"{UNKNOWN}\n"
    return f"{UNKNOWN}\n"
