"""A plan's identity, so that a receipt cannot vouch for a plan that has since changed."""

import codecs
import hashlib


def plan_hash(content: bytes) -> str:
    """SHA-256 without what a checkout or an editor adds: a BOM, CRLF, blank space at the ends."""
    lines = content.removeprefix(codecs.BOM_UTF8).strip().splitlines()
    return hashlib.sha256(b"\n".join(line.rstrip() for line in lines)).hexdigest()
