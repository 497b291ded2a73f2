"""Shows single cases: their scores, and those that lost."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.text import Text

from skilltrial.evaluation.labels import agent_label
from skilltrial.model.specs import Agent
from skilltrial.reports.figures import points
from skilltrial.scoring.case_figures import LosingCase
from skilltrial.util.wording import counted
from skilltrial_cli.output.layout import AGENT_CHARACTERS, plain, show, table_of
from skilltrial_cli.output.terminal import one_line
from skilltrial_local.evaluation import CasesOfResult, Evaluation

MAX_LINES = 20  # The cases that lost take about so many, however many results there are.


class Losers(NamedTuple):
    subject: str
    worst: Sequence[LosingCase]
    total: int


def show_cases(results: Sequence[CasesOfResult], lines: Sequence[str]) -> None:
    """A row for each case of each result, with those that lost first."""
    if not any(own.scores for own in results):
        print(*map(one_line, ["No trial is graded.", *lines]), sep="\n")
        return
    about = ["Skill", "Agent"] if len(results) > 1 else []
    arms = ["New", "Old"] if all(own.baseline for own in results) else ["With", "Without"]
    table = table_of([*about, "Case"], [*arms, "Loaded"])
    if any(own.losing for own in results):
        table.add_column("Lost because", no_wrap=True)
    for own in results:
        losing = {case.case: case for case in own.losing}
        places = {case: place for place, case in enumerate(losing)}
        for case in sorted(own.scores, key=lambda case: places.get(case.case, len(places))):
            table.add_row(
                *map(plain, (own.skill, _label(own.agent, own.model)) if about else ()),
                plain(case.case),
                *map(points, (case.with_, case.without)),
                "-" if case.loaded is None else f"{case.loaded:.0%}",
                *([Text(one_line(losing[case.case].why), "red")] if case.case in losing else []),
            )
    only = [f"{own.skill}, {_label(own.agent, own.model)}: run {own.run}." for own in results if not about]
    show(table, [*only, *lines])


def show_losing_cases(evaluation: Evaluation) -> None:
    losers = [each for each in _losers(evaluation) if each.total]
    for each in losers[:MAX_LINES]:
        shown = each.worst[: max(MAX_LINES // len(losers), 1)]
        width = max(len(case.case) for case in shown)
        print(f"\n{one_line(each.subject)}:")
        for case in shown:
            print(one_line(f"  {case.case:{width}}  {case.why}"))
        if each.total > len(shown):
            print(f"  and {each.total - len(shown):,} more")
    if len(losers) > MAX_LINES:
        print(f"\nCases lost in {counted(len(losers) - MAX_LINES, 'more result')} too.")


def _losers(evaluation: Evaluation) -> Iterator[Losers]:
    """A cluster's results name their worst cases only, and without details."""
    trigger_sets = {(result.skill, result.agent, result.model) for result in evaluation.results if result.triggers}

    def subject(skill: str, agent: str, model: str | None) -> str:
        what = "Prompts that missed" if (skill, agent, model) in trigger_sets else "Cases that lost"
        return f"{what} ({skill}, {_label(agent, model)})"

    for own in evaluation.cases:
        yield Losers(subject(own.skill, own.agent, own.model), own.losing, len(own.losing))
    for result in () if evaluation.cases else evaluation.results:
        if details := result.details:
            about = subject(result.skill, result.agent, result.model)
            yield Losers(about, details.losing_cases, details.losing_case_count)


def _label(agent: str, model: str | None) -> str:
    return agent_label(Agent.model_construct(name=agent, model=model), AGENT_CHARACTERS)
