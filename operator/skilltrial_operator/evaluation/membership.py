"""What an evaluation knows of the sweep that owns it."""

import asyncio
from typing import NamedTuple, Protocol

from skilltrial.engine.scopes import Group
from skilltrial.model.sweep_plan import Member


class Membership(NamedTuple):
    """What a sweep gives one of its evaluations."""

    group: Group
    position: int
    member: Member
    fresh: bool
    retry_lost: bool


class Parent(Protocol):
    woken: asyncio.Event
    loading: asyncio.Semaphore

    async def membership(self, run: str, name: str) -> Membership: ...
