"""How `resolve` shows bindings and explains them."""

from collections.abc import Iterator
from typing import Any

from receipts.redaction.redact import redact
from receipts.redaction.terminal import one_line
from receipts.reports.phrases import problem
from receipts.reports.text import table
from router.binding.resolver import explain
from router.binding.tiers import Found
from router.cli.common import printable
from router.config.loader import Config
from router.lanes.snapshot import Resolution


def listing(resolved: list[Resolution]) -> str:
    rows = [
        (
            one.binding.agent,
            _model(one),
            _lane(one),
            one.binding.reasoning_effort or "-",
            one.binding.source,
        )
        for one in resolved
    ]
    return redact(table(("AGENT", "MODEL", "LANE", "EFFORT", "FROM"), rows, fold=1))


def refusals(resolved: list[Resolution]) -> Iterator[str]:
    """Lines that say why agents cannot run. Agents with the same cause share one message."""
    groups: dict[str, list[Resolution]] = {}
    for one in resolved:
        if one.refusal:
            groups.setdefault(f"{one.refusal.where} {one.refusal.fix}", []).append(one)
    for first, *others in groups.values():
        assert first.refusal
        more = f" (and {len(others)} more)" if others else ""
        yield f"{'refused' if first.route else 'no route'}: {problem(first.refusal)}{more}"
        yield f"  fix: {first.refusal.fix}"


def explained_document(config: Config, one: Resolution) -> dict[str, Any]:
    found = explain(config, one.binding.agent, one.binding.attempt)
    rules = [
        {"rule": rule, "outcome": outcome, **_found_document(config, answer)}
        for rule, outcome, answer in _outcomes(found.answers)
    ]
    tier, effort = (_found_document(config, part) for part in (found.tier, found.effort))
    return {**one.document(), "explain": {"rules": rules, "tier": tier, "effort": effort}}


def explanations(config: Config, resolved: list[Resolution]) -> str:
    return printable("\n\n".join("\n".join(_explanation(config, one)) for one in resolved))


def _explanation(config: Config, one: Resolution) -> Iterator[str]:
    found = explain(config, one.binding.agent, one.binding.attempt)
    lane = f"on {_lane(one)}" if one.route else "with no route"
    yield one_line(f"{one.binding.agent}: {_model(one)} {lane}")
    extras = [("tier", "", found.tier), ("effort", "", found.effort)]
    for rule, outcome, answer in (*_outcomes(found.answers), *extras):
        if answer is None:
            yield f"  {rule:<16} -"
            continue
        said = one_line(f"{answer.value or 'no model'} ({answer.where})")
        yield f"  {rule:<16} {outcome:<8} {said}"
        for lower in reversed(config.overridden(answer.where)):
            yield " " * 28 + one_line(f"replaces {lower.value} ({lower.source})")


def _outcomes(answers: dict[str, Found | None]) -> Iterator[tuple[str, str, Found | None]]:
    winner = next(rule for rule, answer in answers.items() if answer)
    for rule, answer in answers.items():
        yield rule, "wins" if rule == winner else "shadowed" if answer else "passed", answer


def _found_document(config: Config, found: Found | None) -> dict[str, Any]:
    lower = config.overridden(found.where) if found else []
    return {
        "value": found and found.value,
        "where": found and found.where.model_dump(),
        "over": [{"value": entry.value, "where": entry.source.model_dump()} for entry in lower],
    }


def _lane(one: Resolution) -> str:
    if not one.route:
        return "-"
    return f"{one.route.lane} (refused)" if one.refusal else one.route.lane


def _model(one: Resolution) -> str:
    if one.binding.resolved_model:
        return one.binding.resolved_model
    if one.route and one.route.model:
        return f"{one.route.model} (parent's)"
    return "(inherit)" if one.binding.kind == "inherit" else "(CLI's default)"
