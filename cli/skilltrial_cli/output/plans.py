"""Shows what `run` would do."""

from collections.abc import Iterator
from pathlib import Path

from rich.table import Table

from skilltrial.evaluation.labels import agent_label
from skilltrial.model.agents import descriptor_of
from skilltrial.model.specs import Agent
from skilltrial.reports.figures import dollars, points
from skilltrial.scoring.results import total_cost
from skilltrial.scoring.statistics import smallest_detectable_lift
from skilltrial.suite.task_folders import is_task
from skilltrial.util.wording import counted
from skilltrial_cli.output.layout import AGENT_CHARACTERS, common_lines, common_notes, plain, show, table_of
from skilltrial_cli.output.terminal import indented
from skilltrial_local.planning import PlannedSkill

CLASS_WORDS = {True: "usage", False: "outcome", None: "unknown"}
CHECK_COUNTS = {"Cases": "cases", "Negatives": "negatives", "Outcome": "outcome_checks", "Usage": "usage_checks"}
TRIAL_COUNTS = {"Trials": "trials", "Stored": "stored_trials"}
DETECTS = "Detects: the least lift, in points, that shows four times in five."


def show_plan(skills: list[PlannedSkill], agents: list[Agent], judges: list[str], with_checks: bool) -> None:
    noun = "task" if all(is_task(Path(skill.path)) for skill in skills) else "skill"
    real_agents = sum(not descriptor_of(agent.name).runs_solution for agent in agents)
    named = ", ".join(agent_label(agent, AGENT_CHARACTERS) for agent in agents)
    forecast = [
        f"Forecast: the trials that are not stored, at what like ones have cost, if no {noun} stops early.",
        "It is unknown until some have run, or without a price. Worst case: every trial at all its limits.",
    ]
    if not real_agents:
        lines = ["The oracle runs each solution, and does nothing in a second trial. It needs no model."]
    elif noun == "task":
        lines = [f"{DETECTS} For several tasks, the last row gives that of the suite.", *forecast, f"Agents: {named}."]
    else:
        judging = f"Agents: {named}. Judge: {', '.join(judges) or 'none'}."
        lines = [f"Only outcome checks count towards lift. {DETECTS}", *forecast, judging]
    if judges and (waiting := sum(skill.unclassified_checks for skill in skills)):
        checks = counted(waiting, "check", "has")
        lines.append(f"{checks} no class yet, and so no part in these counts: `run` asks {judges[0]} once.")
    table = _table(skills, noun, len(agents) if real_agents else 0)
    show(table, [*lines, *_notes(skills, noun, with_checks)])


def _table(skills: list[PlannedSkill], noun: str, agents: int) -> Table:
    """A task has one case and one check, and without `agents` nothing has a cost or a lift."""
    counts = TRIAL_COUNTS if noun == "task" else CHECK_COUNTS | TRIAL_COUNTS
    table = table_of([noun.title()], [*counts, *(["Forecast", "Worst case", "Detects"] if agents else [])])

    def add_row(name: str, own: list[PlannedSkill], detects: str) -> None:
        totals = (f"{sum(getattr(skill, field) for skill in own):,}" for field in counts.values())
        table.add_row(plain(name), *totals, *([*_costs(own), detects] if agents else []))

    for skill in skills:
        add_row(skill.name, [skill], points(skill.detectable_lift))
    if len(skills) > 1:
        pairs = sum(skill.trials for skill in skills) // 2 // max(agents, 1)
        table.add_section()
        add_row(counted(len(skills), noun), skills, points(smallest_detectable_lift(pairs)) if noun == "task" else "")
    return table


def _costs(skills: list[PlannedSkill]) -> tuple[str, str]:
    expected = total_cost(skill.expected_usd for skill in skills)
    digits = 4 if expected and expected < 1 else 2
    return dollars(expected, digits), dollars(total_cost(skill.worst_case_usd for skill in skills), 2)


def _notes(skills: list[PlannedSkill], noun: str, with_checks: bool) -> Iterator[str]:
    """What many have in common comes first. What will not run comes last, where it is seen."""
    common = common_notes((skill.name, skill.problems) for skill in skills)
    yield from common_lines(common, noun)
    if common:
        yield ""
    for skill in sorted(skills, key=lambda skill: skill.reason is not None):
        for problem in skill.problems:
            if problem not in common:
                yield from indented(f"{skill.name}: {problem}", margin="")
        for check in skill.checks if with_checks else ():
            yield f"{skill.name}: {check.case}: {CLASS_WORDS[check.usage]:7} {check.text}"
    if len(skills) > 1 and (idle := sum(skill.reason is not None for skill in skills)):
        yield from ("", f"{len(skills) - idle:,} of {counted(len(skills), noun)} will run.")
