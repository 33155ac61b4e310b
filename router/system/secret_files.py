"""Which file names hold secrets. The guard against reading them and the commit filter share it."""

import re

EXAMPLE = r"(example|sample|template|dist)"
"""A pattern for the words that mark a settings file as holding no real values."""

_SECRET = re.compile(
    r"""
      \.env(\..*)? | .+\.env                         # .env.local, prod.env
    | .+\.(key|p12|pfx|jks|keystore|tfstate)         # key stores, and Terraform's state
    | id_(rsa|dsa|ecdsa|ed25519)                     # private SSH keys
    | \.(netrc|pypirc|pgpass|git-credentials) | \.?credentials
    | \.?(credentials|secrets?|auth|service[-_]account.*)\.(json|ya?ml|toml)
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_NOT_SECRET = re.compile(
    rf"""(^|/)(
      \.env[^/]*\.{EXAMPLE} | ([^/]*[._-])?{EXAMPLE}\.env    # .env.local.example, sample.env
    | (locales?|i18n|lang|translations|messages)/([^./][^/]*/)*auth\.(json|ya?ml|toml)  # wording
    )$""",
    re.VERBOSE | re.IGNORECASE,
)


def is_secret_name(path: str) -> bool:
    """Whether a POSIX path, relative or absolute, names a secret file. The disk is not read."""
    return bool(_SECRET.fullmatch(path.rpartition("/")[2])) and not _NOT_SECRET.search(path)
