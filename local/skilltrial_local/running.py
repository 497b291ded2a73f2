"""`run` and `regrade`: from the options to an evaluation."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from skilltrial.errors import InputError
from skilltrial.evaluation import history
from skilltrial.evaluation.catalog import SkillInput, dataset_names
from skilltrial.evaluation.designs import design_v1
from skilltrial.evaluation.planning import with_cases
from skilltrial.evaluation.regrade import plan_regrade, runs_for
from skilltrial.evaluation.results import RunResults, explained
from skilltrial.evaluation.selection import describe_wider, wider_than
from skilltrial.evaluation.starting import RunRequest
from skilltrial.evaluation.summary import SkillOutcome, Summary
from skilltrial.evaluation.unrun_tasks import record_unrun_tasks
from skilltrial.model.design import Design
from skilltrial.model.models import Model
from skilltrial.model.phases import Problem, Reason
from skilltrial.model.specs import Agent
from skilltrial.ports import Store
from skilltrial.store import open_store
from skilltrial.util.threads import in_thread
from skilltrial_local.choosing import chosen_parts
from skilltrial_local.commits import with_commits
from skilltrial_local.discovery import LocalSource
from skilltrial_local.evaluation import (
    Evaluation,
    TrialCounts,
    annotated,
    cases_of,
    evaluation_of,
    not_run,
    unrun_task,
    with_cap_advice,
)
from skilltrial_local.events import Note, OnEvent
from skilltrial_local.images import with_images
from skilltrial_local.measuring import Measurement, measure
from skilltrial_local.models import agent_models_and_judges, models_from
from skilltrial_local.options import EngineOptions, EvaluateOptions, RunOptions
from skilltrial_local.packages.providing import installer_for, provided, with_image_for_packages
from skilltrial_local.planning import design_from, models_for, plan_skills, retirements
from skilltrial_local.run_refs import history_of
from skilltrial_local.sandboxes.agent_programs import Program
from skilltrial_local.sandboxes.choice import program_for, with_pinned_programs
from skilltrial_local.sandboxes.settings import conditions_from
from skilltrial_local.upstreams import servers_of


class Prepared(NamedTuple):
    skills: list[SkillInput]
    design: Design
    programs: dict[str, Program]


async def pinned_design(options: RunOptions, models: Mapping[str, Model]) -> Design:
    design = with_pinned_programs(design_from(options, models, servers_of(models)))
    return design.with_changes(conditions=await in_thread(conditions_from, options))


async def programs_of(design: Design, options: RunOptions, on_event: OnEvent) -> tuple[Design, dict[str, Program]]:
    """The agents' programs, and the design with the versions that this machine has of them."""
    programs = {name: await in_thread(program_for, options, name) for name in design.programs}
    for note in filter(None, (program.difference for program in programs.values())):
        on_event(Note(note))
    return design.with_changes(programs={name: program.version for name, program in programs.items()}), programs


async def prepare(options: EvaluateOptions, models: Mapping[str, Model], on_event: OnEvent) -> Prepared:
    """Plans the skills, checks them, and provides their packages and images. It calls no model."""
    design = await pinned_design(options, models)
    source = await in_thread(LocalSource, options.paths, options.datasets, options.store)
    skills = await in_thread(plan_skills, options, source, design)
    if options.is_partial:
        skills = await chosen_parts(skills, options, on_event)
    skills = await in_thread(with_commits, skills)
    for note in retirements(models):
        on_event(Note(note))
    planned, programs = design, dict[str, Program]()
    if not all(map(_only_has_containers, skills)):  # Cases that bring their images need no agent on this machine.
        design, programs = await programs_of(design, options, on_event)
    if design != planned:
        skills = [skill if _only_has_containers(skill) else _with_design(skill, design) for skill in skills]
    if options.validates or options.dedup:
        from skilltrial_local.checking import inspected  # The scanners take long to import.

        skills = await inspected(source, skills, options.validates, options.dedup)
    installer = installer_for(options, on_event)
    skills = await with_images([await provided(skill, installer) for skill in skills], options, on_event)
    return Prepared(skills, design, programs)


async def run(options: EvaluateOptions, on_event: OnEvent) -> Evaluation:
    models = models_for(options)
    skills, design, programs = await prepare(options, models, on_event)
    released, requests = design_v1(design, models), {}
    for skill in skills:
        if skill.plan and skill.suite and not (skill.problem or skill.is_copy):
            trees = skill.suite.trees.values()
            request = RunRequest(skill.plan, [], released, trees, fresh=options.fresh, retry_lost=options.retry_lost)
            requests[skill.plan.digest] = request
    store = await open_store(options.store, only_reads=not requests)
    measurement = await measure(store, options, list(requests.values()), models, programs, on_event)
    outcomes = dict(zip(requests, _outcomes(measurement), strict=True))
    parts = [_part(s, [outcomes[s.plan.digest]] if s.plan and not s.problem else []) for s in skills]
    evaluation = await _evaluation(store, options, parts, design.agents, measurement, options.is_partial)
    return replace(evaluation, ranking=[], suites=[], is_partial=True) if options.is_partial else evaluation


def _only_has_containers(skill: SkillInput) -> bool:
    return skill.plan is None or (bool(skill.suite and skill.suite.contexts) and not skill.plan.uses_default_sandbox)


def _with_design(skill: SkillInput, design: Design) -> SkillInput:
    return replace(skill, plan=skill.plan and skill.plan.with_changes(design=design))


