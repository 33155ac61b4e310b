"""From a hook's payload to a verdict. Whatever goes wrong on the way is a denial."""

import json
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from attrs import define

from router.guards.call import FAILED, Denial, ToolCall, UnreadableError
from router.guards.policy import Policy

MAX_PAYLOAD = 16 * 1024 * 1024
TIMEOUT = 20

Translate = Callable[[Mapping[str, Any], Path | None], ToolCall | None]


@define
class Gate:
    translate: Translate
    policy: Policy
    _shell_cwd: Path | None = None

    def decide(self, payload: bytes) -> Denial | ToolCall | None:
        """A denial, or the call that may go ahead, or None if the event is no tool call."""
        answers: list[Denial | ToolCall | None] = []
        # A daemon, so that a rule stuck on a dead mount holds up neither the answer nor the exit.
        worker = threading.Thread(target=lambda: answers.append(self._safely(payload)), daemon=True)
        worker.start()
        worker.join(TIMEOUT)
        late = Denial(FAILED, f"no verdict came in {TIMEOUT} s. Try a simpler call.")
        decision = answers[0] if answers else late
        return None if isinstance(decision, Denial) and not self.policy.enabled else decision

    def _safely(self, payload: bytes) -> Denial | ToolCall | None:
        try:
            return self._decide(payload)
        except UnreadableError as error:
            problem = f"the call cannot be checked, because {error}"
        except RecursionError:
            problem = "the call cannot be checked, because it nests too deep"
        except Exception as error:
            problem = f"the guards crashed on this call ({type(error).__name__})"
        return Denial(FAILED, f"{problem}. Try it in a simpler form, or in smaller steps.")

    def _decide(self, payload: bytes) -> Denial | ToolCall | None:
        call = self.translate(_document(payload), self._shell_cwd)
        if call is None or not self.policy.enabled:
            return call
        from router.guards.judge import judge  # a dispatch loads the rules as its CLI starts

        verdict = judge(call, self.policy)
        if call.moves_shell and not verdict.denial:
            self._shell_cwd = verdict.cwd
        return verdict.denial or call


def _document(payload: bytes) -> Mapping[str, Any]:
    if len(payload) > MAX_PAYLOAD:
        raise UnreadableError(f"its payload is over {MAX_PAYLOAD // 1024 // 1024} MB")
    try:
        document = json.loads(payload)
    except ValueError as error:
        raise UnreadableError(f"its payload is not JSON ({error})") from error
    if not isinstance(document, dict):
        raise UnreadableError("its payload is not a JSON object")
    return document
