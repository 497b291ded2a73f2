"""Models, as an administrator or the command line defines them."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from skilltrial.errors import InputError
from skilltrial.model.agents import Protocol
from skilltrial.util.schema import Schema

Rate = Annotated[float, Field(ge=0)]
ReasoningEffort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")]
HeaderValue = Annotated[str, Field(pattern=r"^[\t -~]*$")]


class Tokens(NamedTuple):
    input: int  # includes the three kinds below
    output: int
    cached: int = 0
    cache_written: int = 0
    cache_written_for_an_hour: int = 0


class Rates(Schema):
    """Dollars per million tokens. A cache rate that is not given is the input rate."""

    input: Rate
    output: Rate
    cached_input: Rate | None = None
    cache_write: Rate | None = None
    cache_write_hour: Rate | None = None

    @property
    def cache_rates(self) -> list[float]:
        read = self.input if self.cached_input is None else self.cached_input
        write = self.input if self.cache_write is None else self.cache_write
        return [read, write, write if self.cache_write_hour is None else self.cache_write_hour]


class LongContext(Rates):
    above_tokens: int


class Price(Rates):
    long_context: LongContext | None = None  # the rates of a whole call whose input is longer

    def rates(self, input_tokens: int) -> Rates:
        return self.long_context if self.long_context and input_tokens > self.long_context.above_tokens else self

    def cost(self, tokens: Tokens) -> float:
        rates, cache_tokens = self.rates(tokens.input), tokens[2:]
        cache = sum(count * rate for count, rate in zip(cache_tokens, rates.cache_rates, strict=True))
        return ((tokens.input - sum(cache_tokens)) * rates.input + cache + tokens.output * rates.output) / 1e6

    def worst_case(self, input_tokens: int, output_tokens: int) -> float:
        rates = self.rates(input_tokens)
        return (input_tokens * max(rates.input, *rates.cache_rates) + output_tokens * rates.output) / 1e6


def require_prices(cap: float | None, prices: Mapping[str, Price | None], whose: str = "a cap") -> None:
    if cap is not None and (unpriced := [name for name, price in prices.items() if price is None]):
        raise InputError(f"{whose} in dollars needs a price for the model {unpriced[0]!r}: give one, or drop the cap")


class CallLimits(Schema):
    """For all of a model's agents and judges together."""

    concurrent_calls: int | None = Field(None, ge=1)
    requests_per_minute: int | None = Field(None, ge=1)
    tokens_per_minute: int | None = Field(None, ge=1)


class Model(Schema):
    model: str  # the server's name for it if there is a base URL, otherwise litellm's
    base_url: str | None = None
    protocols: list[Protocol] = ["chat"]  # what the server at the base URL speaks
    api_key_env: str | None = None
    price: Price | None = None
    max_output_tokens: int | None = Field(None, ge=1)
    temperature: float | None = Field(None, ge=0, le=2)
    reasoning_effort: ReasoningEffort | None = None
    params: dict[str, Any] = {}  # further fields of every request, such as top_p
    headers: dict[HeaderName, HeaderValue] = {}
    header_env: dict[HeaderName, str] = {}  # for each secret header, the variable that holds its value
    litellm: dict[str, Any] = {}  # further arguments for litellm, such as api_base
    limits: CallLimits = Field(default_factory=CallLimits)
    synthetic: bool = False  # a scripted stand-in, whose results are marked as such

    @property
    def request_settings(self) -> dict[str, Any]:
        """What is set in every request, by the names of Chat Completions."""
        named = {"temperature": self.temperature, "reasoning_effort": self.reasoning_effort}
        return self.params | {name: value for name, value in named.items() if value is not None}

    @field_validator("base_url")
    @classmethod
    def _is_plain_http(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or parts.query:
            raise ValueError("must be an http or https URL with no credentials or query, such as http://host:8000/v1")
        return url.rstrip("/").removesuffix("/chat/completions")
