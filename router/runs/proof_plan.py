"""Decide whether a run goes through the tap, and point its CLI there. This starts nothing."""

from collections.abc import Iterable

from attrs import evolve, frozen

from router.config.loader import Config
from router.errors import Exit, FailureKind, ModelbindError
from router.lanes.base import Launch
from router.lanes.wire_support import NO_PROXY_VARIABLES, PROXY_VARIABLES, Traffic
from router.runs.prepare import Prepared
from router.runs.request import Request

BUNDLE = "tap-ca.pem"
# A CLI's MCP servers and hooks inherit its proxy, and may call a model host with any client.
COMMON_CA_VARIABLES = (
    "NODE_EXTRA_CA_CERTS",
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
)


class UnprovableError(ModelbindError):
    exit_code = Exit.WRONG_MODEL


@frozen(kw_only=True)
class ProofPlan:
    """How one run's model will be watched."""

    traffic: Traffic | None = None
    """What the tap is to watch. None if the run has no tap."""
    required: bool = False
    """Whether the run fails without wire proof. Otherwise it goes on, and says why it has none."""
    obstacle: str | None = None
    """Why `auto` does without the tap."""

    @property
    def notes(self) -> list[str]:
        return [no_wire_proof(self.obstacle)] if self.obstacle else []


def no_wire_proof(reason: str) -> str:
    return f"no wire proof: {reason}"


def plan_proof(config: Config, request: Request, prepared: Prepared) -> ProofPlan:
    """The strongest proof that cannot break the run. Raises if `wire` cannot be had."""
    if request.rehearse or config.needs_wire_proof(request.proof):
        return ProofPlan(traffic=_watchable_traffic(prepared), required=True)
    if (request.proof or config.settings.proof) == "command":
        return ProofPlan()
    if prepared.login.may_refuse_tap:
        return ProofPlan(obstacle="a subscription login is not sent through the tap")
    try:
        return ProofPlan(traffic=_watchable_traffic(prepared))
    except ModelbindError as error:
        return ProofPlan(obstacle=str(error))


def _watchable_traffic(prepared: Prepared) -> Traffic:
    load_wire = prepared.route.via.spec.load_wire
    if not load_wire:
        message = f"the tap does not know how to watch the {prepared.route.lane} lane"
        raise UnprovableError(
            FailureKind.NO_WIRE_PROOF, message, fix="run without `--proof wire` and rehearsal"
        )
    traffic = load_wire().traffic(prepared.launch)
    if bypass := traffic.bypass:
        raise UnprovableError(
            FailureKind.TAP_BYPASSED,
            f"this {bypass.effect}, so model requests could not be seen or held back",
            where=bypass.where,
            fix="remove that setting, or run without `--proof wire` and rehearsal",
        )
    return traffic


def through_tap(url: str, launch: Launch, traffic: Traffic, rehearse: bool) -> Launch:
    """Point the launch at the tap, which itself applies the user's proxy and NO_PROXY."""
    all_traffic = rehearse or any(host.is_loopback for host in traffic.model_hosts)
    forced = {
        **dict.fromkeys(PROXY_VARIABLES, url),
        **dict.fromkeys(NO_PROXY_VARIABLES, None if all_traffic else "localhost,127.0.0.1,::1"),
        **traffic.env,
    }
    if any(host.tls for host in traffic.model_hosts):
        names = (*traffic.ca_variables, *COMMON_CA_VARIABLES)
        forced |= dict.fromkeys(names, str(launch.scratch / BUNDLE))
    return evolve(
        launch,
        forced_env={**launch.forced_env, **forced},
        tool_env={**launch.tool_env, **_to_restore(forced, traffic, rehearse)},
    )


def _to_restore(names: Iterable[str], traffic: Traffic, rehearse: bool) -> dict[str, str | None]:
    """Return the user's values, for tool commands. A rehearsal has none, so tools stay offline."""
    return {} if rehearse else {name: traffic.environ.get(name) for name in names}
