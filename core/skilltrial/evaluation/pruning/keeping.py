"""Which runs stay: a pure function of a survey."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from skilltrial.evaluation import history
from skilltrial.evaluation.pruning.survey import Revision, Survey, SurveyedRun, arm_of
from skilltrial.model.specs import Agent
from skilltrial.store import layout
from skilltrial.store.index import RunEntry
from skilltrial.store.leases import CLOCK_TOLERANCE


class Retention(NamedTuple):
    since: datetime  # All that has changed since then stays.
    revisions: int  # So do this many of the newest of each skill, for each agent and model.


class Kept(NamedTuple):
    runs: set[SurveyedRun]
    homes: set[str]  # These are of evaluations and sweeps.


def is_recent(survey: Survey, keys: Iterable[str], retention: Retention) -> bool:
    return any(survey.objects[key].modified_at >= retention.since for key in keys)


def kept_of(survey: Survey, retention: Retention) -> Kept:
    homes = {home for home in _homes(survey) if is_recent(survey, survey.places[home], retention)}
    homes |= _homes_of_resources(survey, retention)
    homes |= {member for home in homes for member in _members(survey, home)}
    homes |= {survey.moved_to[home] for home in homes if home in survey.moved_to}
    runs = {run for run in survey.runs.values() if run.home in homes} | set(_recent_runs(survey, retention))
    revisions = {run.revision for run in runs} | set(_newest_revisions(survey, retention))
    revisions |= set(_blessed_revisions(survey, revisions))
    revisions |= {
        Revision(run.executed_in, 0)
        for run in survey.runs.values()
        if run.revision in revisions and run.executed_in != run.revision.folder
    }
    # A resource that only repeated a run is not in the index, and nothing but its own name leads to it.
    listed = {entry.plan_key for entry in survey.entries.values()}
    runs |= {
        run
        for run in survey.runs.values()
        if run.revision in revisions and (run.plan_key in listed or run.home == run.revision.folder)
    }
    return Kept(runs, homes | {run.home for run in runs})


def _homes(survey: Survey) -> Iterator[str]:
    tops = (f"{layout.RESOURCES}/", f"{layout.EVALUATIONS_V1}/", f"{layout.SWEEPS}/")
    return (place for place in survey.places if place.startswith(tops))


def _homes_of_resources(survey: Survey, retention: Retention) -> set[str]:
    """The newest home of each resource that exists. Without an operator's word, any may exist."""
    made_at = {run.home: run.made_at for run in survey.runs.values()}
    made_at |= {home: roster.made_at for home, roster in survey.rosters.items()}
    existing = {(False, name) for inventory in survey.inventories for name in inventory.evaluations}
    existing |= {(True, name) for inventory in survey.inventories for name in inventory.sweeps}
    is_known = any(inventory.taken_at >= retention.since for inventory in survey.inventories)
    by_resource: dict[tuple[bool, str], list[str]] = defaultdict(list)
    for home in _homes(survey):
        top, namespace, name, *_ = home.split("/")
        by_resource[top == layout.SWEEPS, f"{namespace}/{name}"].append(home)
    kept: set[str] = set()
    for resource, homes in by_resource.items():
        if resource in existing or not is_known:
            planned = [home for home in homes if home in made_at]
            kept.update([max(planned, key=made_at.__getitem__)] if planned else [], set(homes).difference(planned))
    return kept


def _members(survey: Survey, home: str) -> list[str]:
    if home not in survey.rosters:
        return []
    namespace, uid = layout.split_sweep_home(home)
    names = survey.rosters[home].members
    return [f"{folder}/{uid}" for name in names for folder in layout.resource_homes(namespace, name)]


def _recent_runs(survey: Survey, retention: Retention) -> Iterator[SurveyedRun]:
    """Those whose own records are recent. A trial that several runs share keeps the ones that the index lists."""
    recent = [key for key, found in survey.objects.items() if found.modified_at >= retention.since]
    arms = {(key.rsplit("/", 2)[0], arm) for key in recent if (arm := arm_of(key))}
    states = {key.rpartition("/")[0] + "/" + layout.name_of(key)[:20] for key in recent if "/results/" in key}
    started = {*recent, *(survey.entries[key].plan_key for key in recent if key in survey.entries)}
    listed = {entry.plan_key for entry in survey.entries.values()}
    for run in survey.runs.values():
        has_state = f"{layout.states_folder(run.home)}/{run.digest[:20]}" in states
        has_trial = any((run.revision.folder, arm) in arms for arm in run.arms)
        is_listed = run.plan_key in listed or run.home == run.revision.folder
        if run.plan_key in started or has_state or (has_trial and is_listed):
            yield run


def _newest_revisions(survey: Survey, retention: Retention) -> Iterator[Revision]:
    indexed = [entry for key, entry in survey.entries.items() if key.startswith(f"{layout.INDEX}/")]
    for entries in history.by_skill(list(map(_without_upload, history.merged(indexed, survey.entries_v1)))):
        by_agent: dict[Agent, dict[Revision, None]] = defaultdict(dict)
        for entry in entries:
            for part in entry.agents if entry.plan_key in survey.runs else ():
                by_agent[part.sampling.agent][survey.runs[entry.plan_key].revision] = None
        for revisions in by_agent.values():
            yield from list(revisions)[: retention.revisions]


def _without_upload(entry: RunEntry) -> RunEntry:
    """Each `submit` makes a ConfigMap of its own, which would otherwise make each revision another skill."""
    is_upload = entry.tenant != layout.LOCAL_TENANT and entry.origin.startswith("configmap/")
    return entry.with_changes(origin="configmap", place=None) if is_upload else entry


def _blessed_revisions(survey: Survey, kept: set[Revision]) -> Iterator[Revision]:
    """A blessing holds its own scores, but its transcripts are what a regression is compared with."""
    by_digest = defaultdict(list)
    for run in survey.runs.values():
        by_digest[layout.tenant_of(run.revision.folder), run.skill_digest].append(run)
    blessings = {
        (layout.tenant_of(run.revision.folder), blessing.skill_digest, blessing.blessed_at)
        for run in survey.runs.values()
        if run.revision in kept
        for blessing in run.blessings
    }
    for tenant, digest, blessed_at in blessings:
        yield from (run.revision for run in by_digest[tenant, digest] if run.made_at <= blessed_at + CLOCK_TOLERANCE)
