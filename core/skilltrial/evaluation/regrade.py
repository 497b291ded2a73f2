"""Plans a regrade: today's checks and judges on stored executions, with no agent."""

from collections.abc import Mapping
from datetime import UTC, datetime

from skilltrial.errors import InputError
from skilltrial.model import keys, keys_v1
from skilltrial.model.agents import JUDGE_VERSION, descriptor_of
from skilltrial.model.cases import Case
from skilltrial.model.models import Model
from skilltrial.model.plan import Plan
from skilltrial.model.specs import Agent
from skilltrial.ports import Store
from skilltrial.store.index import RunEntry, RunRef
from skilltrial.suite import Suite
from skilltrial.suite.certain_usage import cases_by_rules

GRADING_FIELDS = ("checks", "reference", "should_load", "grader", "question")


def plan_regrade(
    old: RunRef,
    agents: list[Agent],
    suite: Suite,
    datasets: list[str],
    judges: Mapping[str, Model],
    servers: Mapping[str, str | None],
    conditions: dict[str, str],
) -> Plan:
    """`conditions` are those of the graders' sandbox."""
    plan = old.plan
    cases, problems = _with_todays_checks(plan.cases, suite)
    if plan.skill.digest != suite.skill.tree.digest:
        version = f"{plan.origin} on {plan.made_at:%Y-%m-%d}"
        problems.insert(0, f"these are the trials of another version of the skill: {version}")
    is_judged = any(check.is_judged for case in cases for check in case.checks)
    if is_judged and not judges and not all(descriptor_of(agent.name).grades_itself for agent in agents):
        raise InputError(
            f"{suite.skill.name} has checks that need a judge: name one with --judge-model (spec.judge.model)"
        )
    identities = {
        name: keys_v1.model_identity(model) if plan.key_version == 1 else keys.model_identity(model, servers.get(name))
        for name, model in judges.items()
    }
    design = plan.design.with_changes(
        agents=agents,
        judges=identities,
        judge_version=JUDGE_VERSION,
        grader_conditions=conditions,
        reuse="all",
        synthetic=plan.design.synthetic or any(model.synthetic for model in judges.values()),
    )
    return plan.with_changes(
        format=2,
        digest_v1=None,
        design=design,
        cases=cases,
        datasets=datasets,
        samplings=[sampling for sampling in plan.samplings if sampling.agent in agents],
        reuses_baselines=plan.reuses_baselines or plan.design.reuse == "baseline",
        problems=problems,
        classification_costs=[],
        blessed=suite.blessed,
        pass_threshold=suite.settings.pass_threshold,
        made_at=datetime.now(UTC),
        folder=old.trials.folder,
    )


async def runs_for(store: Store, history: list[RunEntry], suite: Suite) -> list[tuple[RunRef, list[Agent]]]:
    """For each agent, the newest of the runs that have the most of today's cases.

    They are of this version of the skill, or else of the version that was last measured.
    """
    digests = [entry.skill_digest for entry in history]
    digest = suite.skill.tree.digest if suite.skill.tree.digest in digests else next(iter(digests), None)
    tasks = {case.id: _task(case) for case in suite.cases}
    best: dict[Agent, tuple[int, RunRef]] = {}
    for entry in history:
        agents = [part.sampling.agent for part in entry.agents]
        is_needed = any(agent not in best or best[agent][0] < len(tasks) for agent in agents)
        if entry.skill_digest == digest and is_needed and (ref := await entry.ref(store)):
            shared = sum(tasks.get(case.id) == _task(case) for case in ref.plan.cases)
            best |= {agent: (shared, ref) for agent in agents if agent not in best or best[agent][0] < shared}
    refs = {ref.plan_key: ref for _, ref in best.values()}
    return [(ref, [a for a in ref.plan.design.agents if best[a][1] is ref]) for ref in refs.values()]


def _with_todays_checks(stored_cases: list[Case], suite: Suite) -> tuple[list[Case], list[str]]:
    """The cases to grade, and a note on each other. One whose task has changed has no trials that its checks fit."""
    stored = {case.id: case for case in stored_cases}
    cases, problems = [], []
    for case in cases_by_rules(suite):
        if (ran := stored.get(case.id)) and _task(ran) == _task(case) and _has_same_image(ran, case):
            cases.append(ran.with_changes(**{name: getattr(case, name) for name in GRADING_FIELDS}))
        else:
            problems.append(f"case {case.id!r} is new or has changed, and needs `skilltrial run`")
    return cases, problems


def _task(case: Case) -> tuple[object, ...]:
    return case.written_messages, case.user, case.inputs_digest, case.grader is not None


def _has_same_image(ran: Case, case: Case) -> bool:
    """What an agent left is applied to the image that it ran in, which may have to be built again."""
    if ran.container is None or ran.container.build.packages:
        return True
    return bool(case.container and case.container.build.content == ran.container.build.content)
