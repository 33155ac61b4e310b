"""Patterns that find secrets: by their shape, by the name beside them, or by their variable.

No pattern measures entropy, so model ids, commit hashes and paths are left alone. Every
repetition is bounded or possessive (`++`, `*+`), or consumes what it scans, so matching is linear.

All are compiled with `re.VERBOSE`: a literal space is written `[ ]`.
"""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from urllib.parse import quote

from attrs import frozen


@frozen(kw_only=True, eq=False)
class SecretPattern:
    example: str
    """Text that matches when a secret stands in place of `{}`."""
    keywords: Sequence[str]
    """Every match holds one of these words, in any letter case. Text with none is not scanned."""
    regex: str
    """The last group that matched is the secret."""

    @cached_property
    def compiled(self) -> re.Pattern[str]:
        return re.compile(self.regex, re.VERBOSE)


_WORD_START = r"""(?:
    (?<![\w-])
  | (?<=\\[nrt])            # after an escape in JSON
  | (?<=%3D) | (?<=%20)     # after `=` or a space in a URL
  | (?<=\dm)                # after a colour code
)"""

BY_SHAPE = (
    SecretPattern(
        example="ghp_{}",
        keywords=[
            *("sk-", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "xox"),
            *("aiza", "ya29.", "k_live_", "k_test_", "pypi-", "akia", "asia"),
        ],
        regex=r"""(
            sk-(?:ant|proj|or|svcacct|admin)-[\w-]{8,}          # Anthropic, OpenAI, OpenRouter
          | gh[pousr]_[A-Za-z0-9]{20,} | github_pat_\w{20,}     # GitHub
          | glpat-[\w.-]{16,}                                   # GitLab
          | xox[abeprs]-[\w-]{10,}                              # Slack
          | AIza[\w-]{30,} | ya29\.[\w.-]{20,}                  # Google
          | [sr]k_(?:live|test)_\w{16,}                         # Stripe
          | pypi-AgE[\w-]{20,}                                  # PyPI
          | A[KS]IA[A-Z0-9]{16}                                 # AWS
        )""",
    ),
    SecretPattern(  # prefixes so short that they count only at the start of a word
        example="hf_{}",
        keywords=["sk-", "xai-", "hf_", "npm_", "gsk_", "eyj"],
        regex=rf"""(?=[sxhnge]) {_WORD_START} (
            sk- (?=[a-z-]{{0,40}}+[A-Z0-9]) [\w-]{{16,}}    # but not sk-learn-pipeline-for-models
          | (?:xai-|hf_|npm_|gsk_) [A-Za-z0-9]{{30,}}       # xAI, Hugging Face, npm, Groq
          | eyJ[\w-]{{6,}}+ (?:\.[\w-]*+){{0,4}}            # a JWT
        )""",
    ),
    SecretPattern(
        example="-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----",
        keywords=["-----begin"],
        regex=r"""
            -----BEGIN[ ][A-Z ]{0,20}PRIVATE[ ]KEY(?:[ ]BLOCK)?-----
            ((?: (?!-----END | [ ][a-z]{1,8}[ ]) [\s\S] ){1,16000}+)    # up to END, or to prose
            (?:-----END[A-Z ]{0,40}-----)?
        """,
    ),
    SecretPattern(
        example="postgres://app:{}@db:5432/shop",
        keywords=["@"],
        regex=r""" : \\?/ \\?/ (?!git@) (?:
            ([^\s/\"]{1,512})                                       # a token, or user:password
          | ([^\s/:@\"]{0,128} : (?!\d{1,5}/) [^\s@\"]{1,256})      # with a slash, but no port
        ) @""",
    ),
)

_PASSWORD = r"pass(?:word|wd|phrase)"
_NAME = rf"""(?:
    {_PASSWORD} | secret | credentials?
  | (?<!init_) (?<!legacy_) (?<!unexpected[ ]) token    # not a binding's fields, or a syntax error
  | (?:api|access|account|secret|private|signing|subscription) [ _-]? key
)"""
_NAME_KEYWORDS = ["pass", "secret", "credent", "token", "key"]

