"""The lift over a suite of tasks. It is a skill's lift with the tasks for its cases, so each task counts equally."""

import math
from collections.abc import Sequence
from typing import Any

from pydantic import Field

from skilltrial.model.phases import Reason
from skilltrial.scoring import statistics
from skilltrial.scoring.gate_metrics import increase_of
from skilltrial.scoring.loss_causes import advice_on_losses
from skilltrial.scoring.results import Lift, Recall, Result, Scores, TaskFigures
from skilltrial.scoring.scored import average, lift_of
from skilltrial.scoring.statistics import Observation, Verdict
from skilltrial.util.schema import Documented
from skilltrial.util.wording import counted

Range = tuple[Observation, Observation]


class LeftOut(Documented):
    reason: Reason
    """The cause, as one CamelCase word."""
    tasks: int
    """Tasks left out for it."""
    examples: list[str]
    """The names of the first few."""


class SuiteLift(Documented):
    agent: str
    """Name of the agent."""
    model: str | None = None
    """The agent's model."""
    verdict: Verdict | None = None
    """helps, harms, no-effect, inconclusive or not-run; absent until every task has finished."""
    caveat: str | None = None
    """What may have decided the figures instead of the skills."""
    lift: Lift = Field(default_factory=Lift)
    """The mean of the tasks' lifts, with its interval for these tasks."""
    lift_on_similar_tasks: Lift = Field(default_factory=Lift)
    """The same with an interval for tasks like these. Only more tasks narrow it."""
    score: Scores = Field(default_factory=Scores)
    """The mean of the tasks' scores in each arm."""
    tasks: int = 0
    """Tasks that the lift is the mean of."""
    tasks_better: int = 0
    """Of those, the ones that scored more with their skills."""
    tasks_worse: int = 0
    """Of those, the ones that scored less."""
    left_out: list[LeftOut] = Field(default_factory=list)
    """The other tasks, by cause."""
    pairs: int = 0
    """Pairs that the lift rests on."""
    unused_pairs: int = 0
    """Pairs that ran only because early stopping went on. They would bias the lift, and are not in it."""
    lost_pairs: int = 0
    """Pairs of those tasks that could not be scored. The verdict holds whatever they would have scored."""
    look: int = 1
    """The latest look at any task's trials. A later look has a wider interval."""
    cost_increase: Lift = Field(default_factory=Lift)
    """The share that the skills add to the agent's cost, or to its tokens if it has no price."""
    recall: Recall | None = None
    """How often one of a task's skills was loaded; absent if no trial can show it."""
    never_worked: bool = False
    """The agent failed in every trial. That says nothing about the skills, and passes no gate."""
    to_settle: str | None = None
    """What would settle an inconclusive result."""
    synthetic: bool = False
    """Whether a scripted model stands behind these figures."""


def measure_suite(suite: SuiteLift, results: Sequence[Result], is_finished: bool) -> SuiteLift:
    """The suite with the figures of these tasks, each of which has a scored pair."""
    tasks = [result.task for result in results if result.task]
    if not tasks:
        return suite.with_changes(verdict="not-run" if is_finished else None)
    ranges = [each for task in tasks for each in _ranges(task)]
    differences = [low for low, high in ranges if low == high]
    missing = [(low, high) for low, high in ranges if low != high]
    lifts, look = statistics.case_means(differences), max(result.look for result in results)
    recalls = [result.recall for result in results if result.recall]
    suite = suite.with_changes(
        lift=lift_of(differences, statistics.z_at(look)),
        lift_on_similar_tasks=lift_of(lifts, statistics.Z_95),
        score=Scores(
            with_=average([task.score.with_ or 0 for task in tasks]),
            without=average([task.score.without or 0 for task in tasks]),
        ),
        tasks=len(tasks),
        tasks_better=sum(lift.value > 0 for lift in lifts),
        tasks_worse=sum(lift.value < 0 for lift in lifts),
        pairs=len(differences),
        unused_pairs=sum(result.pairs for result in results) - len(differences),
        lost_pairs=len(missing),
        look=look,
        cost_increase=_cost_increase(tasks),
        recall=Recall(loaded=sum(r.loaded for r in recalls), trials=sum(r.trials for r in recalls))
        if recalls
        else None,
        never_worked=all(result.never_worked for result in results),
        synthetic=any(result.synthetic for result in results),
    )
    return suite.with_changes(**_conclusion(suite, differences, missing)) if is_finished else suite


def _ranges(task: TaskFigures) -> list[Range]:
    return [
        (Observation(task.id, each.low), Observation(task.id, each.high))
        for each in task.differences
        for _ in range(each.pairs)
    ]


def _cost_increase(tasks: Sequence[TaskFigures]) -> Lift:
    """Each task's mean cost is one observation."""
    for means in ([task.cost_usd for task in tasks], [task.tokens for task in tasks]):
        costs = [(each.with_, each.without) for each in means if each.with_ is not None and each.without is not None]
        if any(without for _, without in costs):
            return increase_of(costs)
    return Lift()


def _conclusion(suite: SuiteLift, differences: list[Observation], missing: list[Range]) -> dict[str, Any]:
    """Ties at 0 throughout would pass for `no-effect`, although they say nothing of the skills."""
    if not (suite.score.with_ or suite.score.without):
        caveat = "the agent failed in every trial" if suite.never_worked else "nothing passed in either arm of any task"
        remedy = "read a transcript in the report, and test the tests with `--agent oracle`"
        return {"verdict": "inconclusive", "caveat": caveat, "to_settle": remedy}
    verdict = statistics.verdict(differences, missing, suite.look)
    return {"verdict": verdict, "to_settle": _advice(suite, differences) if verdict == "inconclusive" else None}


def _advice(suite: SuiteLift, differences: list[Observation]) -> str:
    if statistics.verdict(differences, look=suite.look) != "inconclusive":
        return advice_on_losses(suite.lost_pairs, "pair")
    if (outlook := statistics.pairs_to_settle(differences, suite.look + 1)) is None:
        return "more attempts will not settle it: add tasks on which skills should matter more"
    pairs, verdict = outlook
    attempts = counted(math.ceil(pairs / suite.tasks), "attempt")
    return f"if the scores go on like these, {attempts} at each task would show {verdict}"
