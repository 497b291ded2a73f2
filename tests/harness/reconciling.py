"""A fake cluster whose reconcilers hardly pause."""

from harness.fake_cluster import FakeCluster
from harness.gateway import until
from harness.skills import FACT, cases, catalog, skill_files
from skilltrial_operator import settings
from skilltrial_operator.evaluation import reconciler as evaluation_reconciler
from skilltrial_operator.reconciling import reconciler
from skilltrial_operator.sweep import reconciler as sweep_reconciler


def quick_cluster(monkeypatch):
    """It has the ConfigMaps `skill`, of 6 trials, and `catalog`, of 8 and a skill without cases."""
    for module in (reconciler, evaluation_reconciler, sweep_reconciler):
        monkeypatch.setattr(module, "RETRY_SECONDS", 0.01)
    monkeypatch.setattr(sweep_reconciler, "STATUS_SECONDS", 0.01)
    monkeypatch.setattr(settings, "RELOAD_SECONDS", 0.02)
    cluster = FakeCluster()
    cluster.add_files("skill", skill_files(cases(3)))
    cluster.add_files("catalog", catalog({"one": (cases(2), FACT), "two": (cases(2), FACT), "bare": ([], FACT)}))
    return cluster


async def reaches(cluster, name, phase, **fields):
    """The status, once it has this phase and these fields."""
    wanted = fields | {"phase": phase}
    try:
        await until(lambda: wanted.items() <= cluster.status(name).items())
    except TimeoutError:
        raise AssertionError(f"{name} does not reach {wanted}: {cluster.status(name)}") from None
    return cluster.status(name)
