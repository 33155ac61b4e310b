"""Binds an agent to a model. Pure: it reads no file and no variable."""

from collections.abc import Callable

from attrs import evolve, frozen

from receipts.records import BindingKind, BindingRecord, Source
from router.binding.escalation import escalations, providers, providers_reached, routing_tier_at
from router.binding.tiers import Found, effort_of, found, policy_entry, runtime_entry, tier_of
from router.config.catalog import agent_name
from router.config.loader import Config
from router.config.normalize import shown
from router.config.shapes import tidy_value
from router.config.validate import agent_fix
from router.errors import ConfigError, FailureKind, UsageError


@frozen(kw_only=True)
class Binding:
    agent: str
    kind: BindingKind
    source: str
    where: Source | None = None
    configured_model: str | None = None
    resolved_model: str | None
    legacy_token: str
    init_token: str
    reasoning_effort: str | None = None
    attempt: int = 0

    def record(self) -> BindingRecord:
        return BindingRecord.model_validate(self, from_attributes=True)


@frozen
class Question:
    config: Config
    agent: str
    attempt: int
    model: str | None


def _flag(asked: Question) -> Found | None:
    return Found(asked.model, "flag", Source(key="--model")) if asked.model else None


def _override(asked: Question) -> Found | None:
    key = ("model_overrides", asked.agent)
    model = asked.config.value(*key)
    return found(asked.config, model, "override", key) if model else None


def _omit(asked: Question) -> Found | None:
    if asked.config.settings.resolve_model_ids != "omit":
        return None
    return found(asked.config, "", "resolve-model-omit", ("resolve_model_ids",))


def _dynamic_routing(asked: Question) -> Found | None:
    config = asked.config
    if reached := providers_reached(config, asked.attempt):
        key = ("dynamic_routing", "provider_escalation")
        return found(config, reached[-1], "provider-escalation", key)
    tier = routing_tier_at(config, asked.agent, asked.attempt)
    slot = tier and config.settings.dynamic_routing.tier_models.get(tier)
    if not tier or not slot:
        return None
    native = policy_entry(config, slot) or runtime_entry(config, slot)
    slot_key = ("dynamic_routing", "tier_models", tier)
    return found(config, native.value if native else slot, "dynamic-routing", slot_key)


def _inherit(asked: Question) -> Found | None:
    tier = tier_of(asked.config, asked.agent)
    return tier if tier.value == "inherit" else None


def _model_policy(asked: Question) -> Found | None:
    entry = policy_entry(asked.config, tier_of(asked.config, asked.agent).value)
    return entry and evolve(entry, source="model-policy")


def _runtime_tier(asked: Question) -> Found | None:
    return runtime_entry(asked.config, tier_of(asked.config, asked.agent).value)


def _alias(asked: Question) -> Found | None:
    config = asked.config
    tier = tier_of(config, asked.agent)
    if tier.value == "inherit":
        return None
    if config.settings.resolve_model_ids is True:
        where = config.source("catalog", "aliases", tier.value) or tier.where
        return evolve(tier, value=config.catalog.aliases[tier.value], where=where)
    return tier


RULES: dict[str, Callable[[Question], Found | None]] = {
    "--model": _flag,
    "model_overrides": _override,
    "omit": _omit,
    "dynamic_routing": _dynamic_routing,
    "inherit": _inherit,
    "model_policy": _model_policy,
    "runtime tier": _runtime_tier,
    "Claude alias": _alias,
}


_EXPLICIT = ("flag", "override")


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
    asked = _question(config, agent, attempt, model)
    answer = _first_answer(asked)
    kind, effort = _kind(answer), _effort(asked, answer)
    is_pinned = kind in ("explicit", "profile")
    return Binding(
        agent=asked.agent,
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
    asked = _question(config, agent, attempt, None)
    return Explanation(
        answers={name: rule(asked) for name, rule in RULES.items()},
        tier=tier_of(config, asked.agent),
        effort=_effort(asked, _first_answer(asked)),
    )


def attempts(config: Config, agent: str) -> int:
    """How many attempts dynamic routing has for the agent; 1 if it does not decide its model."""
    if resolve(config, agent).source in ("override", "resolve-model-omit"):
        return 1
    return 1 + escalations(config) + len(providers(config))


def next_attempt(config: Config, agent: str, attempt: int, *, rate_limited: bool) -> int | None:
    """The attempt to make after this one failed, if the config asks for one.

    Failed work climbs the tiers. Only a rate limit moves on through `provider_escalation`.
    """
    last_climb = escalations(config)
    following = max(attempt, last_climb) + 1 if rate_limited else attempt + 1
    is_allowed = following < attempts(config, agent) and (rate_limited or following <= last_climb)
    return following if is_allowed else None


def _question(config: Config, agent: str, attempt: int, model: str | None) -> Question:
    name = agent_name(agent)
    if name not in config.catalog.agents:
        fix = agent_fix(name, config.catalog)
        raise ConfigError(FailureKind.UNKNOWN_AGENT, f"unknown agent {shown(agent)}", fix=fix)
    if attempt < 0:
        raise UsageError(
            FailureKind.USAGE, f"there is no attempt {attempt}", fix="attempts count from 0"
        )
    if model is not None and not (model := tidy_value(("model_overrides", name), model)):
        # Most likely an unset shell variable, which must not mean "whatever the config says".
        raise ConfigError(
            FailureKind.BAD_MODEL, "--model is empty", fix="name a model, or leave it out"
        )
    return Question(config, name, attempt, model)


def _first_answer(asked: Question) -> Found:
    return next(filter(None, (rule(asked) for rule in RULES.values())))


def _kind(answer: Found) -> BindingKind:
    if answer.value == "inherit":
        return "inherit"
    if not answer.value:
        return "runtime-default"
    return "explicit" if answer.source in _EXPLICIT else "profile"


def _effort(asked: Question, answer: Found) -> Found | None:
    by_tier = _kind(answer) == "profile" and answer.source != "provider-escalation"
    return effort_of(asked.config, asked.agent, asked.attempt, by_tier=by_tier)
