"""Makes the plan for a suite, and names everything that it leaves out before any money is spent."""

import math
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from skilltrial.errors import InputError, printable
from skilltrial.evaluation.host_advice import host_advice
from skilltrial.evaluation.installation_notes import installation_notes
from skilltrial.evaluation.packages import not_installed_note
from skilltrial.model.agents import descriptor_of, kind_name
from skilltrial.model.cases import Case
from skilltrial.model.cells import arms_of, can_grade, gradable
from skilltrial.model.design import Design
from skilltrial.model.limits import DEFAULT_TRIAL_SECONDS
from skilltrial.model.plan import Plan
from skilltrial.scoring.stopping import MAX_PAIRS
from skilltrial.store import layout
from skilltrial.suite import Suite
from skilltrial.suite.certain_usage import cases_by_rules
from skilltrial.suite.contents import some_of
from skilltrial.suite.skills import Skill
from skilltrial.suite.task_cases import workdir_without_image
from skilltrial.util.wording import counted

MAX_TRIALS = 1_000_000
DEFAULT_ATTEMPTS = 3


class Provenance(NamedTuple):
    """Where a skill was read from, and for whom."""

    tenant: str
    origin: str
    place: str
    commit: str | None


def make_plan(suite: Suite, design: Design, source: Provenance, datasets: list[str], baseline: Skill | None) -> Plan:
    settings = suite.settings
    if baseline:
        baseline = baseline.without_evaluator_files(suite.skill.evaluator_files.keys() & baseline.tree.files)
        for tree in baseline.trees:
            suite.keep(tree)
        for part in baseline.parts:
            suite.require_packages_of(part)
    obstacles = list(_obstacles(suite, design))
    usual_seconds = math.ceil(DEFAULT_TRIAL_SECONDS * settings.timeout_multiplier)
    cases = [
        case.with_changes(timeout_seconds=design.limits.timeout_seconds or case.timeout_seconds or usual_seconds)
        for case in ([] if obstacles else cases_by_rules(suite))
    ]
    if design.image:  # The user's image replaces those of the cases.
        cases = [case.with_changes(container=None, workdir=workdir_without_image(case)) for case in cases]
    if baseline:  # Each arm then has its own version's pages, in its skill alone.
        cases = [case.with_changes(skill_inputs=[], skill_inputs_digest=None) for case in cases]
    design, cases, without_user = _with_user_model(design, cases)
    is_open_ended = design.until_settled and design.attempts is None
    usual_attempts = 1 if _only_runs_solutions(design) else settings.attempts or DEFAULT_ATTEMPTS
    attempts = MAX_PAIRS if is_open_ended else design.attempts or usual_attempts
    runs, left_out = _coverage(cases, design)
    if not is_open_ended and attempts * runs > MAX_TRIALS:
        raise InputError(f"{source.origin}: attempts: make {attempts * runs:,} trials; the limit is {MAX_TRIALS:,}")
    problems = [*obstacles, *without_user, *left_out, *_differences(suite, design), *suite.problems]
    problems += installation_notes(suite, design) if cases else ()
    plan = Plan(
        key_version=2,
        skill=suite.skill.pinned,
        baseline=baseline and baseline.pinned,
        design=design,
        environment=suite.environment,
        cases=cases,
        datasets=datasets,
        pass_threshold=settings.pass_threshold,
        blessed=suite.blessed,
        attempts=attempts,
        most_pairs=(MAX_PAIRS if is_open_ended else MAX_TRIALS) if design.until_settled else None,
        reuses_baselines=design.reuse == "baseline",
        origin=source.origin,
        place=source.place,
        commit=source.commit,
        made_at=datetime.now(UTC),
        problems=[printable(problem) for problem in dict.fromkeys(problems)],
        folder=layout.trial_folder(source.tenant, suite.skill.pinned),
    )
    return _without_packages(plan, suite.requirements.entries)


def with_cases(plan: Plan, cases: list[Case]) -> Plan:
    """The plan with other classes for its checks, which may change what it leaves out."""
    if cases == plan.cases:
        return plan
    before = set(map(printable, _coverage(plan.cases, plan.design)[1])) if plan.problems else set()
    after = map(printable, _coverage(cases, plan.design)[1])
    others = [problem for problem in plan.problems if problem not in before]
    return plan.with_changes(cases=cases, problems=list(dict.fromkeys([*after, *others])))


def _with_user_model(design: Design, cases: list[Case]) -> tuple[Design, list[Case], list[str]]:
    """The design with the model that plays the cases' users, the cases that can run, and a note on the others."""
    simulated = sum(case.user is not None for case in cases)
    users = (design.users or dict(list(design.judges.items())[:1])) if simulated else {}
    if simulated and not users:
        note = (
            f"{counted(simulated, 'case', 'is')} not run: no model plays the user. Name a judge, whose model then does"
        )
        return design, [case for case in cases if case.user is None], [note]
    return design if users == design.users else design.with_changes(users=users), cases, []


