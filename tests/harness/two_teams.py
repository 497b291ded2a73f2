"""The store of a cluster on which two teams have worked."""

import asyncio
import functools
from unittest.mock import patch

from harness.fake_cluster import FakeCluster
from harness.skills import FACT, cases, catalog, skill_files
from skilltrial.store import grade_batches
from skilltrial_operator.sweep import reconciler as sweep_reconciler

RIVALS_PROMPT = "The rival's plan for the merger"
PRIVATE_CHECK = "Keeps the private check"


@functools.cache
def two_teams():
    """Its objects, and each resource's status. In `team`, `wider` and `checked` share the trials' folder of `demo`."""
    with patch.object(sweep_reconciler, "STATUS_SECONDS", 0.01), patch.object(grade_batches, "GRADES_IN_A_BATCH", 2):
        return asyncio.run(_work())


async def _work():
    cluster, statuses = FakeCluster(), {}
    own_check = {"type": "contains_phrase", "value": PRIVATE_CHECK}
    cluster.add_files("skill", skill_files(cases(2)))
    cluster.add_files("wider", skill_files(cases(3)))
    cluster.add_files("checked", skill_files(cases(2, assertions=[own_check])))
    cluster.add_files("rival", skill_files(cases(1, RIVALS_PROMPT), "merger", "A secret of the rival."))
    cluster.add_files("catalog", catalog({"one": (cases(2), FACT), "two": (cases(2), FACT), "bare": ([], FACT)}))
    async with cluster.operator():
        for name, source, namespace in [
            ("demo", "skill", "team"),
            ("again", "skill", "team"),
            ("wider", "wider", "team"),
            ("checked", "checked", "team"),
            ("merger", "rival", "rival"),
        ]:
            await cluster.evaluate(name, source, namespace)
            statuses[name] = await cluster.at_rest(name)
        await cluster.sweep("nightly")
        statuses["nightly"] = await cluster.at_rest("nightly")
    return cluster.store.objects, statuses
