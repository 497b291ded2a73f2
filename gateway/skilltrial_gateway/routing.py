"""The way to one model: straight through where the protocols match, through litellm where they differ."""

import asyncio
import importlib
import os
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from skilltrial.model.agents import Protocol
from skilltrial.model.models import Model
from skilltrial_gateway.credentials import anthropic_token_headers, own_headers
from skilltrial_gateway.passthrough import PassthroughClient
from skilltrial_gateway.price_list import ROUTE_PREFIX, Listing, look_up, provider_and_name, retirement
from skilltrial_gateway.provider_addresses import (
    anthropic_root,
    key_from_environment,
    redirection,
    usual_address,
)
from skilltrial_gateway.reply_limits import ReplyLimit
from skilltrial_gateway.request_policy import ModelRequest
from skilltrial_gateway.upstream import ModelResponse, api_key, error_response, without_key

if TYPE_CHECKING:
    from skilltrial_gateway.translation import Translator

# The providers whose own protocols are among the gateway's three.
NATIVE_PROTOCOLS: dict[str, list[Protocol]] = {"anthropic": ["messages"], "openai": ["chat", "responses"]}
SENDS_TO_ADAPT = 3
KEY_REFUSED = re.compile(rb"api.?key", re.IGNORECASE)  # Gemini and xAI say so with a 400.
ASKS_FOR_RESPONSES = re.compile(rb"use /v1/responses|only supported in v1/responses")


def server_of(model: Model) -> str | None:
    """The server to which the process's environment redirects this model, if it does.

    It is part of a trial's identity, so one server has one spelling, and it holds no secret.
    """
    if model.base_url or model.litellm.get("api_base") or model.litellm.get("base_url"):
        return None
    provider = model.litellm.get("custom_llm_provider") or provider_and_name(model)[0]
    key = os.getenv(model.api_key_env, "").strip() if model.api_key_env else None
    return redirection(provider, model.litellm, key) if provider else None


class Access(NamedTuple):
    base_url: str | None
    key: str | None
    headers: dict[str, str]


class Route:
    """The Upstream of a model that is reached over the network."""

    def __init__(
        self,
        model: Model,
        variables: Mapping[str, str] = os.environ,
        reload_keys: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """`reload_keys` is awaited when the provider refuses the key, and may call `update`."""
        self._listing = listing = look_up(model)
        self.model = model
        self.name = listing.name
        self.price = listing.price
        self.max_output_tokens = listing.max_output_tokens
        self.reply_limit = ReplyLimit.of(model)
        self._reload_keys = reload_keys
        self._native_protocols = _native_protocols(model, listing)
        self._chat_length_field = "max_completion_tokens" if listing.provider == "azure" else "max_tokens"
        self._needs_responses = False
        self._secrets: set[str] = set()  # all that it has ever sent
        self._opened: list[PassthroughClient | Translator] = []
        self._connect(_access(model, listing.provider, variables))

    def update(self, model: Model, variables: Mapping[str, str]) -> None:
        """Take up another price, limits, address or keys. Calls in flight end as they began."""
        access = _access(model, self._listing.provider, variables)
        if model != self.model:
            self.model, self.price = model, look_up(model).price
        if access != self._access:
            self._connect(access)

    async def prepare(self, protocol: Protocol) -> None:
        if protocol not in self._native_protocols:
            await self._translation()

    async def send(self, request: ModelRequest, max_tokens: int) -> ModelResponse:
        for _ in range(SENDS_TO_ADAPT):
            access = self._access
            response = await self._send(request, max_tokens)
            if self._reload_keys and _refuses_key(response):
                await self._reload_keys()
                if access != self._access:
                    continue
            if response.status != 400 or not await self._adapt_to(response.body):
                break
        return response if response.status == 200 else self._explained(response)

    async def close(self) -> None:
        for client in self._opened:
            await client.close()

    def _connect(self, access: Access) -> None:
        self._access = access
        self._secrets |= {access.headers[name.lower()].rpartition(" ")[2] for name in self.model.header_env}
        self._secrets |= {access.key} if access.key else set()
        self._translator: Translator | None = None
        self._client: PassthroughClient | None = None
        if self._native_protocols:
            url = _base_url(self._listing, self.model)
            self._client = PassthroughClient(url, self.name, access.key, access.headers)
            self._opened.append(self._client)

    async def _send(self, request: ModelRequest, max_tokens: int) -> ModelResponse:
        if self._client and request.dialect.name in self._native_protocols:
            return await self._client.send(request, max_tokens, self._chat_length_field)
        return await (await self._translation()).send(request, max_tokens, self._chat_length_field)

    async def _adapt_to(self, refusal: bytes) -> bool:
        """Behind a company's name for one of OpenAI's reasoning models, only a refusal tells what it needs."""
        if b"'max_completion_tokens' instead" in refusal:
            self._chat_length_field = "max_completion_tokens"
        elif ASKS_FOR_RESPONSES.search(refusal):
            (await self._translation()).use_responses()
            self._needs_responses = True
            self._native_protocols = [protocol for protocol in self._native_protocols if protocol != "chat"]
        else:
            return False
        return True

    async def _translation(self) -> "Translator":
        if self._translator is None:
            # Importing litellm takes seconds, so it waits until it is needed.
            module = await asyncio.to_thread(importlib.import_module, "skilltrial_gateway.translation")
            if self._translator is None:
                self._translator = module.Translator(self.model, self._access.key, self._access.headers)
                self._opened.append(self._translator)
                if self._needs_responses:
                    self._translator.use_responses()
        return self._translator

    def _explained(self, failure: ModelResponse) -> ModelResponse:
        """The failure without the secrets that a server may quote, and with a cause that it may not give."""
        body = without_key(failure.body, *self._secrets)
        if failure.status in (404, 410) and (retired := retirement(self.model)):
            return error_response(failure.status, f"{retired}. {body.decode(errors='replace')}")
        return failure._replace(body=body)


def _access(model: Model, provider: str | None, variables: Mapping[str, str]) -> Access:
    key, headers = api_key(model, variables), own_headers(model, provider, variables)
    if provider in NATIVE_PROTOCOLS:
        key = key or model.litellm.get("api_key") or key_from_environment(provider)
    if provider == "anthropic" and not key:
        headers = anthropic_token_headers() | headers
    return Access(model.base_url, key, headers)


def _refuses_key(response: ModelResponse) -> bool:
    return response.status in (401, 403) or (response.status == 400 and KEY_REFUSED.search(response.body) is not None)


def _native_protocols(model: Model, listing: Listing) -> list[Protocol]:
    """Those in which requests are known to be right as they are. litellm knows what else each model needs."""
    if model.base_url:
        return model.protocols
    if model.request_settings or not set(model.litellm) <= {"api_base"} or ROUTE_PREFIX.match(listing.name):
        return []
    if listing.provider == "openai" and (listing.only_responses or listing.reasons):
        return ["responses"]
    return NATIVE_PROTOCOLS.get(listing.provider or "", [])


def _base_url(listing: Listing, model: Model) -> str:
    """The address to which litellm would send the model's calls."""
    if (provider := listing.provider) is None:
        return model.base_url or ""
    address: str = model.litellm.get("api_base") or usual_address(provider) or ""
    return f"{anthropic_root(address)}/v1" if provider == "anthropic" else address.rstrip("/")
