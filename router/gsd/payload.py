"""The model fields of GSD's init payloads, in the names and vocabulary of its Hermes fork."""

from attrs import frozen

from receipts.proof import assess
from receipts.records import Failure
from receipts.schema import Receipt
from router.binding.resolver import Binding, resolve
from router.config.loader import Config
from router.errors import ConfigError, DeniedError, Exit, FailureKind, ModelbindError
from router.gsd.channel import Channel, known_channel
from router.lanes.hermes import delegation
from router.lanes.registry import CLIS
from router.lanes.routing import family
from router.runs.prepare import draft_receipt, prepare
from router.runs.request import Request
from router.system.lenient_json import Document

ROLES = {
    "plan-phase": {
        "researcher": "gsd-phase-researcher",
        "planner": "gsd-planner",
        "checker": "gsd-plan-checker",
    },
    "execute-phase": {"executor": "gsd-executor", "verifier": "gsd-verifier"},
}
HERMES_PREFIX = CLIS[delegation.LANE].prefix

_SOURCES = {
    "profile": "profile",
    "inherit": "inherit-profile",
    "runtime-default": "resolve-model-omit",
}


@frozen
class Role:
    """An agent's part in a GSD workflow, such as `planner`, and its binding."""

    name: str
    binding: Binding
    receipt: Receipt
    """The receipt of a dry run. It has a failure if a run would be refused."""

    @property
    def identity(self) -> Document:
        return {"agent": self.binding.agent, "role": self.name}

    @property
    def source(self) -> str:
        return "override" if self.binding.configured_model else _SOURCES[self.binding.kind]

    @property
    def family(self) -> str:
        route = self.receipt.route
        return route.provider_family if route else family(self.binding.init_token)


def _roles(config: Config, workflow: str) -> list[Role]:
    return [
        Role(name, resolve(config, agent), _dry_run(config, agent))
        for name, agent in ROLES[workflow].items()
    ]


def _dry_run(config: Config, agent: str, model: str | None = None) -> Receipt:
    request = Request(agent=agent, prompt="(none yet)", model=model)
    receipt = draft_receipt(request)
    try:
        prepare(config, request, receipt)
    except ModelbindError as error:
        receipt.failure = error.failure
    return assess(receipt)


def payload(config: Config, workflow: str) -> Document:
    # As in the fork, this variable changes what the receipts say and never the model.
    runtime = config.environ.get("GSD_RUNTIME", "").strip().lower() or config.catalog.runtime
    channel = known_channel(config) if runtime == delegation.LANE else None
    agents = _roles(config, workflow)
    return {
        **{f"{role.name}_model": role.binding.init_token for role in agents},
        "model_binding_receipts": {
            "workflow": workflow,
            "runtime": runtime,
            "agents": {role.name: _receipt(config, role, runtime, channel) for role in agents},
        },
        "agent_execution_bindings": {
            "router": "provider-cli",
            "strict": True,
            "driver_preference": config.settings.workflow.agent_execution_driver,
            "agents": {role.name: _execution(role) for role in agents},
        },
    }


def _channel_fields(channel: Channel | None) -> Document:
    """Describe how a child agent gets its model. None is a runtime that has a parameter for it."""
    if channel is None:
        kind, available, level = "runtime-native-model-parameter", True, "runtime-dispatch"
    else:
        kind, available = delegation.CHANNEL, channel.available
        level = "child-construction" if available else "none"
    fix = f"bind the agent to {HERMES_PREFIX}<model>"
    if channel and not channel.receipt:
        fix += ", or test this Hermes with `modelbind doctor --rehearse`"
    return {
        "kind": kind,
        "available": available,
        "proof_level": level,
        "reason": channel.reason if channel else None,
        "suggested_fix": None if available else fix,
    }


