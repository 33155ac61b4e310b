"""Who hears each line of a CLI's output, and what ends the run early."""

from collections.abc import Callable, Mapping

from attrs import define, field

from receipts.schema import Receipt
from router.config.loader import Config
from router.dispatch.attachment import Abort, Attachment
from router.dispatch.outcome import copy_evidence, wrong_model
from router.dispatch.scrub import shown
from router.lanes.base import Activity, Reader, Stream

Watch = Callable[[Activity], None]


@define(kw_only=True)
class Listener:
    config: Config
    receipt: Receipt
    reader: Reader
    prompt: str
    secrets: Mapping[str, str]
    transcribe: Callable[[str], object]
    watch: Watch | None
    abort: Abort
    attachments: list[Attachment] = field(factory=list)

    def hear(self, stream: Stream, line: str) -> None:
        seen = self.reader.seen
        known_models = len(seen.reports)
        self.transcribe(line)
        if (activity := self.reader.feed(stream, line)) and self.watch:
            self.watch(shown(activity, self.prompt, self.secrets))
        for attachment in self.attachments:
            attachment.notice(seen)
        if len(seen.reports) > known_models:
            copy_evidence(seen, self.receipt)
            if wrong := wrong_model(self.config, self.receipt):
                self.abort(wrong)
