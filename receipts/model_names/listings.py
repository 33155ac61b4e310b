"""The models that providers list, from the data that ships with genai-prices.

It is a price list, so one entry may hold several models of one price. Two entries in one
provider's list are good evidence of two models; one entry is only weak evidence of one.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from attrs import frozen

from receipts.model_names.spelling import Name, parse

if TYPE_CHECKING:
    from genai_prices.types import MatchLogic, Provider


@frozen(kw_only=True)
class Listing:
    """One entry in one provider's list."""

    provider: str
    by_maker: bool
    name: Name
    aliases: frozenset[Name]

    @property
    def names(self) -> frozenset[Name]:
        return self.aliases | {self.name}


def providers() -> "list[Provider]":
    import genai_prices  # slow, and names that are spelled alike do not need it

    return genai_prices.data_snapshot.get_snapshot().providers


@lru_cache(maxsize=256)
def listings(family: str) -> tuple[Listing, ...]:
    """The entries whose name starts with this word."""
    return tuple(
        Listing(
            provider=provider.id,
            by_maker=bool(provider.model_match and provider.model_match.is_match(model.id)),
            name=parse(model.id),
            aliases=frozenset(map(parse, _exact_names(model.match))),
        )
        for provider in providers()
        for model in provider.models
        if family in model.id.lower() and parse(model.id).words[:1] == (family,)
    )


def _exact_names(match: "MatchLogic") -> Iterator[str]:
    """Prefixes and patterns are left out, since they also match later models."""
    from genai_prices.types import ClauseEquals, ClauseOr

    if isinstance(match, ClauseEquals):
        yield match.equals
    elif isinstance(match, ClauseOr):
        for clause in match.or_:
            yield from _exact_names(clause)
