"""Each namespace's recent totals, kept in the cluster, so that a store that is emptied does not renew the caps."""

import logging
import uuid
from datetime import date

from pydantic import AwareDatetime, Field, ValidationError

from skilltrial.cluster.kubernetes_api import Json
from skilltrial.util.schema import Record, Schema
from skilltrial_operator.kube.api import Kube

log = logging.getLogger(__name__)
LEASE = "skilltrial-spend"  # It is a Lease only because the operator may write those, and no tenant can read them.
ANNOTATION = "skilltrial.dev/spend"


class TeamTotals(Schema):
    spent_usd: dict[date, float]
    newest_opened_at: AwareDatetime  # The totals cover the pages that were opened until then.
    growing_usd: dict[str, float]  # These pages may grow on, and held so much.


class Remembered(Record):
    installation: str = Field(default_factory=lambda: uuid.uuid4().hex)
    inventory_at: AwareDatetime | None = None  # A store without an inventory so new has lost records.
    teams: dict[str, TeamTotals] = {}


class SpendMemory:
    def __init__(self, kube: Kube, namespace: str) -> None:
        self._kube, self._namespace = kube, namespace

    async def load(self) -> Remembered:
        text = (await self._read())["metadata"].get("annotations", {}).get(ANNOTATION, "{}")
        try:
            return Remembered.model_validate_json(text)
        except ValidationError:
            log.warning("the Lease %s is damaged, and is written anew", LEASE)
            return Remembered()

    async def save(self, remembered: Remembered) -> None:
        lease = await self._read()
        lease["metadata"].setdefault("annotations", {})[ANNOTATION] = remembered.model_dump_json()
        await self._kube.write_lease(self._namespace, lease)

    async def _read(self) -> Json:
        return await self._kube.read_lease(self._namespace, LEASE) or {"metadata": {"name": LEASE}}