def _without_packages(plan: Plan, entries: list[str]) -> Plan:
    """Every plan begins so. A sandbox that has an installer then gives it the packages."""
    if not entries or not plan.runs_code:
        return plan
    return plan.with_changes(not_installed=entries, problems=[*plan.problems, not_installed_note(entries)])


def _only_runs_solutions(design: Design) -> bool:
    return all(descriptor_of(agent.name).runs_solution for agent in design.agents)


def _obstacles(suite: Suite, design: Design) -> Iterator[str]:
    """Reasons not to run the skill at all."""
    if not suite.cases:
        yield "no cases: add them to evals/evals.json"
    if not (suite.skill.parts or suite.skill.plugin) and not _only_runs_solutions(design):
        yield "not run: the task has no skill in environment/skills. `--agent oracle` tests its tests"
    agents_run_code = any(descriptor_of(agent.name).runs_code for agent in design.agents)
    if agents_run_code or any(case.grader for case in suite.cases):
        yield from (f"not run: {reason}" for reason in suite.settings.unsupported)


def _coverage(cases: list[Case], design: Design) -> tuple[int, list[str]]:
    """The trials in one attempt at every case, and what is left out of them."""
    trials, problems, run = 0, [], set()
    for agent in design.agents:
        dropped, name = [], kind_name(agent.name)
        for case in cases:
            dropped += [check for check in case.checks if not can_grade(check, agent, design)]
            if arms := arms_of(gradable(case, agent, design), agent):
                trials += len(arms)
                run.add(case.id)
        if prose := sum(check.is_judged for check in dropped):
            checks = counted(prose, "prose check", "is")
            problems.append(f"{checks} not graded, and cases with no other are not scored: name a judge")
        if tools := sum(check.tool is not None for check in dropped):
            problems.append(f"{name} shows no tool calls, so {counted(tools, 'check', 'is')} not graded for it")
        if files := sum(check.file is not None for check in dropped):
            problems.append(f"{name} writes no files, so {counted(files, 'check', 'is')} not graded for it")
    without_outcome = [case.id for case in cases if all(check.usage for check in case.checks)]
    shows_loading = any(descriptor_of(agent.name).chooses_skills for agent in design.agents)
    only_loading = {case.id for case in cases if case.should_load is not None and not shows_loading}
    for name in (name for name in without_outcome if name not in run):
        remedy = ". To test whether it loads the skill, use an agent such as builtin" if name in only_loading else ""
        problems.append(f"case {name!r} is not run: it has no outcome to grade{remedy}")
    if loading_only := run.intersection(without_outcome):
        cases_have = counted(len(loading_only), "case", "has")
        problems.append(f"{cases_have} no outcome to grade, and can only show whether the skill is loaded")
    return trials, problems


def _differences(suite: Suite, design: Design) -> Iterator[str]:
    """Where the run will differ from what the skill asks for."""
    environment = suite.environment
    for agent in design.agents:
        name, kind = kind_name(agent.name), descriptor_of(agent.name)
        if lacking := [
            server.name for server in environment.mcp_servers if server.transport not in kind.mcp_transports
        ]:
            yield f"{name} cannot use these MCP servers, in either arm: {', '.join(lacking)}"
        if not kind.runs_code and (environment.setup or suite.contexts):
            yield f"{name} runs no code, so it gets neither the set-up commands nor the skill's image"
        if not kind.runs_code and suite.requirements:
            yield f"{name} runs no code, so it gets none of the skill's packages"
        if not kind.runs_code and (unshown := [case for case in suite.cases if case.non_text_inputs]):
            names, files = [repr(case.id) for case in unshown], {f for case in unshown for f in case.non_text_inputs}
            yield f"{name} is shown only UTF-8 text, so it does not run {some_of(names)}, for {some_of(files)}"
        if kind.runs_solution and (unsolved := sum(case.solution is None for case in suite.cases)):
            yield f"{name} does not run {counted(unsolved, 'case')} with no solution/solve.sh"
        if (conversations := sum(case.is_conversation for case in suite.cases)) and not kind.converses:
            yield f"{name} does not run {counted(conversations, 'conversation')}: it takes one message"
        elif conversations and kind.takes_script:
            yield f"{name} is started again for each turn, and finds the earlier ones in $SKILLTRIAL_CONVERSATION"
        if kind.runs_code and any(case.tools for case in suite.cases):
            yield f"{name} has tools of its own; only chat is offered those that the cases declare"
    yield from host_advice(suite, design)
    for server in environment.mcp_servers:
        if server.url:
            yield f"MCP server {server.name} works only if set-up starts it, or the sandbox's network reaches it"
    templates = [*environment.variables.values(), *(value for c in suite.cases for value in _own_variables(c))]
    wanted = {name for value in templates for name in re.findall(r"\$\{(\w+)\}", value)}
    if withheld := sorted(wanted - set(design.variables)):
        yield f"the skill asks for variables that are not passed in (--env, or a profile's env): {', '.join(withheld)}"
    if suite.settings.images and not design.image:
        yield f"it names the image {suite.settings.images[0]}, but runs in the default sandbox unless you name one"


def _own_variables(case: Case) -> list[str]:
    return [*case.container.variables.values(), *case.container.grader_variables.values()] if case.container else []