_QUOTE = r"""\\{0,3} ["']?"""  # optional, and perhaps escaped, as in JSON inside JSON
_ASSIGNMENT = rf"{_QUOTE} [ \t]{{0,32}} (?: := | => | [:=](?![:=]) ) [ \t]{{0,32}}+"
_NOT_PROSE = r"(?! (?<=[ ]) (?-i: [a-z]{1,10} [,;]? [ ] [A-Za-z`] ) )"
_NOT_PATH_OR_MODEL = (
    rf"(?! {_QUOTE} (?: ~/ | \.{{1,2}}/ | (?-i:/[a-z._-]{{2,32}}/) | claude- | gpt- ) )"
)
_NOT_CODE = r"""(?!
    [$<{\[(]                # a variable or a placeholder
  | [\w.]{1,64}+ [(\[]      # a call or an index
  | (?:str|string|int|bool|none|null|nil|true|false) (?![\w-])
)"""
_VALUE = rf"""(?:
    " ((?: [^"\\\n] | \\. )++)                              # in double quotes
  | ' ([^'\n]++)                                            # in single quotes
  | \\{{1,3}}" ((?: [^"\\\n] | \\(?!\\{{0,2}}") )++)        # in escaped double quotes
  | {_NOT_CODE} ((?: [^\s"'\\] | \\(?![nrt"\\]) )++)        # bare
)"""

BY_NAME = (
    SecretPattern(  # a password is a secret even where it looks like prose or a path
        example="password: {}",
        keywords=["pass"],
        regex=rf"(?i) {_PASSWORD} {_ASSIGNMENT} {_VALUE}",
    ),
    SecretPattern(
        example='"client_secret": "{}"',
        keywords=_NAME_KEYWORDS,
        regex=rf"(?i) (?=[psact]) {_NAME} {_ASSIGNMENT} {_NOT_PROSE} {_NOT_PATH_OR_MODEL} {_VALUE}",
    ),
    SecretPattern(
        example="login --auth-token {}",
        keywords=_NAME_KEYWORDS,
        regex=rf"""(?i) --(?=[a-z]) (?:[a-z]{{1,16}}+-){{0,4}} {_NAME} [ \t]{{1,32}}
            (?=[^\s-]) (?![a-z]{{1,4}}\s)       # not another flag, or a short word such as `or`
            {_VALUE}
        """,
    ),
    SecretPattern(
        example="Cookie: theme=dark; sid={}",
        keywords=["author", "cook"],
        regex=rf"""(?i) (?:authorization|cookies?) {_ASSIGNMENT} {_QUOTE}
            ((?: [^\r\n"\\] | (?<==) \\?" [^"\s]{{1,4096}} " )++)   # to the line's end, past a="b"
        """,
    ),
    SecretPattern(
        example="Bearer {}",
        keywords=["bearer"],
        regex=r"""(?i) bearer [ \t]{1,32}
            (?! [a-z]{1,16} (?![\w~+/=-]|\.\w) )    # not a plain word, as in Bearer authentication
            ([\w.~+/=-]{8,})
        """,
    ),
    SecretPattern(
        example="https://example.com/v1?alt=sse&key={}",
        keywords=["key=", "g=", "pwd=", "pass=", "auth=", "nature="],
        regex=r"(?i) [?&;] [ ]? (?:key|sig|pwd|pass|auth|[a-z-]{0,16}signature) = ([^\s&;\"'\\]+)",
    ),
    SecretPattern(
        example="DB_PASS={}",
        keywords=["_pass", "_pwd", "_pat=", "_key=", "_auth="],
        regex=r"""_ (?: (?:PASS|PWD|PAT|KEY|AUTH|auth)= | (?:PASS|PWD):[ ] )
            [\"']? (?![$<]) ([^\s\"'\\]+)
        """,
    ),
    SecretPattern(
        example="<password>{}</password>",
        keywords=["</"],
        regex=rf"(?i) <{_NAME}> ([^<\s$\"\\]{{1,512}}) </",
    ),
    SecretPattern(
        example="machine example.com login me password {}",
        keywords=["machine"],
        regex=r"machine [ ] \S{1,256} [ ] login [ ] \S{1,256} [ ] password [ ] ([^\s\"\\]+)",
    ),
    SecretPattern(
        example="mysqldump -uroot -p{} shop",
        keywords=["mysql", "mariadb"],
        regex=r"(?:mysql|mariadb) [a-z]{0,8} [ ] [^\n]{0,200}? (?<=[ ]) -p [\"']? ([^\s\"'\\]+)",
    ),
    SecretPattern(
        example="jdbc:oracle:thin:app/{}@db:1521",
        keywords=["jdbc:"],
        regex=r"jdbc:oracle: [a-z]{1,8} : \w{1,128} / ([^\s@\"\\]{1,256}) @",
    ),
    SecretPattern(
        example="https://hooks.slack.com/services/{}",
        keywords=[".com/"],
        regex=r"(?: hooks\.slack\.com/services | discord\.com/api/webhooks ) / ([\w/-]+)",
    ),
    SecretPattern(
        example="curl -s -u admin:{} example.com",
        keywords=["curl"],
        regex=r"curl [ ] [^\n]{0,200}? (?:-u|--user) [ ] [\"']? [^\s:]{1,128} : ([^\s\"']+)",
    ),
)
ALL_PATTERNS = BY_SHAPE + BY_NAME

