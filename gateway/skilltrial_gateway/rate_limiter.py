"""A model's limits on calls at once and on rate: those that were declared, and the one that its refusals show.

Calls go in the order in which they came. One that is refused keeps its place, so small calls cannot starve a large one.
"""

import asyncio
import contextlib
import itertools
import math
import time
from collections.abc import AsyncIterator, Callable, Iterator
from typing import NamedTuple

from skilltrial.model.models import CallLimits
from skilltrial_gateway.pace import Pace, Turn
from skilltrial_gateway.reply_limits import ReplyAllowance
from skilltrial_gateway.slots import Slots

CONGESTED_SECONDS = 5
RECHECK_SECONDS = 1  # a wait may shorten meanwhile, when an earlier call uses fewer tokens than expected
GIVEN_UP_SECONDS = 60  # for so long, the calls that are still to come need not find out for themselves


class Permit(NamedTuple):
    """Allows one send."""

    place: int
    turn: Turn
    tokens: int  # were counted in advance


class RateLimiter:
    def __init__(self, limits: CallLimits) -> None:
        self.limits, self._rate_share = limits, 1.0
        self.slots = Slots()
        self.slots.resize(limits.concurrent_calls or math.inf)
        self._next_call_at = 0.0
        self._tokens_paid_off_at = 0.0  # when the rate will have caught up with the tokens counted so far
        self._queued_since: dict[object, float] = {}  # has an entry for each waiting call, oldest first
        self._places = itertools.count()
        self._line: dict[int, asyncio.Event] = {}  # by place; the event is set when the call may be the first

        self._pace = Pace()
        self.reply_allowance = ReplyAllowance()
        self._refused: dict[int, float | None] = {}  # by place, since when each has been refused as the first
        self._given_up_until = 0.0

    def set_limits(self, limits: CallLimits, rate_share: float, calls: int) -> None:
        """This process gets that share of the rates, and so many of the concurrent calls.

        What it has used already is paid off at its new rates, so shares that add up to 1 keep the limits.
        """

        def rescaled(due: float, before: int | None, after: int | None) -> float:
            if not (before and after) or due <= now:
                return min(due, now)
            return now + (due - now) * (before * self._rate_share) / (after * rate_share)

        now, old = time.monotonic(), self.limits
        self._next_call_at = rescaled(self._next_call_at, old.requests_per_minute, limits.requests_per_minute)
        self._tokens_paid_off_at = rescaled(self._tokens_paid_off_at, old.tokens_per_minute, limits.tokens_per_minute)
        self.limits, self._rate_share = limits, rate_share
        self.slots.resize(calls if limits.concurrent_calls else math.inf)

    @property
    def calls_waiting(self) -> int:
        return len(self._queued_since)

    @property
    def seconds_waited(self) -> float:
        """By the call that has waited longest."""
        now = time.monotonic()
        return now - next(iter(self._queued_since.values()), now)

    @property
    def is_congested(self) -> bool:
        return self.seconds_waited > CONGESTED_SECONDS

    @contextlib.contextmanager
    def place(self) -> Iterator[int]:
        """A call's place in the line, for all its sends."""
        place = next(self._places)
        try:
            yield place
        finally:
            self._refused.pop(place, None)

    @contextlib.asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        """Hold one of the model's concurrent calls."""
        with self._queueing():
            await self.slots.acquire()
        try:
            yield
        finally:
            self.slots.release()

    async def await_turn(self, place: int, expected_tokens: int, is_wanted: Callable[[], bool]) -> Permit | None:
        """Wait until the rates allow one more call. Returns None if it is no longer wanted.

        Calls are spaced evenly, because providers enforce a limit for a minute over much shorter times.
        """
        with self._queueing(), self._in_line(place) as may_be_first:
            while is_wanted():
                due = max(self._next_call_at, self._tokens_paid_off_at, self._pace.next_call_at)
                if place != min(self._line):
                    may_be_first.clear()
                    await may_be_first.wait()
                elif (seconds_left := due - time.monotonic()) > 0:
                    await asyncio.sleep(min(seconds_left, RECHECK_SECONDS))
                else:
                    return self._permit(place, expected_tokens)
        return None

    def count_tokens(self, tokens: int) -> None:
        """A negative count corrects an expectation that was too high."""
        if per_minute := self.limits.tokens_per_minute:
            seconds = 60 * tokens / (per_minute * self._rate_share)
            self._tokens_paid_off_at = max(self._tokens_paid_off_at, time.monotonic()) + seconds

    def note_refusal(self, refused: Permit) -> float:
        """Returns for how many seconds the provider has refused this call although no other stood before it."""
        since = self._refused.setdefault(refused.place, None)
        if since is not None:
            return time.monotonic() - since
        if refused.place == min(self._refused):
            self._refused[refused.place] = time.monotonic()
        return 0.0

    def slow_down(self, refused: Permit, retry_after: float | None) -> None:
        self._pace.slow_down(refused.turn, time.monotonic(), retry_after)

    def give_up(self) -> None:
        """The limit does not lift. The calls in line go at once, and meet it too."""
        self._pace, self._given_up_until = Pace(), time.monotonic() + GIVEN_UP_SECONDS

    @property
    def has_given_up(self) -> bool:
        return time.monotonic() < self._given_up_until

    def note_answer(self, output_tokens: int) -> None:
        self.reply_allowance.note_reply(output_tokens)
        self._given_up_until = 0.0

    def _permit(self, place: int, expected_tokens: int) -> Permit:
        now = time.monotonic()
        if per_minute := self.limits.requests_per_minute:
            self._next_call_at = now + 60 / (per_minute * self._rate_share)
        # A mere estimate must not hold up the model for more than a minute.
        counted = min(expected_tokens, self.limits.tokens_per_minute or 0)
        self.count_tokens(counted)
        return Permit(place, self._pace.take_turn(now), counted)

    @contextlib.contextmanager
    def _in_line(self, place: int) -> Iterator[asyncio.Event]:
        self._line[place] = asyncio.Event()
        try:
            yield self._line[place]
        finally:
            del self._line[place]
            if self._line:
                self._line[min(self._line)].set()

    @contextlib.contextmanager
    def _queueing(self) -> Iterator[None]:
        ticket = object()
        self._queued_since[ticket] = time.monotonic()
        try:
            yield
        finally:
            del self._queued_since[ticket]
