"""What a caller asks for, and what it gets back."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from receipts.schema import PhaseRecord, Receipt, Source
from router.config.keys import Access


class Request(Struct, frozen=True, kw_only=True):
    """One run. A field left at None takes its value from the config."""

    agent: str
    prompt: str
    prompt_source: str = "argument"
    cwd: Path | None = None
    model: str | None = None
    model_source: Source | None = None
    """Where `model` was set, if not by a flag."""
    parent_model: str | None = None
    lane: str | None = None
    attempt: int = 0
    effort: str | None = None
    access: Access | None = None
    proof: Literal["command", "wire"] | None = None
    rehearse: bool = False
    sandbox: bool = False
    timeout: float | None = None
    idle_timeout: float | None = None
    transcript: Path | None = None
    run_id: str | None = None
    """The receipt's id, for a caller that must note it before the run starts."""
    phase: PhaseRecord | None = None
    """A plan's receipt stays `running` after a clean finish, until the phase has judged it."""


class Run(Struct, frozen=True):
    receipt: Receipt
    answer: str = ""

    @property
    def exit_code(self) -> int:
        return self.receipt.failure.exit_code if self.receipt.failure else 0
