"""How often a step is tried."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from skilltrial.model.limits import FINAL_FAULTS, PAUSED
from skilltrial.model.records import EVICTED, GATEWAY_RESTARTED, POD_DELETED, TRIES, Fault
from skilltrial.ports import MODEL_OUTAGE, PREEMPTED

T = TypeVar("T")
# These say nothing against a trial, so they have their own limit.
INTERRUPTIONS = (PREEMPTED, MODEL_OUTAGE, PAUSED)
REMOVALS = (EVICTED, POD_DELETED, GATEWAY_RESTARTED)
MAX_INTERRUPTIONS = 30


async def with_retries(step: Callable[[], Awaitable[T | Fault]]) -> T | Fault:
    tries = interruptions = 0
    while isinstance(result := await step(), Fault) and result.remedy == "retry":
        if result.reason in INTERRUPTIONS + REMOVALS:
            interruptions += 1
        else:
            tries += 1
        if tries == TRIES or interruptions == MAX_INTERRUPTIONS or result.reason in FINAL_FAULTS:
            break
    return result
