"""From a name that the user types to the runs of one skill over time, partial ones included."""

from pathlib import Path

from skilltrial.errors import InputError
from skilltrial.evaluation import history
from skilltrial.evaluation.catalog import dataset_names
from skilltrial.evaluation.partial_runs import partial_runs
from skilltrial.evaluation.selection import entries_named
from skilltrial.reports.lookup import RunFinder
from skilltrial.store.cluster.address import ClusterAddress
from skilltrial.store.index import RunEntry
from skilltrial_local.discovery import LocalSource
from skilltrial_local.options import ReadOptions
from skilltrial_local.run_refs import history_of, is_folder_of_skills, select


async def every_run(finder: RunFinder) -> list[RunEntry]:
    """A cluster has no partial runs."""
    partial = [] if ClusterAddress.parse(finder.url) else await partial_runs(finder.store)
    return history.merged(await history.all_runs(finder.store), partial)


async def runs_named(finder: RunFinder, name: str, options: ReadOptions) -> list[RunEntry]:
    """The newest comes first. A folder names the runs of its skills in any version, as it may have just been edited."""
    if is_folder_of_skills(finder, name):
        return _of_folder(await every_run(finder), Path(name), options)
    is_of_cluster = ClusterAddress.parse(finder.url) is not None  # There, a name is first taken for a resource's.
    if "/" not in name and not is_of_cluster and (named := entries_named(await every_run(finder), name)):
        return named
    runs = (await select(finder, options.model_copy(update={"runs": (name,)}))).runs
    return [RunEntry.of(run.ref, run.ref.plan.made_at) for run in runs]


def _of_folder(entries: list[RunEntry], path: Path, options: ReadOptions) -> list[RunEntry]:
    source, histories, found = LocalSource((path,), options.datasets, options.store), history.by_name(entries), []
    for skill in source.skills():
        own = history_of(skill, source, histories)
        found.append([e for e in own if not options.datasets or e.datasets == dataset_names(source, skill)])
    if not any(found):
        raise InputError(f"{path}: has not been run; use `skilltrial run`, or name another --store")
    return history.merged(*found)
