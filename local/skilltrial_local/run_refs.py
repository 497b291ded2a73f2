"""From what the user types to stored runs, for whatever only reads them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from skilltrial.errors import InputError
from skilltrial.evaluation import history
from skilltrial.evaluation.catalog import SkillInput
from skilltrial.evaluation.summary import Summary
from skilltrial.reports.lookup import RunFinder, Selection
from skilltrial.reports.places import store_of
from skilltrial.store import layout, open_store
from skilltrial.store.index import RunEntry
from skilltrial.studies.routing.results import Routing
from skilltrial.studies.stored import Study, newest_keys, read_studies, skills_of
from skilltrial.util.wording import counted
from skilltrial_local.cluster_places import named_runs, namespace_in, store_in, store_location
from skilltrial_local.discovery import LocalSource
from skilltrial_local.evaluation import Evaluation, annotated, cases_of, evaluation_of, not_run
from skilltrial_local.options import ReadOptions

NO_SUCH_RUN = "--agent, --model: no such run is among those named"


async def open_finder(options: ReadOptions) -> RunFinder:
    """A place that a status gives names its store too."""
    url = next(filter(None, map(_store_named_by, options.runs)), options.store)
    url = store_location(options, url, next(filter(None, map(namespace_in, options.runs)), None))
    return RunFinder(await open_store(url, only_reads=True), url, options.agents, options.models)


def _store_named_by(name: str) -> str | None:
    is_home_in_folder = "://" not in name and Path(layout.plans_folder(name)).is_dir()
    return store_of(name) if is_home_in_folder else store_in(name)


async def select(finder: RunFinder, options: ReadOptions) -> Selection:
    """The runs that the options name, or else those that stand for every skill, by the skills' names."""
    parts = [] if options.runs else [await finder.everything()]
    for name in options.runs:
        is_folder = is_folder_of_skills(finder, name)
        parts.append(await _of_folder(finder, Path(name), options) if is_folder else await named_runs(finder, name))
    selection = Selection.joined(parts)
    if not selection.runs:
        raise InputError(NO_SUCH_RUN)
    selection.runs.sort(key=lambda run: run.ref.plan.skill.name)
    return selection


async def studies_by_name(finder: RunFinder, options: ReadOptions) -> dict[str | None, list[Study]]:
    """The newest studies of each skill, folder or resource that the options name, or under None of the whole store."""
    stored = (await read_studies(finder.store, await newest_keys(finder.store))).values()
    studies = [study for study in stored if _is_of_chosen_agent(study, options)]
    if not (options.runs and studies):
        return {None: studies}
    found: dict[str | None, list[Study]] = {}
    for name in options.runs:
        is_folder = is_folder_of_skills(finder, name)
        source = LocalSource((Path(name),), options.datasets, options.store) if is_folder else None
        names = {skill.name for skill in source.skills()} if source else {name}
        resources = (name, f"{options.namespace}/{name}")
        found[name] = [study for study in studies if names & skills_of(study) or study.resource in resources]
    return found


def _is_of_chosen_agent(study: Study, options: ReadOptions) -> bool:
    agents = [(a.agent, a.model) for a in study.agents] if isinstance(study, Routing) else [(study.agent, study.model)]
    return any(name in (options.agents or [name]) and model in (options.models or [model]) for name, model in agents)


async def skills_named(finder: RunFinder, options: ReadOptions) -> Callable[[str, str], bool]:
    """Tells by its tenant and name whether the options name a skill. A folder's skills need not have been run."""
    named: set[tuple[str | None, str]] = set()
    for name in options.runs:
        if is_folder_of_skills(finder, name):
            skills = LocalSource((Path(name),), options.datasets, options.store).skills()
            named |= {(None, skill.name) for skill in skills}
        else:
            selection = await named_runs(finder, name)
            named |= {(layout.tenant_of(run.ref.trials.folder), run.ref.plan.skill.name) for run in selection.runs}
            named |= {(None, outcome.skill.rpartition("/")[2]) for outcome in selection.unmeasured}
    return lambda tenant, skill: not options.runs or (tenant, skill) in named or (None, skill) in named


def is_folder_of_skills(finder: RunFinder, name: str) -> bool:
    return Path(name).exists() and not Path(name).resolve().is_relative_to(Path(finder.url).resolve())


async def read_evaluation(options: ReadOptions) -> Evaluation:
    selection = await select(await open_finder(options), options)
    results = [result for run in selection.runs for result in annotated(run)]
    for skill in selection.unmeasured:
        results += skill.results or [not_run(skill.skill, None, [skill.problem.message] if skill.problem else [])]
    summary = Summary([*(run.outcome for run in selection.runs), *selection.unmeasured], selection.missing)
    cases = [own for run in selection.runs for own in cases_of(run)]
    return replace(evaluation_of(results, summary, options.gate), cases=cases)


def history_of(skill: SkillInput, source: LocalSource, histories: Mapping[str, list[RunEntry]]) -> list[RunEntry]:
    """The runs of this skill, among those of its name: at its place or of its files, or else all of them."""
    namesakes, (_, origin, place, _) = histories.get(skill.name, []), source.provenance(skill.folder)
    digest = skill.suite.skill.tree.digest if skill.suite else None
    return [e for e in namesakes if e.skill_digest == digest or history.is_at(e, place, origin)] or namesakes


async def _of_folder(finder: RunFinder, path: Path, options: ReadOptions) -> Selection:
    """A folder names its skills as they are now."""
    runs, unmeasured, stale, has_any = [], [], [], False
    for skill in LocalSource((path,), options.datasets, options.store).skills():
        if (suite := skill.suite) is None:
            unrun = await finder.unrun_tasks([], skill.name)
            unmeasured += unrun
            if not unrun:
                stale.append(skill.name)
            continue
        own, is_current = await finder.of_suite(suite)
        unrun = await finder.unrun_tasks(own, skill.name)
        unmeasured += unrun
        if options.no_regression and own:
            is_current &= own[0].ref.plan.blessed == suite.blessed
        if not is_current and (own or (suite.can_run and not unrun)):
            stale.append(skill.name)
        runs += own
        has_any |= is_current or bool(own)
    if not has_any:
        raise InputError(
            f"{path}: has not been run as it is now; use `skilltrial run`, or see `skilltrial report --list`"
        )
    why = "as it is now:" if len(stale) == 1 else "as they are now, such as"
    missing = [f"{counted(len(stale), 'skill', 'has')} not been run {why} {stale[0]}"] if stale else []
    return Selection(runs, unmeasured, missing)
