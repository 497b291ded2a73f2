"""The headers with which a model's calls identify themselves."""

import os
import re
from collections.abc import Mapping

from skilltrial.errors import InputError
from skilltrial.model.models import Model

HEADER_VALUE = re.compile(r"[\t -~]+")


def own_headers(model: Model, provider: str | None, variables: Mapping[str, str] = os.environ) -> dict[str, str]:
    """The user's headers, with their names in lower case."""
    headers = _anthropic_custom_headers() if provider == "anthropic" else {}
    headers |= model.headers
    for name, variable in model.header_env.items():
        headers[name] = variables.get(variable, "").strip()
        if not HEADER_VALUE.fullmatch(headers[name]):
            raise InputError(
                f"the variable that should hold the header {name} of {model.model!r} is not set, or is not one line"
            )
    return {name.lower(): value for name, value in headers.items()}


def _anthropic_custom_headers() -> dict[str, str]:
    """Those that Claude Code and Anthropic's SDKs take from the environment."""
    lines = [line.partition(":") for line in os.getenv("ANTHROPIC_CUSTOM_HEADERS", "").splitlines() if line.strip()]
    if not all(colon for _, colon, _ in lines):
        raise InputError("ANTHROPIC_CUSTOM_HEADERS: each line must be Name: value")
    return {name.strip(): value.strip() for name, _, value in lines}


def key_headers(key: str | None, is_messages: bool) -> dict[str, str]:
    """Anthropic's own keys go in x-api-key alone. Other servers that speak Messages may want a bearer token."""
    if key is None:
        return {}
    if not is_messages:
        return {"authorization": f"Bearer {key}"}
    return {"x-api-key": key} | ({} if key.startswith("sk-ant-api") else {"authorization": f"Bearer {key}"})


def anthropic_token_headers() -> dict[str, str]:
    """As in litellm, the token counts only where there is no key."""
    token = os.getenv("ANTHROPIC_AUTH_TOKEN", "").strip()
    return key_headers(token or None, is_messages=False)


def merged_headers(agents: dict[str, str], users: dict[str, str]) -> dict[str, str]:
    """The user's headers win, except that both may turn on features of Anthropic's."""
    betas = ",".join(headers["anthropic-beta"] for headers in (agents, users) if "anthropic-beta" in headers)
    return agents | users | ({"anthropic-beta": betas} if betas else {})
