"""The response headers in which gateways and vendors name the model that really answered."""

from collections.abc import Iterator, Mapping

from attrs import frozen


@frozen
class Gateway:
    name: str
    model_headers: tuple[str, ...]
    echoes_when: str | None = None
    """The prefix of headers that show it to be on the way, if it rewrites the body's model."""
    label_header: str | None = None
    """Holds its own label for a group of models, which it may also put in the body."""


# Only LiteLLM has been run. The others' headers come from their documentation or source.
GATEWAYS = (
    Gateway("LiteLLM", ("x-litellm-model-name",), "x-litellm-", "x-litellm-model-group"),
    Gateway("OpenAI", ("openai-model", "x-openai-model")),
    Gateway("Azure model router", ("x-ms-served-model",)),
    Gateway("Bifrost", ("x-bifrost-routing-info-model", "x-bifrost-resolved-model")),
    Gateway("Cloudflare AI Gateway", ("cf-aig-model",)),
    Gateway("Helicone", ("helicone-model",)),
    Gateway("ngrok AI Gateway", ("ngrok-aig-model",)),
    Gateway("claude-code-router", ("x-ccr-routed-model",)),
)

_MODEL_HEADERS = {header for gateway in GATEWAYS for header in gateway.model_headers}
# LiteLLM passes on the headers of whatever is behind it, under this prefix.
_RELAYED = "llm_provider-"


def named_models(headers: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    """Each header that names a model, with its value. The names are in lower case."""
    return (it for it in headers.items() if it[0].rpartition(_RELAYED)[2] in _MODEL_HEADERS)


def echoing(headers: Mapping[str, str]) -> Gateway | None:
    """The gateway on the way that answers with whichever model name it was asked for."""
    for gateway in GATEWAYS:
        if gateway.echoes_when and any(name.startswith(gateway.echoes_when) for name in headers):
            return gateway
    return None
