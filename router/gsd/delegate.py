"""Arguments for Hermes's `delegate_task`, given only where the child would get its model."""

from router.config.loader import Config
from router.documents import Document
from router.errors import ConfigError, DeniedError, Exit
from router.gsd.channel import Channel, known_channel
from router.gsd.payload import HERMES_PREFIX, Role, channel_fields, previewed, roles
from router.lanes.hermes import delegation


def delegate_arguments(config: Config, workflow: str, phase: str | None = None) -> Document:
    """Each role is under `single` and `batch`, or else under `run`, with the command to use."""
    channel = known_channel(config)
    single, run = {}, {}
    for role in roles(config, workflow):
        agent = role.binding.agent
        if channel.available or not role.binding.init_token:
            goal = f"Act as {agent} in GSD's {workflow}" + (
                f" for phase {phase}." if phase else "."
            )
            single[role.name] = delegation.single(goal, _child_model(config, role))
        else:
            _require_a_lane(role, channel)
            run[role.name] = ["modelbind", "run", agent, "--prompt-file", "-"]
    return {
        "runtime_binding_channel": channel_fields(channel),
        "single": single,
        "batch": delegation.batch(list(single.values())) if single else None,
        "run": run,
        "receipt": channel.receipt and channel.receipt.model_dump(mode="json"),
    }


def _on_hermes(token: str) -> str:
    return token if token.lower().startswith(HERMES_PREFIX) else HERMES_PREFIX + token


def _child_model(config: Config, role: Role) -> str | None:
    """The name that the hermes lane would pass, which the agent's policy must allow there."""
    if not role.binding.init_token:
        return None
    receipt = previewed(config, role.binding.agent, _on_hermes(role.binding.init_token))
    if refusal := receipt.failure:
        error = DeniedError if refusal.exit_code == Exit.DENIED else ConfigError
        raise error(refusal.kind, refusal.message, fix=refusal.fix, where=role.binding.where)
    return receipt.route.cli_model if receipt.route else None


def _require_a_lane(role: Role, channel: Channel) -> None:
    binding = role.binding
    if binding.kind == "explicit" and binding.init_token != _on_hermes(binding.init_token):
        untested = "" if channel.receipt else "; or test this Hermes: modelbind doctor --rehearse"
        raise ConfigError(
            "missing-runtime-binding-channel",
            f"{binding.agent} cannot be delegated on {binding.init_token}: {channel.reason}",
            where=binding.where,
            fix=f"write {_on_hermes(binding.init_token)}, which gets a Hermes of its own{untested}",
        )
