"""From the options to a design, and to a plan for each skill."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from skilltrial.errors import InputError, printable
from skilltrial.evaluation.catalog import OlderVersions, SkillInput, nothing_to_grade, plan_catalog, read_installed
from skilltrial.evaluation.classifying import request_sizes
from skilltrial.evaluation.designs import make_design
from skilltrial.evaluation.forecast import ModelTerms, detectable_lift, worst_case_usd
from skilltrial.evaluation.stored_classes import unclassified, with_stored_classes
from skilltrial.model.agents import AGENT_NAMES, AGENT_PATTERN, descriptor_of
from skilltrial.model.design import Design
from skilltrial.model.models import Model, require_prices
from skilltrial.model.phases import Reason
from skilltrial.model.plan import Plan
from skilltrial.model.specs import Agent, Limits
from skilltrial.store import open_store
from skilltrial.suite import Suite
from skilltrial.suite.certain_usage import cases_by_rules
from skilltrial.util.batches import in_batches
from skilltrial.util.event_loop import run_in_background
from skilltrial.util.schema import Documented, explain
from skilltrial_gateway.price_list import look_up, retirement
from skilltrial_gateway.reply_limits import ReplyLimit
from skilltrial_local.defaults import DEFAULT_MEMORY, EMBEDDED
from skilltrial_local.discovery import LocalSource
from skilltrial_local.events import ignore
from skilltrial_local.models import agent_models_and_judges, models_from, with_user_model
from skilltrial_local.options import RunOptions
from skilltrial_local.packages.providing import foreseen, installer_for, with_image_for_packages
from skilltrial_local.sandboxes.settings import image_from, variables_from


class PlannedCheck(Documented):
    case: str
    text: str
    kind: str
    usage: bool | None
    """It is null until a model has classed the check."""


class PlannedSkill(Documented):
    """What `run` would do for one skill. It has the fields of `plan --json`."""

    name: str
    path: str
    cases: int
    negatives: int
    outcome_checks: int
    usage_checks: int
    unclassified_checks: int
    """`run` has the judge's model class these."""
    trials: int
    stored_trials: int = 0
    """These need no agent again."""
    expected_usd: float | None = None
    """A forecast of what `run` has yet to pay. It is null if nothing comparable is stored, or a price is unknown."""
    worst_case_usd: float | None
    detectable_lift: float | None
    problems: list[str]
    reason: Reason | None
    """Why it would not be measured."""
    checks: list[PlannedCheck]


def agents_from(names: Sequence[str], models: Sequence[str]) -> list[Agent]:
    names = names or ["chat" if EMBEDDED in models else "builtin"]
    return list(dict.fromkeys(_agent(name, model) for name in names for model in models))


def models_for(options: RunOptions) -> dict[str, Model]:
    agent_models, judges = agent_models_and_judges(options)
    return models_from(options, agent_models, with_user_model(options, judges))


def retirements(models: Mapping[str, Model]) -> list[str]:
    """A retired model is not refused, because its stored trials still count, and a company's gateway may serve it."""
    return [f"Note: {retired}." for retired in map(retirement, models.values()) if retired]


def design_from(options: RunOptions, models: Mapping[str, Model], servers: Mapping[str, str | None]) -> Design:
    """It has yet to get the versions of the agents' programs, and the sandbox's conditions."""
    agent_models, judges = agent_models_and_judges(options)
    design = make_design(
        agents_from(options.agents, agent_models),
        judges,
        models,
        servers,
        user=options.user_model,
        attempts=options.attempts,
        until_settled=options.until_settled,
        reuse="baseline" if options.reuse_baselines else None,
        limits=Limits(timeout_seconds=options.timeout, tokens=options.max_tokens),
        sandbox="local" if options.memory == DEFAULT_MEMORY else f"local, {options.memory} MiB",
        image=image_from(options),
        variables=sorted(variables_from(options)),
        hosts=options.hosts,
        grader_hosts=options.grader_hosts,
    )
    return design.with_changes(synthetic=design.synthetic or options.synthetic)


def plan_skills(options: RunOptions, source: LocalSource, design: Design) -> list[SkillInput]:
    older = OlderVersions.read(options.baseline, printable(options.baseline)) if options.baseline else None
    beside = read_installed(options.catalog, printable(options.catalog)) if options.catalog else None
    skills = plan_catalog(source, source.folders, design, older, beside)
    return [with_image_for_packages(skill, options) for skill in skills]


