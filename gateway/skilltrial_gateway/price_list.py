"""The list of models and prices that litellm ships, read without the seconds that importing litellm takes."""

import functools
import importlib.util
import json
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from skilltrial.errors import InputError
from skilltrial.model.models import LongContext, Model, Price
from skilltrial_gateway.protocols import Json
from skilltrial_gateway.provider_addresses import vertex_location

DEFAULT_MAX_OUTPUT_TOKENS = 32_000
UNLISTED_MAX_OUTPUT_TOKENS = 8192
TIER_KEY = re.compile(r"input_cost_per_token(?P<suffix>_above_(?P<thousands>\d+)k_tokens)")
ROUTE_PREFIX = re.compile(r"^(converse|invoke|responses)/")  # These choose one of a provider's APIs for a model.
CLAUDE_RATIOS = Price(input=1, output=5, cached_input=0.1, cache_write=1.25, cache_write_hour=2)
RATE_KEYS = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cached_input": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
    "cache_write_hour": "cache_creation_input_token_cost_above_1hr",
}


class Listing(NamedTuple):
    provider: str | None  # None for a server at a base URL
    name: str
    price: Price | None
    max_output_tokens: int
    only_responses: bool = False
    reasons: bool = False


def look_up(model: Model) -> Listing:
    if model.base_url:
        max_output = model.max_output_tokens or UNLISTED_MAX_OUTPUT_TOKENS
        return Listing(None, model.model, _given_price(model, None), max_output)
    provider, name = provider_and_name(model)
    if not provider:
        raise InputError(
            f"litellm does not know the model {model.model!r}: write it as provider/model,"
            " or give the base URL of an OpenAI-compatible server"
        )
    entry = _entry(provider, name)
    if listed_max := entry.get("max_output_tokens"):
        max_output = min(model.max_output_tokens or DEFAULT_MAX_OUTPUT_TOKENS, listed_max)
    else:
        max_output = model.max_output_tokens or UNLISTED_MAX_OUTPUT_TOKENS
    only_responses, reasons = entry.get("mode") == "responses", bool(entry.get("supports_reasoning"))
    listed = _price(entry, _uplift(model, entry))
    return Listing(provider, name, _given_price(model, listed) or listed, max_output, only_responses, reasons)


def retirement(model: Model) -> str | None:
    """Says that the model has been retired, if its provider's list does, and what follows it."""
    if model.base_url:  # The list takes long to read, and says nothing of the user's own server.
        return None
    provider, name = provider_and_name(model)
    entry = _entry(provider, name) if provider else {}
    if not _is_retired(entry):
        return None
    successor, seen = entry.get("successor_model"), set()
    while successor not in seen and _is_retired(later := _entries().get(successor or "", {})):
        seen.add(successor)
        successor = later.get("successor_model")
    message = f"the model {model.model!r} was retired on {entry['deprecation_date']}"
    if not successor:
        return message
    return f"{message}; its successor is {successor if '/' in successor else f'{provider}/{successor}'!r}"


def _is_retired(entry: Json) -> bool:
    return bool(entry.get("deprecation_date", "never") <= datetime.now(UTC).date().isoformat())


def provider_and_name(model: Model) -> tuple[str, str]:
    """The provider is empty for a bare name that the list does not hold."""
    provider, _, name = model.model.partition("/")
    if name:
        return provider, name
    return _entries().get(model.model, {}).get("litellm_provider", ""), model.model


@functools.cache
def _entries() -> dict[str, Json]:
    package = importlib.util.find_spec("litellm")
    assert package and package.origin, "litellm is a dependency"
    path = Path(package.origin).with_name("model_prices_and_context_window_backup.json")
    entries: dict[str, Json] = json.loads(path.read_bytes())
    return entries


def _entry(provider: str, name: str) -> Json:
    """Only an exact entry counts: litellm's own lookups price some unknown names at 0."""
    name = ROUTE_PREFIX.sub("", name)
    for key in (f"{provider}/{name}", name):
        entry = _entries().get(key, {})
        if str(entry.get("litellm_provider")).startswith(provider):
            return entry
    return {}


def _given_price(model: Model, listed: Price | None) -> Price | None:
    """A cache rate that the user has left out keeps its usual ratio to input. Writes would otherwise pass the cap."""
    usual = listed or (CLAUDE_RATIOS if "claude" in model.model.lower() else None)
    if model.price is None or usual is None:
        return model.price
    missing = (
        name for name in ("cached_input", "cache_write", "cache_write_hour") if getattr(model.price, name) is None
    )
    ratios = {name: rate / usual.input for name in missing if (rate := getattr(usual, name)) is not None}
    return model.price.with_changes(**{name: round(ratio * model.price.input, 9) for name, ratio in ratios.items()})


def _uplift(model: Model, entry: Json) -> float:
    """Vertex AI charges more everywhere but at its global endpoint."""
    uplift: float = entry.get("regional_endpoint_uplift_multiplier", 1)
    return 1 if vertex_location(model.litellm) == "global" else uplift


def _price(entry: Json, uplift: float) -> Price | None:
    rates = _rates(entry, "", uplift)
    if "input" not in rates or "output" not in rates or "tiered_pricing" in entry:
        return None
    tiers = [match for key in entry if (match := TIER_KEY.fullmatch(key))]
    reasoning_rate = entry.get("output_cost_per_reasoning_token") or 0
    # A Price has one rate for output and one further tier. Anything else would be understated.
    if len(tiers) > 1 or reasoning_rate > entry[RATE_KEYS["output"]]:
        return None
    if not tiers:
        return Price(**rates)
    (tier,) = tiers
    tier_rates = rates | _rates(entry, tier["suffix"], uplift)
    return Price(**rates, long_context=LongContext(**tier_rates, above_tokens=int(tier["thousands"]) * 1000))


def _rates(entry: Json, suffix: str, uplift: float) -> Json:
    """The list gives dollars for one token, and a Price for a million."""
    listed = {name: entry[key + suffix] for name, key in RATE_KEYS.items() if entry.get(key + suffix) is not None}
    # A 0 means free only for cache reads. It may also mean an unknown price, or writes that cost what input does.
    return {name: round(rate * uplift * 1e6, 9) for name, rate in listed.items() if rate or name == "cached_input"}
