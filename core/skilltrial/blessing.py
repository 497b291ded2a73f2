"""Scores that a reviewer has accepted, and that later runs must not fall below."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from skilltrial.schema import Record, Schema

FILE_NAME = "blessed.json"


class Blessing(Schema):
    agent: str
    model: str | None
    judges: list[str]
    reviewer: str = Field(pattern=r"\S")
    blessed_at: datetime
    skill_digest: str
    synthetic: bool
    scores: dict[str, list[Annotated[float, Field(ge=0, le=1)]]]  # with the skill, by case and attempt


class Blessed(Record):
    blessings: list[Blessing]

    def of(self, agent: str, model: str | None) -> Blessing | None:
        """A model has other names on a laptop and on a cluster, so an agent's only blessing serves for any."""
        own = [blessing for blessing in self.blessings if blessing.agent == agent]
        return next((blessing for blessing in own if blessing.model == model or len(own) == 1), None)