def forecast(options: RunOptions) -> list[PlannedSkill]:
    models = models_for(options)
    design = design_from(options, models, servers={})
    listings = {name: look_up(model) for name, model in models.items()}
    terms = {name: ModelTerms(listing.price, ReplyLimit.of(models[name]).steps) for name, listing in listings.items()}
    skills = plan_skills(options, LocalSource(options.paths, options.datasets, options.store), design)
    installer = installer_for(options, ignore)
    skills = [foreseen(skill, installer) for skill in skills]
    if any(skill.plan and unclassified(skill.plan.cases) for skill in skills):
        skills = run_in_background(_with_stored_classes(options.store, skills))
    in_use = {name for skill in skills if skill.plan for name in skill.plan.models_in_use}
    require_prices(options.max_cost, {name: listing.price for name, listing in listings.items() if name in in_use})
    planned = [_planned(skill, terms) for skill in skills]
    if "://" in options.store or Path(options.store).expanduser().exists():
        for position, (usd, stored) in run_in_background(_expected_costs(options, models, skills)).items():
            planned[position] = planned[position].with_changes(expected_usd=usd, stored_trials=stored)
    return planned


async def _expected_costs(
    options: RunOptions, models: Mapping[str, Model], skills: list[SkillInput]
) -> Mapping[int, tuple[float | None, int]]:
    """By their positions, for the skills that have been run before."""
    # These take long to import, and only a store that exists needs them.
    from skilltrial_local.forecasting import expected_costs
    from skilltrial_local.upstreams import servers_of

    runnable = {position: skill for position, skill in enumerate(skills) if _would_run(skill)}
    design = design_from(options, models, servers_of(models))
    return await expected_costs(options, design, models, runnable)


def _would_run(skill: SkillInput) -> bool:
    return bool(skill.plan) and not (skill.problem or skill.is_copy)


async def _with_stored_classes(location: str, skills: list[SkillInput]) -> list[SkillInput]:
    store = await open_store(location, only_reads=True)

    async def classified(skill: SkillInput) -> SkillInput:
        if skill.plan is None or not skill.plan.cases:
            return skill
        plan = await with_stored_classes(store, skill.plan)
        return replace(skill, plan=plan, problem=None if plan.cells else nothing_to_grade(plan))

    return await in_batches(classified, skills)


def _worst_case_usd(plan: Plan, suite: Suite, terms: Mapping[str, ModelTerms]) -> float | None:
    """A check that has no class yet may turn out to be an outcome, which is the dearer kind."""
    trials_usd = worst_case_usd(plan, suite, terms)
    if trials_usd is None or plan.classifier is None:
        return trials_usd
    return round(trials_usd + sum(map(terms[plan.classifier].dearest_call, request_sizes(plan))), 4)


def _planned(skill: SkillInput, terms: Mapping[str, ModelTerms]) -> PlannedSkill:
    suite, plan = skill.suite, skill.plan
    cases = plan.cases if plan and plan.cases else cases_by_rules(suite) if suite else []
    checks = [
        PlannedCheck(case=case.id, text=c.text, kind=c.kind, usage=c.usage) for case in cases for c in case.checks
    ]
    return PlannedSkill(
        name=skill.name,
        path=printable(skill.folder),
        cases=len(cases),
        negatives=sum(case.negative for case in cases),
        outcome_checks=sum(check.usage is False for check in checks),
        usage_checks=sum(bool(check.usage) for check in checks),
        unclassified_checks=sum(check.usage is None for check in checks),
        trials=plan.trial_count if plan else 0,
        expected_usd=None if _would_run(skill) else 0,
        worst_case_usd=_worst_case_usd(plan, suite, terms) if plan and suite else 0,
        detectable_lift=detectable_lift(plan) if plan else None,
        problems=skill.problems,
        reason=skill.problem and skill.problem.reason,
        checks=checks,
    )


def _agent(name: str, model: str) -> Agent:
    if not re.match(AGENT_PATTERN, name):
        raise InputError(f"--agent: {name!r} is not {AGENT_NAMES}")
    try:
        return Agent(name=name, model=None if descriptor_of(name).runs_solution else model)
    except ValidationError as error:
        raise InputError(f"--agent, --model: {explain(error)}") from error