_SECRET_VARIABLE = r"""(?ix) (?:
    TOKEN | SECRETS? | PASSWORD | PASSWD | PASSPHRASE | APIKEY | CREDENTIALS? | COOKIES?
  | AUTHORIZATION | CONNECTION_?STRING                                  # as in PGPASSWORD
  | (?<![A-Z]) (?:KEYS?|PASS|PAT|AUTH|DSN|JWT|HEADERS|WEBHOOK) | _PWD   # API_KEY, but not MONKEY
) (?![A-Z])"""
_HARMLESS_VARIABLE = r"""(?ix)
    _(?:FILE|PATH|DIR|SOCK|NAME|USER|USERNAME|MODE|TYPE|METHOD|MODEL|ENV|MS)$   # SSH_AUTH_SOCK
  | (?:CACHE|PUBLIC|MODEL|CONFIG)_KEY
"""
_SHORTEST_VALUE = 6

_GENERATED = r"""(?x) (?<![A-Za-z0-9])
    (?=[A-Za-z]*+\d[0-9]*+[A-Za-z]+\d) [A-Za-z0-9]{16}  # letters and digits, mixed
"""
_CREDENTIAL_VARIABLE = r"(?i)(?:KEY|TOKEN|SECRET|PASS(?:WORD|WD|PHRASE)?|_PWD|_PAT)(?:_?\d+)?$"
_LONG_ENOUGH = r"\S{17,}|(?=.*\d)\S{12,}"
_ORDINARY = r"""(?x)
    ^[~.]*/[a-z._-]+/ | ^[~.]+/ | \.[a-z]{3,4}$ | ://       # a path, a file's name or a URL
  | ^\$ | ^[A-Z_]+$                                         # the name of another variable
  | (?i: ^ (?! .* (?:[a-z0-9]{13}|\d{4}) ) .*               # a placeholder, all in plain words
        (?<![a-z]) (?:test|dev|example|change|insecure|placeholder|your|required|needed) )
"""


def secret_values(environ: Mapping[str, str]) -> set[str]:
    """The values of secret-looking variables, line by line, also as JSON and URLs spell them."""
    return _spellings(line for _, line in _secret_lines(environ) if len(line) >= _SHORTEST_VALUE)


def credential_values(environ: Mapping[str, str]) -> set[str]:
    """Those of the `secret_values` that honest work would not hold by chance.

    Masking `postgres` in a log costs little, but withholding each file that holds it loses work.
    """
    return _spellings(line for name, line in _secret_lines(environ) if _is_credential(name, line))


def _is_credential(name: str, value: str) -> bool:
    is_chosen = re.search(_CREDENTIAL_VARIABLE, name) and re.fullmatch(_LONG_ENOUGH, value)
    return bool(re.search(_GENERATED, value) or (is_chosen and not re.search(_ORDINARY, value)))


def _secret_lines(environ: Mapping[str, str]) -> set[tuple[str, str]]:
    return {
        (name, line.strip())
        for name, value in environ.items()
        if _looks_secret(name) and not _is_existing_path(value)
        for line in value.splitlines()
    }


def _spellings(lines: Iterable[str]) -> set[str]:
    return {
        spelling
        for line in lines
        for spelling in (line, json.dumps(line)[1:-1], quote(line, safe="", errors="replace"))
    }


@lru_cache(maxsize=1024)
def _looks_secret(name: str) -> bool:
    return bool(re.search(_SECRET_VARIABLE, name) and not re.search(_HARMLESS_VARIABLE, name))


def _is_existing_path(value: str) -> bool:
    return value.startswith("/") and os.path.exists(value)  # noqa: PTH110 (Path.exists can raise)
