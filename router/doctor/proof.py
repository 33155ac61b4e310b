"""Foretell which proof a run of each agent would get, from the code that a real run uses."""

from typing import Literal

from attrs import frozen

from receipts.reports.phrases import listed
from router.config.loader import Config
from router.errors import ModelbindError
from router.runs.prepare import prepare
from router.runs.proof_plan import plan_proof
from router.runs.request import Request


@frozen
class ExpectedProof:
    level: Literal["wire", "command", "none"]
    why: str


def expected_proof(config: Config, agent: str) -> ExpectedProof:
    request = Request(agent=agent, prompt="PROMPT")
    try:
        prepared = prepare(config, request)
        plan = plan_proof(config, request, prepared)
    except ModelbindError as error:
        return ExpectedProof("none", f"the run is refused: {error}")
    if not prepared.launch.model:
        return ExpectedProof("none", "no model is pinned, so those that answer are only named")
    if plan.traffic:
        hosts = listed(map(str, plan.traffic.model_hosts), most=3)
        return ExpectedProof("wire", f"the tap can read the requests to {hosts}")
    why = plan.obstacle or 'the config has proof = "command"'
    return ExpectedProof("command", f"{why}; the CLI's own reports are checked")
