"""What the resolver answers."""

from attrs import frozen

from receipts.schema import BindingKind, BindingRecord, Source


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
