"""Binds an agent to a model. Pure: it reads no file and no variable."""

from collections.abc import Callable

from attrs import evolve, frozen

from receipts.records import BindingKind, BindingRecord, Source
from router.binding import tiers
from router.binding.tiers import Found, found
from router.config.catalog import agent_name
from router.config.key_types import tidy_value
from router.config.loader import Config
from router.config.normalize import quoted
from router.config.validate import agent_fix
from router.errors import ConfigError, FailureKind, UsageError

_EXPLICIT = ("flag", "override")


@frozen(kw_only=True)
class Binding:
    """The model that an agent gets, and the rule that chose it. See docs/configuration.md."""

    agent: str
    kind: BindingKind
    source: str
    where: Source | None = None
    configured_model: str | None = None
    """The model as an override or a flag spells it."""
    resolved_model: str | None
    """None if the agent is unpinned."""
    legacy_token: str
    """What GSD's own resolver answers, which may be `inherit`."""
    init_token: str
    """What GSD's init payloads pass on: the model, or "" if the agent is unpinned."""
    reasoning_effort: str | None = None
    attempt: int = 0

    def record(self) -> BindingRecord:
        return BindingRecord.model_validate(self, from_attributes=True)


@frozen
class Query:
    """The input of each rule. A rule returns a model, or None to pass to the next rule."""

    config: Config
    agent: str
    attempt: int
    model: str | None


def _flag(query: Query) -> Found | None:
    return Found(query.model, "flag", Source(key="--model")) if query.model else None


def _override(query: Query) -> Found | None:
    key = ("model_overrides", query.agent)
    model = query.config.value(*key)
    return found(query.config, model, "override", key) if model else None


def _omit(query: Query) -> Found | None:
    if query.config.settings.resolve_model_ids != "omit":
        return None
    return found(query.config, "", "resolve-model-omit", ("resolve_model_ids",))


def _dynamic_routing(query: Query) -> Found | None:
    config = query.config
    if reached := tiers.providers_reached(config, query.attempt):
        key = ("dynamic_routing", "provider_escalation")
        return found(config, reached[-1], "provider-escalation", key)
    tier = tiers.routing_tier_at(config, query.agent, query.attempt)
    slot = tier and config.settings.dynamic_routing.tier_models.get(tier)
    if not tier or not slot:
        return None
    native = tiers.policy_entry(config, slot) or tiers.runtime_entry(config, slot)
    slot_key = ("dynamic_routing", "tier_models", tier)
    return found(config, native.value if native else slot, "dynamic-routing", slot_key)


def _inherit(query: Query) -> Found | None:
    tier = tiers.tier_of(query.config, query.agent)
    return tier if tier.value == "inherit" else None


def _model_policy(query: Query) -> Found | None:
    entry = tiers.policy_entry(query.config, tiers.tier_of(query.config, query.agent).value)
    return entry and evolve(entry, source="model-policy")


def _runtime_tier(query: Query) -> Found | None:
    return tiers.runtime_entry(query.config, tiers.tier_of(query.config, query.agent).value)


def _alias(query: Query) -> Found | None:
    config = query.config
    tier = tiers.tier_of(config, query.agent)
    if tier.value == "inherit":
        return None
    if config.settings.resolve_model_ids is True:
        where = config.source("catalog", "aliases", tier.value) or tier.where
        return evolve(tier, value=config.catalog.aliases[tier.value], where=where)
    return tier


# In order of precedence, under the names that `resolve --explain` shows.
RULES: dict[str, Callable[[Query], Found | None]] = {
    "--model": _flag,
    "model_overrides": _override,
    "omit": _omit,
    "dynamic_routing": _dynamic_routing,
    "inherit": _inherit,
    "model_policy": _model_policy,
    "runtime tier": _runtime_tier,
    "Claude alias": _alias,
}


@frozen(kw_only=True)
class Explanation:
    answers: dict[str, Found | None]
    """What each rule says, in order. The first answer won, and shadows the rest."""
    tier: Found
    effort: Found | None


def agents(config: Config) -> list[str]:
    return list(config.catalog.agents)


def resolve(config: Config, agent: str, attempt: int = 0, *, model: str | None = None) -> Binding:
    """The agent's binding on that attempt, counted from 0. `model` beats every setting."""
    query = _query(config, agent, attempt, model)
    answer = _first_answer(query)
    kind, effort = _kind(answer), _effort(query, answer)
    is_pinned = kind in ("explicit", "profile")
    return Binding(
        agent=query.agent,
        kind=kind,
        source=answer.source,
        where=answer.where,
        configured_model=answer.value if answer.source in _EXPLICIT else None,
        resolved_model=answer.value if is_pinned else None,
        legacy_token=answer.value,
        init_token=answer.value if is_pinned else "",
        reasoning_effort=effort.value if effort and effort.value != "inherit" else None,
        attempt=attempt,
    )


def explain(config: Config, agent: str, attempt: int = 0) -> Explanation:
    """Every rule's answer for the agent, and not only the first."""
    query = _query(config, agent, attempt, None)
    return Explanation(
        answers={name: rule(query) for name, rule in RULES.items()},
        tier=tiers.tier_of(config, query.agent),
        effort=_effort(query, _first_answer(query)),
    )


def attempts(config: Config, agent: str) -> int:
    """How many attempts dynamic routing has for the agent; 1 if it does not decide its model."""
    if resolve(config, agent).source in ("override", "resolve-model-omit"):
        return 1
    return 1 + tiers.escalations(config) + len(tiers.providers(config))


def next_attempt(config: Config, agent: str, attempt: int, *, rate_limited: bool) -> int | None:
    """The attempt to make after this one failed, if the config asks for one.

    Failed work climbs the tiers. Only a rate limit moves on through `provider_escalation`.
    """
    last_climb = tiers.escalations(config)
    following = max(attempt, last_climb) + 1 if rate_limited else attempt + 1
    is_allowed = following < attempts(config, agent) and (rate_limited or following <= last_climb)
    return following if is_allowed else None


def _query(config: Config, agent: str, attempt: int, model: str | None) -> Query:
    """Check and normalize the caller's arguments."""
    name = agent_name(agent)
    if name not in config.catalog.agents:
        fix = agent_fix(name, config.catalog)
        raise ConfigError(FailureKind.UNKNOWN_AGENT, f"unknown agent {quoted(agent)}", fix=fix)
    if attempt < 0:
        raise UsageError(
            FailureKind.USAGE, f"there is no attempt {attempt}", fix="attempts count from 0"
        )
    if model is not None and not (model := tidy_value(("model_overrides", name), model)):
        # Most likely an unset shell variable, which must not mean "whatever the config says".
        raise ConfigError(
            FailureKind.BAD_MODEL, "--model is empty", fix="name a model, or leave it out"
        )
    return Query(config, name, attempt, model)


def _first_answer(query: Query) -> Found:
    return next(filter(None, (rule(query) for rule in RULES.values())))


def _kind(answer: Found) -> BindingKind:
    if answer.value == "inherit":
        return "inherit"
    if not answer.value:
        return "runtime-default"
    return "explicit" if answer.source in _EXPLICIT else "profile"


def _effort(query: Query, answer: Found) -> Found | None:
    by_tier = _kind(answer) == "profile" and answer.source != "provider-escalation"
    return tiers.effort_of(query.config, query.agent, query.attempt, by_tier=by_tier)
