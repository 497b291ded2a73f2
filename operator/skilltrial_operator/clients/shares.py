"""Divides a model's limits among the gateway's replicas, by what each needs."""

import math
from collections.abc import Sequence

from skilltrial.cluster.replicas import RATE_PARTS, Demand, Share

SESSION_WEIGHT = 0.05  # A session that may call soon counts for so much of a call that waits.
SPARE_SESSIONS = 0.5  # A replica with no session keeps a little, for the next that it is given.


def share_of(index: int, demands: Sequence[Demand]) -> Share:
    """What one replica may hold now. It gets no part that another has yet to give up, so the limits always hold."""
    own, others = demands[index], [*demands[:index], *demands[index + 1 :]]
    sessions = [demand.sessions + SPARE_SESSIONS for demand in demands]
    weights = [demand.waiting + SESSION_WEIGHT * count for demand, count in zip(demands, sessions, strict=True)]
    rate_parts = _apportioned(RATE_PARTS, weights, demands)[index]

    limit, wanted = own.concurrent_calls or 0, [demand.calls for demand in demands]
    if sum(wanted) > limit:
        calls = _apportioned(limit, wanted, demands)[index]
    else:
        calls = own.calls + _apportioned(limit - sum(wanted), sessions, demands)[index]
    return Share(
        rate_parts=max(min(rate_parts, RATE_PARTS - sum(other.held.rate_parts for other in others)), 0),
        calls=max(min(calls, limit - sum(other.held.calls for other in others)), 0),
    )


def _apportioned(total: int, weights: Sequence[float], demands: Sequence[Demand]) -> list[int]:
    """Whole numbers in proportion to the weights. What rounding leaves goes to those who have waited longest."""
    exact = [total * weight / sum(weights) for weight in weights]
    whole = [math.floor(part) for part in exact]
    order = sorted(range(len(exact)), key=lambda n: (-demands[n].seconds_waited, whole[n] - exact[n]))
    for n in order[: total - sum(whole)]:
        whole[n] += 1
    return whole
