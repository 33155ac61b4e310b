"""The provider APIs that the tap reads. To add one, write its module and list it in `APIS`."""

import re

from attrs import evolve

from router.wire.apis import anthropic_messages, openai_chat, openai_responses
from router.wire.apis.base import Api, tool_names

# Where two of them can read the same token count, the earlier is used. Gateways add Messages'
# cache counts to Chat's usage, and those alone would make too small an input.
APIS: tuple[Api, ...] = (
    openai_chat.API,
    anthropic_messages.API,
    openai_responses.API,
)

UNKNOWN_API = evolve(
    openai_chat.API,
    name="unknown",
    paths=(
        re.compile(r"/model/(?P<model>.+)/converse(?P<stream>-stream)?$"),  # Bedrock
        re.compile(r"/models/(?P<model>[^/]+):(streamG|g)enerateContent$"),  # Gemini
    ),
    tools=lambda body: tool_names(body, body.get("toolConfig")),
)
"""For a model call in an API that has no module. It is recorded, and marked as unreadable."""