def _receipt(config: Config, role: Role, runtime: str, channel: Channel | None) -> Document:
    binding, settings = role.binding, config.settings
    # Only an explicit model can be unsupported, and a proven channel needs no route.
    is_explicit = binding.kind == "explicit"
    refusal = role.receipt.failure if is_explicit else None
    lacks_route = bool(refusal and refusal.kind == FailureKind.UNKNOWN_FAMILY)
    if channel and channel.available and lacks_route:
        refusal = None
    enforceability = (
        "explicit-token-needs-runtime-proof" if is_explicit else "inherits-or-runtime-default"
    )
    ids = config.value("resolve_model_ids")
    return {
        **role.identity,
        "status": "unsupported" if refusal else "resolved",
        "known_agent": True,
        "runtime": runtime,
        "profile": settings.model_profile,
        **({} if ids is None else {"resolve_model_ids": ids}),
        "binding_kind": binding.kind,
        "source": role.source,
        "configured_model": binding.configured_model,
        "resolved_model": binding.legacy_token or None,
        "model_token": binding.init_token or None,
        "provider_family": role.family,
        "resolved_by_gsd": role.receipt.resolved_by_gsd,
        "passed_to_runtime": bool(binding.init_token and not refusal),
        "runtime_enforced": role.receipt.runtime_enforced,
        "enforceability": "unsupported" if refusal else enforceability,
        "runtime_binding_channel": _channel_fields(channel),
        "cross_ai": {
            "execution_supported": True,
            "execution_configured": settings.workflow.cross_ai_execution,
        },
        "runtime_capability": {
            "supports_explicit_model": True,
            "supports_inherit_binding": True,
            "supports_runtime_default_binding": True,
        },
        "suggested_fix": refusal.fix if refusal else None,
        **(_rejection(refusal, by_channel=bool(channel and lacks_route)) if refusal else {}),
    }


def _rejection(refusal: Failure, *, by_channel: bool) -> Document:
    reason = "missing-runtime-binding-channel" if by_channel else "runtime-model-unsupported"
    return {"rejection_reason": reason, "message": refusal.message}


def _execution(role: Role) -> Document:
    refusal = role.receipt.failure
    route = None if refusal else role.receipt.route
    return {
        **role.identity,
        "status": "resolved" if route else "unsupported",
        "configured_model": role.binding.configured_model,
        "provider_family": role.family,
        "execution_driver": route.execution_driver if route else "unsupported",
        "cli_model": route.cli_model if route else None,
        "source": role.source,
        "strict": True,
        "diagnostic": refusal.message if refusal else None,
        "suggested_fix": refusal.fix if refusal else None,
    }


def delegate_arguments(config: Config, workflow: str, phase: str | None = None) -> Document:
    """Return `delegate_task` arguments for each role, or under `run` a command to use instead."""
    channel = known_channel(config)
    single, run = {}, {}
    for_phase = f" for phase {phase}" if phase else ""
    for role in _roles(config, workflow):
        agent = role.binding.agent
        if channel.available or not role.binding.init_token:
            goal = f"Act as {agent} in GSD's {workflow}{for_phase}."
            single[role.name] = delegation.single(goal, _child_model(config, role))
        else:
            _require_hermes_prefix(role, channel)
            run[role.name] = ["modelbind", "run", agent, "--prompt-file", "-"]
    return {
        "runtime_binding_channel": _channel_fields(channel),
        "single": single,
        "batch": delegation.batch(list(single.values())) if single else None,
        "run": run,
        "receipt": channel.receipt and channel.receipt.model_dump(mode="json"),
    }


def _on_hermes(token: str) -> str:
    return token if token.lower().startswith(HERMES_PREFIX) else HERMES_PREFIX + token


def _child_model(config: Config, role: Role) -> str | None:
    """Return the model name that the hermes lane would pass. Raises if that run is refused."""
    if not role.binding.init_token:
        return None
    receipt = _dry_run(config, role.binding.agent, _on_hermes(role.binding.init_token))
    if refusal := receipt.failure:
        error = DeniedError if refusal.exit_code == Exit.DENIED else ConfigError
        raise error(
            FailureKind(refusal.kind), refusal.message, fix=refusal.fix, where=role.binding.where
        )
    return receipt.route.cli_model if receipt.route else None


def _require_hermes_prefix(role: Role, channel: Channel) -> None:
    binding = role.binding
    if binding.kind == "explicit" and binding.init_token != _on_hermes(binding.init_token):
        untested = "" if channel.receipt else "; or test this Hermes: modelbind doctor --rehearse"
        raise ConfigError(
            FailureKind.MISSING_RUNTIME_BINDING_CHANNEL,
            f"{binding.agent} cannot be delegated on {binding.init_token}: {channel.reason}",
            where=binding.where,
            fix=f"write {_on_hermes(binding.init_token)}, which gets a Hermes of its own{untested}",
        )
