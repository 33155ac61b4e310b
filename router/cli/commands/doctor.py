"""`modelbind doctor`: the CLIs, the routes, and whatever could swap the model or the billing."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated, get_args

import typer
from attrs import Factory, asdict, define

from receipts.records import Failure, RouteRecord
from receipts.redaction.redact import redacted
from receipts.reports.phrases import confinement, count
from receipts.reports.text import field
from router.binding.resolver import agents
from router.cli.common import AsJson, command_app, explain, load, print_json, printable
from router.config.loader import Config
from router.doctor.gsd import findings
from router.doctor.lanes import Diagnosis, diagnose
from router.doctor.proof import ExpectedProof, expected_proof
from router.errors import Exit
from router.gsd.channel import probe_channel
from router.lanes.base import Handling
from router.lanes.hermes import delegation
from router.lanes.nested_run import require_network_access
from router.lanes.routing import Route
from router.lanes.snapshot import Resolution, resolution
from router.system.confinement import Mechanism

app = command_app()

_HANDLING: dict[Handling, str] = {
    "pinned": "Switched off for each run where it would change the model or effort.",
    "caught": "Another model shows in the receipt, and on the main loop fails the run.",
    "refused": "Runs are refused while git tracks that file.",
    "unpinned": "It loses to a bound model.",
    "billing": "",
}


@define
class _Rehearsed:
    """What `--rehearse` adds to the text, to the JSON and to the problems."""

    lines: list[str] = Factory(list)
    document: dict[str, object] = Factory(dict)
    problems: list[Failure] = Factory(list)


@app.command(epilog="Example: modelbind doctor --rehearse")
def doctor(
    ctx: typer.Context,
    rehearse: Annotated[
        bool, typer.Option("--rehearse", help="Start each CLI, and answer in the provider's place.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check the CLIs, logins and routes, changing nothing. Fails if an agent could not start."""
    config = load(ctx)
    routes = [resolution(config, agent) for agent in agents(config)]
    proofs = [expected_proof(config, one.binding.agent) for one in routes]
    found = diagnose(config, with_confinement=True)
    advice = findings(config)
    rehearsed = _rehearse(config, found) if rehearse else _Rehearsed()
    problems = _problems(found, routes) or rehearsed.problems
    if as_json:
        print_json(
            {
                "files": [str(file) for file in config.files],
                "lanes": [_document(diagnosis) for diagnosis in found],
                "bindings": [
                    {**one.document(), "proof": asdict(proof)}
                    for one, proof in zip(routes, proofs, strict=True)
                ],
                "findings": [asdict(finding) for finding in advice],
                **rehearsed.document,
                "problems": [problem.model_dump(mode="json") for problem in problems],
            }
        )
    else:
        lines = list(_lines(config, found, routes, proofs))
        for finding in advice:
            lines += "", finding.kind, field("found", finding.message), field("fix", finding.fix)
        print(printable("\n".join(lines + rehearsed.lines)), flush=True)
    for problem in problems:
        explain(problem)
    raise typer.Exit(problems[0].exit_code if problems else Exit.DONE)


def _rehearse(config: Config, lanes: list[Diagnosis]) -> _Rehearsed:
    from router.doctor.rehearsal import rehearse
    from router.system.cancellation import until_signalled

    require_network_access(config.environ)
    result, documents = _Rehearsed(), []
    for one in until_signalled(rehearse(config, agents(config))):
        receipt, call = redacted(one.receipt, config.environ), one.call
        documents.append({"agents": one.agents, "receipt": receipt.model_dump(mode="json")})
        bound = _label(receipt.route)
        result.lines += "", f"rehearsal of {bound}, for {count(len(one.agents), 'agent')}"
        if call:
            effort = f", effort {call.effort}" if call.effort else ""
            result.lines.append(field("sends", f"{call.requested_model} to {call.host}{effort}"))
        if receipt.failure:
            result.lines.append(field("error", receipt.failure.message))
            result.problems.append(receipt.failure)
    result.document["rehearsals"] = documents
    if any(found.lane.name == delegation.LANE and found.installed for found in lanes):
        channel = probe_channel(config)
        state = "available" if channel.available else "not available"
        result.lines += "", f"a model for each child agent is {state}"
        result.lines.append(field("seen", channel.reason))
        result.document["runtime_binding_channel"] = {
            "available": channel.available,
            "reason": channel.reason,
            "receipt": channel.receipt and channel.receipt.model_dump(mode="json"),
        }
    return result


def _problems(found: list[Diagnosis], routes: list[Resolution]) -> list[Failure]:
    """Return one failure for each cause. A missing CLI counts only if an agent uses it.

    A policy is no problem: it usually rules out agents that the project never runs.
    """
    used = {one.route.lane for one in routes if one.route}
    refusals = {
        (it.kind, str(it.where)): it for one in routes if (it := one.refusal) and not one.route
    }
    return [
        *refusals.values(),
        *(it.problem for it in found if it.problem and it.lane.name in used),
    ]


def _document(diagnosis: Diagnosis) -> dict[str, object]:
    installed = diagnosis.installed
    return {
        "lane": diagnosis.lane.name,
        "path": installed and installed.path,
        "version": installed and installed.version,
        "confinement": diagnosis.confinement,
        "login": diagnosis.login.mode,
        "withheld": diagnosis.login.withheld,
        "hazards": [
            {"where": it.where.model_dump(), "effect": it.effect, "handling": it.handling}
            for it in diagnosis.risky_settings
        ],
    }


def _lines(
    config: Config, found: list[Diagnosis], routes: list[Resolution], proofs: list[ExpectedProof]
) -> Iterator[str]:
    yield f"project {config.project}"
    yield field("config", ", ".join(map(str, config.files)) or "none, so the defaults hold")
    for diagnosis in found:
        yield ""
        yield from _lane_lines(config, diagnosis)
    grouped = defaultdict(list)
    for one, proof in zip(routes, proofs, strict=True):
        if one.refusal:  # its message names the agent, and `resolve` shows it
            proof = ExpectedProof("none", "the run is refused; `modelbind resolve` says why")
        grouped[_label(one.route), proof].append(one.binding.agent.removeprefix("gsd-"))
    for (label, proof), names in grouped.items():
        yield from ("", label, field("agents", ", ".join(names)))
        yield field("proof", f"{proof.level}: {proof.why}")


def _label(route: Route | RouteRecord | None) -> str:
    return f"{route.lane}: {route.cli_model or '(unpinned)'}" if route else "no route"


def _lane_lines(config: Config, diagnosis: Diagnosis) -> Iterator[str]:
    lane, installed, login = diagnosis.lane, diagnosis.installed, diagnosis.login
    if installed is None:
        yield f"{lane.name} is not available"
        yield field("install", lane.spec.install)
    else:
        yield f"{lane.name} {installed.version} at {installed.path}"
        absent = f"none found; {lane.spec.adapter.login_fix}"
        withheld = "".join(f"; {name} is withheld from runs" for name in login.withheld)
        yield field("login", absent if login.confirm else login.mode + withheld)
        writes = confinement(diagnosis.confinement) or "cannot be confined, so runs are refused"
        own_failed = lane.spec.adapter.own_sandbox and diagnosis.confinement in get_args(Mechanism)
        yield field(
            "writes", writes + (", since its own sandbox cannot start" if own_failed else "")
        )
    for setting in diagnosis.risky_settings:
        handling = _HANDLING[setting.handling]
        if setting.handling == "pinned" and not config.settings.pin:
            handling = "Left on, since pin = false."
        label = "billing" if setting.handling == "billing" else "model"
        yield field(label, f"{setting.where} {setting.effect}. {handling}")
