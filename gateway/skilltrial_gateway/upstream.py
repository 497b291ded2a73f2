"""What the gateway needs of a model, however it is reached."""

import json
import os
import re
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import NamedTuple, Protocol

from skilltrial.checks.redaction import UNLIKE_A_WORD
from skilltrial.errors import InputError
from skilltrial.model.agents import Protocol as ModelProtocol
from skilltrial.model.models import Model, Price
from skilltrial_gateway.request_policy import ModelRequest

CALL_TIMEOUT_SECONDS = 900
# This matches API_KEY and TOKEN_OF_X, but not a variable that only points to a secret, such as KEY_FILE.
SECRET_NAME = re.compile(
    r"(?:KEY|TOKEN|SECRET|PASSWORD|CREDENTIALS?)(?:$|_)(?!(?:.*_)?(?:FILE|PATH|DIR|NAME|ID|UR[LI])$)"
)
# These keys find data, or are meant to be published. They open nothing.
PLAIN_KEY = re.compile(r"(?<![A-Z])(?:PARTITION|SORT|FOREIGN|ROW|SHARD|CACHE|OBJECT|PROJECT|ISSUE|SPACE|PUBLIC)_?KEY")
# The gateway gives these statuses to calls that got none from the provider.
NOT_SENT = 503
NO_ANSWER = 504
PAYMENT_REQUIRED = 402  # No agent tries again after this status, so it also ends a trial.


class ModelResponse(NamedTuple):
    status: int
    body: bytes = b""
    stream: AsyncGenerator[bytes, None] | None = None  # server-sent events, which simply end if the provider fails
    retry_after: float | None = None
    may_be_billed: bool = False  # the call failed, but the provider may have done the work


Forward = Callable[[bytes], Awaitable[None]]  # It hands one chunk of a stream to the caller.
Send = Callable[[Forward], Awaitable[ModelResponse]]


class Upstream(Protocol):
    model: Model
    name: str  # agents are told this name, and choose their tools and prompts by it
    price: Price | None
    max_output_tokens: int

    async def prepare(self, protocol: ModelProtocol) -> None:
        """Do slow first-time work now, before any trial's clock runs."""

    async def send(self, request: ModelRequest, max_tokens: int) -> ModelResponse: ...

    async def close(self) -> None: ...


def error_response(status: int, message: str, may_be_billed: bool = False) -> ModelResponse:
    """An error in a form that clients of all three protocols read."""
    document = {"type": "error", "error": {"type": "skilltrial", "message": message}}
    return ModelResponse(status, json.dumps(document).encode(), may_be_billed=may_be_billed)


def api_key(model: Model, variables: Mapping[str, str] = os.environ) -> str | None:
    if model.api_key_env is None:
        return None
    if not (key := variables.get(model.api_key_env, "").strip()):
        raise InputError(f"the variable that should hold the key of {model.model!r} is not set, or is empty")
    return key


def secrets_among(variables: Mapping[str, str]) -> list[str]:
    """The values of the variables that are named like secrets, except for a dummy such as "password"."""
    named = (value for name, value in variables.items() if SECRET_NAME.search(PLAIN_KEY.sub("", name)))
    return [secret for secret in map(str.strip, named) if UNLIKE_A_WORD.match(secret)]


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that the headers ask for. Retry-After holds either a number or a date."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if (value := headers.get(name, "")).replace(".", "", 1).isdecimal():
            return float(value) / per_second
    date = parsedate_tz(value)
    return mktime_tz(date) - time.time() if date else None


def without_key(body: bytes, *keys: str | None) -> bytes:
    """Some servers quote the key in their errors, and litellm may have taken it from any variable."""
    for secret in sorted(filter(None, [*keys, *secrets_among(os.environ)]), key=len, reverse=True):
        body = body.replace(os.fsencode(secret), b"[key]")
    return body
