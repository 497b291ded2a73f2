"""The limits that skilltrial sets by itself, and the faults that keep them from deciding a score.

A limit that equals its default counts as the default, whoever typed it, because both give a trial the same key.
"""

import math

from skilltrial.model.models import Price, Tokens

MAX_CHANGE_PARTS = 128  # The runner sends what an agent changed as root in parts of 32 MiB.
DEFAULT_TRIAL_SECONDS = 600
# Under a low rate limit, a trial's calls may wait for hours in all. That time is not the agent's.
MAX_QUEUED_SECONDS = 24 * 3600
DEFAULT_TRIAL_TOKENS = 1_000_000
# An agent sends its whole context with every call, so cache reads grow with the square of its steps.
CACHE_READS_PER_TOKEN = 20

PAUSED = "Paused"  # This says nothing against a trial, so it uses up none of its tries.
REPLY_CUT = "ReplyCut"  # The model's limit has been raised, so the next try has more room.
REPLY_TOO_LONG = "ReplyTooLong"
OUT_OF_TOKENS = "OutOfTokens"
MODEL_TOO_SLOW = "ModelTooSlow"
WORKSPACE_TOO_LARGE = "WorkspaceTooLarge"
CONTENT_REFUSED = "ContentRefused"
REQUEST_REJECTED = "RequestRejected"
# Another try would cost as much again, and only those that happened to be short would be scored.
FINAL_FAULTS = frozenset({REPLY_TOO_LONG, OUT_OF_TOKENS, MODEL_TOO_SLOW, WORKSPACE_TOO_LARGE})
# These come from what one trial did, and are no sign that others will fail.
TRIALS_OWN_FAULTS = FINAL_FAULTS | {REPLY_CUT, CONTENT_REFUSED}


def tokens_towards_limit(tokens: Tokens) -> int:
    """What one call takes from its trial's limit on tokens."""
    return tokens.input - tokens.cached + math.ceil(tokens.cached / CACHE_READS_PER_TOKEN) + tokens.output


def dearest_trial(price: Price, limit: int) -> float:
    """The most that calls can cost before they have filled this limit on tokens."""
    reads = CACHE_READS_PER_TOKEN * limit
    cached = price.cost(Tokens(input=reads, output=0, cached=reads))
    # Cache reads can make a context long enough for the dearer rates, even under a small limit.
    rates = price.rates(reads)
    return max(cached, limit * max(rates.input, rates.output, *rates.cache_rates) / 1e6)
