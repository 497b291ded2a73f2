"""A replica that is told to stop lives until its sessions have ended. Their work would otherwise be paid for twice."""

import asyncio
import logging
import time

from skilltrial.ports import PREEMPTED
from skilltrial.util.wording import counted
from skilltrial_gateway.service import GatewayService
from skilltrial_gateway.session import Session

log = logging.getLogger(__name__)
POLL_SECONDS = 0.25
IDLE_SECONDS = 120  # A pod that waits for a node, or a token whose operator has gone, must not hold up a node's drain.
CLOSING_SECONDS = 10  # The operator needs a moment to close a session, and so to learn what it has spent.
LAST_CALLS_SECONDS = 60  # The pod's grace period allows for these two.


async def drain(service: GatewayService, seconds: float) -> None:
    """No new session may be opened meanwhile."""
    log.info("stopping once %s ended", counted(len(service.sessions), "session", "has"))
    await _await_sessions(service, time.monotonic() + seconds)
    # A call that has been sent is billed, even if its session has ended. So it is read to its end, for its cost.
    await service.settle(LAST_CALLS_SECONDS)
    for session in service.sessions:
        _interrupt(session, f"the gateway's replica stopped after {seconds:g} s: raise gateway.drainSeconds")
    give_up_at = time.monotonic() + CLOSING_SECONDS
    while service.sessions and time.monotonic() < give_up_at:
        await asyncio.sleep(POLL_SECONDS)


async def _await_sessions(service: GatewayService, give_up_at: float) -> None:
    """Returns when each has been closed, or has been idle for too long."""
    activity: dict[Session, tuple[float, float]] = {}  # its seconds in calls, and when it was last at work
    while (now := time.monotonic()) < give_up_at:
        is_any_awaited = False
        for session in service.sessions:
            seconds_calling, at_work_at = activity.get(session, (0.0, now))
            if session.is_busy or session.calling.seconds != seconds_calling:
                at_work_at = now
            activity[session] = session.calling.seconds, at_work_at
            if now > at_work_at + IDLE_SECONDS:
                _interrupt(session, "the gateway's replica stopped while this was waiting")
            else:
                is_any_awaited = True
        if not is_any_awaited:
            return
        await asyncio.sleep(POLL_SECONDS)


def _interrupt(session: Session, message: str) -> None:
    if not (session.ended.is_set() or session.concluding.locked()):
        session.fail(PREEMPTED, message)
        session.ended.set()
