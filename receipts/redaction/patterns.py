"""What a secret looks like: by its own shape, by the name beside it, or by its variable.

Nothing here goes by entropy, so model ids, commit hashes and paths are left alone. Every
repetition is bounded or consumes what it scans, which keeps matching linear.
"""

import json
import os
import re
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import quote

from attrs import frozen

# Escaped JSON, URL encoding and colour codes all put a letter or digit before a word.
_START = r"(?:(?<![\w-])|(?<=\\[nrt])|(?<=%3D)|(?<=%20)|(?<=\dm))"


@frozen(eq=False)
class Sign:
    cues: str
    """Each match holds one of these words, in some case. Most text has none, and is not scanned."""
    pattern: str
    """The last group that matched is the secret."""


SHAPES = (
    Sign(
        "sk- ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- xox aiza ya29. k_live_ k_test_ pypi- "
        "akia asia",
        r"(sk-(?:ant|proj|or|svcacct|admin)-[\w-]{8,}|gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}"
        r"|glpat-[\w.-]{16,}|xox[abeprs]-[\w-]{10,}|AIza[\w-]{30,}|ya29\.[\w.-]{20,}"
        r"|[sr]k_(?:live|test)_\w{16,}|pypi-AgE[\w-]{20,}|A[KS]IA[A-Z0-9]{16})",
    ),
    Sign(
        "sk- xai- hf_ npm_ gsk_ eyj",
        rf"(?=[sxhnge]){_START}(sk-(?=[a-z-]{{0,40}}+[A-Z0-9])[\w-]{{16,}}"
        r"|(?:xai-|hf_|npm_|gsk_)[A-Za-z0-9]{30,}"
        r"|eyJ[\w-]{6,}+(?:\.[\w-]*+){0,4})",
    ),
    # A key that has no END line stops where prose resumes.
    Sign(
        "-----begin",
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
        r"((?:(?!-----END| [a-z]{1,8} )[\s\S]){1,16000}+)(?:-----END[A-Z ]{0,40}-----)?",
    ),
    Sign(
        "@",
        r":\\?/\\?/(?!git@)(?:([^\s/\"]{1,512})|([^\s/:@\"]{0,128}:(?!\d{1,5}/)[^\s@\"]{1,256}))@",
    ),
)

_PASSWORD = r"pass(?:word|wd|phrase)"
_NAME = (
    rf"(?:{_PASSWORD}|secret|credentials?|(?<!init_)(?<!legacy_)(?<!unexpected )token"
    r"|(?:api|access|account|secret|private|signing|subscription)[ _-]?key)"
)
_NAME_CUES = "pass secret credent token key"
_IS = r"""\\{0,3}["']?[ \t]{0,32}(?::=|=>|[:=](?![:=]))[ \t]{0,32}+"""
_NOT_PROSE = r"(?!(?<= )(?-i:[a-z]{1,10}[,;]? [A-Za-z`]))"
_NOT_PATH_OR_MODEL = r"""(?!\\{0,3}["']?(?:~/|\.{1,2}/|(?-i:/[a-z._-]{2,32}/)|claude-|gpt-))"""
_NOT_CODE = (
    r"(?![$<{\[(]|[\w.]{1,64}+[(\[]|(?:str|string|int|bool|none|null|nil|true|false)(?![\w-]))"
)
_VALUE = (
    r"""(?:"((?:[^"\\\n]|\\.)++)|'([^'\n]++)|\\{1,3}"((?:[^"\\\n]|\\(?!\\{0,2}"))++)"""
    rf"""|{_NOT_CODE}((?:[^\s"'\\]|\\(?![nrt"\\]))++))"""
)
_HEADER_VALUE = r"""\\{0,3}["']?((?:[^\r\n"\\]|(?<==)\\?"[^"\s]{1,4096}")++)"""

NAMED = (
    Sign("pass", rf"(?i){_PASSWORD}{_IS}{_VALUE}"),
    Sign(_NAME_CUES, rf"(?i)(?=[psact]){_NAME}{_IS}{_NOT_PROSE}{_NOT_PATH_OR_MODEL}{_VALUE}"),
    Sign(
        _NAME_CUES,
        rf"(?i)--(?=[a-z])(?:[a-z]{{1,16}}+-){{0,4}}{_NAME}"
        rf"[ \t]{{1,32}}(?=[^\s-])(?![a-z]{{1,4}}\s){_VALUE}",
    ),
    Sign("author cook", rf"(?i)(?:authorization|cookies?){_IS}{_HEADER_VALUE}"),
    Sign("bearer", r"(?i)bearer[ \t]{1,32}(?![a-z]{1,16}(?![\w~+/=-]|\.\w))([\w.~+/=-]{8,})"),
    Sign(
        "key= g= pwd= pass= auth= nature=",
        r"(?i)[?&;] ?(?:key|sig|pwd|pass|auth|[a-z-]{0,16}signature)=([^\s&;\"'\\]+)",
    ),
    Sign(
        "_pass _pwd _pat= _key= _auth=",
        r"_(?:(?:PASS|PWD|PAT|KEY|AUTH|auth)=|(?:PASS|PWD): )[\"']?(?![$<])([^\s\"'\\]+)",
    ),
    Sign("</", rf"(?i)<{_NAME}>([^<\s$\"\\]{{1,512}})</"),
    Sign("machine", r"machine \S{1,256} login \S{1,256} password ([^\s\"\\]+)"),
    Sign("mysql mariadb", r"(?:mysql|mariadb)[a-z]{0,8} [^\n]{0,200}?(?<= )-p[\"']?([^\s\"'\\]+)"),
    Sign("jdbc:", r"jdbc:oracle:[a-z]{1,8}:\w{1,128}/([^\s@\"\\]{1,256})@"),
    Sign(".com/", r"(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/([\w/-]+)"),
    Sign("curl", r"curl [^\n]{0,200}?(?:-u|--user) [\"']?[^\s:]{1,128}:([^\s\"']+)"),
)

_SECRET_VARIABLE = (
    r"(?i)(?:TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|APIKEY|CREDENTIALS?|COOKIES?|AUTHORIZATION"
    r"|CONNECTION_?STRING|(?<![A-Z])(?:KEYS?|PASS|PAT|AUTH|DSN|JWT|HEADERS|WEBHOOK)|_PWD)(?![A-Z])"
)
_HARMLESS_VARIABLE = (
    r"(?i)_(?:FILE|PATH|DIR|SOCK|NAME|USER|USERNAME|MODE|TYPE|METHOD|MODEL|ENV|MS)$"
    r"|(?:CACHE|PUBLIC|MODEL|CONFIG)_KEY"
)
SHORTEST_VALUE = 6


def values_in(environ: Mapping[str, str]) -> set[str]:
    """The values of secret-looking variables, line by line, also as JSON and URLs spell them."""
    lines = {
        line.strip()
        for name, value in environ.items()
        if _looks_secret(name) and not (value.startswith("/") and os.path.exists(value))  # noqa: PTH110 (never raises)
        for line in value.splitlines()
    }
    return {
        spelling
        for line in lines
        if len(line) >= SHORTEST_VALUE
        for spelling in (line, json.dumps(line)[1:-1], quote(line, safe="", errors="replace"))
    }


@lru_cache(maxsize=1024)
def _looks_secret(name: str) -> bool:
    return bool(re.search(_SECRET_VARIABLE, name) and not re.search(_HARMLESS_VARIABLE, name))
