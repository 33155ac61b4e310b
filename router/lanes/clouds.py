"""The hosts of the cloud platforms that serve models, which depend on the user's regions."""

import configparser
from collections.abc import Mapping
from contextlib import suppress
from itertools import product

from router.lanes.adapter import Launch
from router.lanes.wiring import origins, paths
from router.wire.network import Origin


def bedrock(launch: Launch, env: Mapping[str, str]) -> set[Origin]:
    return origins(
        env.get("AWS_ENDPOINT_URL_BEDROCK_RUNTIME"),
        *(f"https://bedrock-runtime.{name}.amazonaws.com" for name in _aws_regions(launch, env)),
        *(f"https://bedrock-mantle.{name}.api.aws" for name in _aws_regions(launch, env)),
    )


def vertex(*regions: str) -> set[Origin]:
    prefixes = ("", *(f"{region}-" for region in regions if region not in ("", "global")))
    return origins(*(f"https://{prefix}aiplatform.googleapis.com" for prefix in prefixes))


def sign_in_hosts(launch: Launch, env: Mapping[str, str]) -> set[Origin]:
    aws = product(("sts", "oidc", "portal.sso"), _aws_regions(launch, env))
    others = ("oauth2.googleapis.com", "sts.googleapis.com", "login.microsoftonline.com")
    return set(map(Origin, (*others, *(f"{name}.{at}.amazonaws.com" for name, at in aws))))


def _aws_regions(launch: Launch, env: Mapping[str, str]) -> set[str]:
    named = {value for name, value in env.items() if "AWS_" in name and name.endswith("_REGION")}
    profiles = configparser.ConfigParser(interpolation=None, strict=False)
    with suppress(configparser.Error, UnicodeError):
        profiles.read(paths(launch, env.get("AWS_CONFIG_FILE") or "~/.aws/config"), "utf-8-sig")
    named |= {section.get("region", "") for section in profiles.values()}
    return {"us-east-1", *filter(None, named)}
