"""What goes, and its deletion in an order that an interruption cannot harm."""

import contextlib
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from skilltrial.errors import Blocked
from skilltrial.evaluation.pruning.keeping import Kept, Retention, is_recent, kept_of
from skilltrial.evaluation.pruning.survey import Survey, SurveyedRun, arm_of, place_of, survey_of
from skilltrial.store import layout
from skilltrial.store.errors import StoreFull
from skilltrial.store.grade_batches import trials_in_batch
from skilltrial.store.leases import leased
from skilltrial.store.ledger import first_release
from skilltrial.store.objects import StoredObject, WholeStore
from skilltrial.util.batches import in_batches

DIGEST = re.compile(rb'"([0-9a-f]{20}|[0-9a-f]{64})"')  # Whichever field holds one, it may name an archive.
ARCHIVE = re.compile(rf"{layout.ARCHIVES}/([0-9a-f]+)\.tar")
REPORT = re.compile(rf"({layout.REPORTS}/[^/]+/[^/]+)/(\d{{8}}T\d{{6}}-[0-9a-f]+)/report\.(?:json|md|html)")
SHARD = re.compile(rf"({layout.REPORTS}/[^/]+/[^/]+/shards/\d+)/({layout.RECORD_NAME.pattern})")
LEASE = re.compile(rf"({layout.LEASES})/(\d{{6}}\.json)")
DAMAGED_COPY = re.compile(rf"{layout.DAMAGED}/.+\.[0-9a-f]{{8}}")


class Pruning(NamedTuple):
    runs: list[SurveyedRun]
    objects: list[StoredObject]
    kept_runs: int
    kept_bytes: int


async def find_prunable(store: WholeStore, retention: Retention) -> Pruning:
    """It writes nothing."""
    survey = await survey_of(store)
    if survey.damaged:
        raise Blocked(f"{survey.damaged[0]} is damaged, so nothing tells what must stay: restore it or delete it")
    kept = kept_of(survey, retention)
    runs = [run for run in survey.runs.values() if run not in kept.runs]
    keys = {*_records_of(survey, runs, kept, retention), *_leftovers(survey, retention)}
    keys -= {run.checks_key for run in kept.runs}  # A sweep's home holds the findings of its evaluations.
    keys |= await _outdated_batches(store, survey, keys)
    keys |= await _unused_archives(store, survey, keys, kept, retention)
    kept_bytes = sum(found.size for key, found in survey.objects.items() if key not in keys)
    return Pruning(runs, [survey.objects[key] for key in sorted(keys)], len(kept.runs), kept_bytes)


async def prune(store: WholeStore, retention: Retention, on_wait: Callable[[], None]) -> Pruning:
    """`on_wait` is called if a command is at work on a run that was to go. That run then stays."""
    first = await find_prunable(store, retention)
    subjects = {subject for run in first.runs for subject in run.lease_subjects}
    for tenant in {layout.tenant_of(run.home) for run in first.runs}:
        await first_release.copy_into_ledger(store, tenant)
    async with contextlib.AsyncExitStack() as stack:
        with contextlib.suppress(StoreFull):  # No command can work in a store that cannot even take a lease.
            await stack.enter_async_context(leased(store, subjects, on_wait))
        pruning = await find_prunable(store, retention)
        keys = [found.key for found in pruning.objects]
        for turn in sorted(set(map(_turn, keys))):
            await in_batches(store.delete, [key for key in keys if _turn(key) == turn])
    return pruning


def _turn(key: str) -> int:
    """What leads to a record goes before it. Plans go late, because they tell the next prune whose trials are left."""
    top, kind = key.partition("/")[0], key.split("/")[-2]
    if top == layout.ARCHIVES:
        return 4
    if place_of(key) is None or kind == "packs":
        return 0
    return {"executions": 2, "plans": 3}.get(kind, 1)


def _records_of(survey: Survey, runs: list[SurveyedRun], kept: Kept, retention: Retention) -> Iterator[str]:
    in_use = kept.homes | {folder for run in kept.runs for folder in (run.revision.folder, run.executed_in)}
    for place, keys in survey.places.items():
        if place not in in_use and not is_recent(survey, keys, retention):
            yield from keys
    going = {run.plan_key for run in runs}
    yield from going
    yield from (key for key, entry in survey.entries.items() if entry.plan_key in going)

    # A folder that stays loses the trials and states that only the runs that go have used.
    unused: dict[str, set[str]] = defaultdict(set)
    for run in runs:
        unused[run.revision.folder] |= run.arms
        unused[run.home].add(run.digest)
    for run in kept.runs:
        for folder in (run.revision.folder, run.executed_in):
            unused[folder] -= run.arms
        unused[run.home].discard(run.digest)
    for place, names in unused.items():
        for key in survey.places.get(place, ()) if names else ():
            is_state = key.startswith(f"{layout.states_folder(place)}/")
            if (layout.name_of(key).partition(".")[0] if is_state else arm_of(key)) in names:
                yield key


def _leftovers(survey: Survey, retention: Retention) -> Iterator[str]:
    """Old copies of damaged records, and the old members of series of which only the newest counts."""
    named = {folder for inventory in survey.inventories for folder in inventory.reports}
    series: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for key in survey.objects:
        if match := REPORT.fullmatch(key) or SHARD.fullmatch(key) or LEASE.fullmatch(key):
            series[match[1]][match[2]].append(key)
        elif DAMAGED_COPY.fullmatch(key) and not is_recent(survey, [key], retention):
            yield key
    for folder, members in series.items():
        for name in sorted(members)[:-1]:
            if f"{folder}/{name}" not in named and not is_recent(survey, members[name], retention):
                yield from members[name]


async def _outdated_batches(store: WholeStore, survey: Survey, going: set[str]) -> set[str]:
    """A trial that is run again gets its old id, so a copy of its old grade would be taken for the new one."""
    graded: dict[str, set[str]] = defaultdict(set)
    for key in going:
        if key.split("/")[-2] == "grades" and (place := place_of(key)):
            graded[place].add(layout.name_of(key).partition(".")[0])
    folders = {place: layout.TrialFolder.at(place).batches for place in graded}
    batches = {key: place for place in graded for key in layout.records_in(folders[place], survey.places[place])}

    async def is_outdated(key: str) -> bool:
        return key in going or not graded[batches[key]].isdisjoint(trials_in_batch(await store.read(key) or b""))

    return set(itertools.compress(batches, await in_batches(is_outdated, list(batches))))


async def _unused_archives(
    store: WholeStore, survey: Survey, going: set[str], kept: Kept, retention: Retention
) -> set[str]:
    archives = {match[1]: key for key in survey.objects if (match := ARCHIVE.fullmatch(key))}
    unused = {digest: key for digest, key in archives.items() if not is_recent(survey, [key], retention)}
    graded = {layout.records_folder(run.executed_in, "executions") for run in kept.runs if run.keeps_workspaces}

    async def spare_those_of(key: str) -> None:
        for digest in DIGEST.findall(await store.read(key) or b"") if unused else ():
            unused.pop(digest.decode(), None)

    folders = ((key, key.rpartition("/")[0]) for key in survey.objects if key not in going)
    await in_batches(spare_those_of, [key for key, folder in folders if folder.endswith("/plans") or folder in graded])
    return set(unused.values())