async def regrade(options: EngineOptions, on_event: OnEvent) -> Evaluation:
    judges = models_from(options, [], agent_models_and_judges(options)[1])
    servers, conditions = servers_of(judges), await in_thread(conditions_from, options)
    source = await in_thread(LocalSource, options.paths, options.datasets, options.store)
    store = await open_store(options.store, only_reads=True)
    entries = [entry for entry in await history.all_runs(store) if not entry.is_regrade]
    if not entries:
        raise InputError(
            f"{options.store}: holds no trials of a full run; use `skilltrial run` first, or name another --store"
        )
    histories, installer = history.by_name(entries), installer_for(options, on_event)
    requests: dict[tuple[str | None, str], RunRequest] = {}
    planned: list[tuple[SkillInput, list[tuple[str | None, str]]]] = []
    for skill in await in_thread(list[SkillInput], source.skills()):
        keys, refused = [], None
        if suite := skill.suite:
            for old, agents in await runs_for(store, history_of(skill, source, histories), suite):
                plan = plan_regrade(old, agents, suite, dataset_names(source, skill), judges, servers, conditions)
                synthetic = plan.design.synthetic or options.synthetic
                plan = plan.with_changes(
                    design=plan.design.with_changes(synthetic=synthetic, grader_hosts=options.grader_hosts)
                )
                ready = await _ready_to_regrade(await provided(replace(skill, plan=plan), installer), options, on_event)
                if ready.plan is None:
                    refused = ready
                    continue
                keys.append(key := (ready.plan.folder, ready.plan.digest))
                requests[key] = RunRequest(ready.plan, [], trees=suite.trees.values(), retry_lost=options.retry_lost)
        if suite and not (keys or refused):
            reason = Reason.NOT_RUN if suite.can_run else Reason.NOTHING_TO_GRADE
            refused = skill.refused(reason, "the store holds no trials of this skill")
        planned.append((refused, []) if refused else (skill, keys))
    measurement = await measure(await open_store(options.store), options, list(requests.values()), judges, {}, on_event)
    outcomes = dict(zip(requests, _outcomes(measurement), strict=True))
    parts = [_part(skill, [outcomes[key] for key in keys]) for skill, keys in planned]
    return await _evaluation(store, options, parts, [None], measurement)


async def _ready_to_regrade(skill: SkillInput, options: EngineOptions, on_event: OnEvent) -> SkillInput:
    """The tests need the image that the agent ran in. It is built again if the engine has lost it."""
    (built,) = await with_images([with_image_for_packages(skill, options)], options, on_event)
    if built.plan and skill.plan and built.plan.containers != skill.plan.containers:
        message = (
            "the base or the packages of its image have changed since its trials ran, so they need `skilltrial run`"
        )
        return replace(skill, plan=None).refused(Reason.NOT_BUILT, message)
    return built


def _outcomes(measurement: Measurement) -> list[RunResults | Problem]:
    """What came of each request."""
    outcomes: list[RunResults | Problem] = list(measurement.runs)
    for position, problem in sorted(measurement.refused.items()):
        outcomes.insert(position, problem)
    return outcomes


def _part(skill: SkillInput, outcomes: list[RunResults | Problem]) -> tuple[SkillInput, list[RunResults]]:
    """The skill with its runs, and with the classes that its checks were given."""
    runs = [outcome for outcome in outcomes if isinstance(outcome, RunResults)]
    if problem := next((outcome for outcome in outcomes if isinstance(outcome, Problem)), None):
        return replace(skill, plan=None, problem=problem), []
    if skill.plan and runs:
        skill = replace(skill, plan=with_cases(skill.plan, runs[0].ref.plan.cases))
    return skill, runs


async def _evaluation(
    store: Store,
    options: EngineOptions,
    parts: list[tuple[SkillInput, list[RunResults]]],
    agents: Sequence[Agent | None],
    measurement: Measurement,
    is_partial: bool = False,
) -> Evaluation:
    """`parts` holds each skill with its runs. One that has none is shown as not run, for each of the `agents`."""
    results, outcomes, unrun = [], {}, []
    for skill, runs in parts:
        for run in (with_cap_advice(run, measurement.held_usd) for run in runs):
            results += annotated(await explained(store, run), skill.plan.problems if skill.plan else None)
            outcomes[run.ref.id] = run.outcome
        if not runs:
            unrun.append(outcome := SkillOutcome(skill.name, unrun_task(skill, agents), problem=skill.problem))
            results += outcome.results or [not_run(skill.name, agent, skill.problems) for agent in agents]
            outcomes[str(skill.folder)] = outcome
    if measurement.runs and not is_partial:  # Without a run, the store may not exist.
        await record_unrun_tasks(store, unrun)
    pairs = zip(measurement.runs, measurement.started, strict=True)
    found = [entry for run, started in pairs for entry in await wider_than(store, started.history, run)]
    wider, also_gated = [run for run, _ in found], [run.outcome for run, is_gated in found if is_gated]
    return replace(
        evaluation_of(results, Summary(list(outcomes.values())), options.gate, also_gated),
        trials=TrialCounts(measurement.stored, measurement.regraded, measurement.ran),
        changes={run.stored.ref.plan.skill.name: run.changes for run in measurement.started if run.changes},
        cases=[own for _, runs in parts for run in runs for own in cases_of(run)],
        wider_results=[result for run in wider for result in run.results],
        held_usd=measurement.held_usd,
        added_usd=round(measurement.added_usd, 8),
        notes=[] if all(result.triggers for result in results) else list(map(describe_wider, wider)),
    )
