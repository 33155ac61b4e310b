"""Escapes text from agents, providers and configs, so that it is safe to print."""

import re

FRAME_MARKER = 'modelbind-receipt "'
"""Opens a framed receipt in a job log. JSON escapes the quote, so no JSON string can hold it."""

_COLOUR = r"\x1b\[[0-9;]{0,64}m"
_UNPRINTABLE = (
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069"
    r"\ud800-\udfff\ufeff\ufffe\uffff]"
)
# GitHub's runner trims a line before it looks for `::`, and finds `##[` anywhere in it.
# Azure Pipelines and TeamCity have `##vso[` and `##teamcity[`.
_COMMAND = r"(?mi)^[^\S\n]*+:(?=:)|##(?=(?:vso|teamcity)?\[)"


def inert(text: str) -> str:
    """Disarm terminal escapes, CI commands and receipt frames in the text. Pass whole lines."""
    text = without_colour(text).replace("\r\n", "\n")
    text = re.sub(_UNPRINTABLE, lambda found: ascii(found[0])[1:-1], text)
    text = re.sub(_COMMAND, r"\g<0> ", text)
    return text.replace(FRAME_MARKER, FRAME_MARKER.replace("-", " "))


def one_line(text: str) -> str:
    return inert(" ".join(text.split()))


def inert_json(document: str) -> str:
    """Escape CI commands in an ASCII JSON document, without changing its data."""
    return re.sub(r"(?i)##(vso|teamcity)?\[", r"##\1\\u005b", document)


def without_colour(text: str) -> str:
    """Remove colour codes, which variables such as FORCE_COLOR put even into a pipe."""
    return re.sub(_COLOUR, "", text)
