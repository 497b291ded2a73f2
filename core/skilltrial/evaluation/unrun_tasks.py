"""Keeps on record the tasks that a command could not run, so that a report leaves out as many as the command did.

A sweep needs none of this, because its plan lists every task.
"""

from collections.abc import Sequence

from skilltrial.evaluation.outcomes import SkillOutcome
from skilltrial.model.phases import Problem
from skilltrial.model.specs import Agent
from skilltrial.ports import Store
from skilltrial.scoring.results import Result
from skilltrial.store import layout
from skilltrial.store.records import append_record, read_newest, read_records
from skilltrial.util.schema import Record, Schema

PREFIX = f"{layout.UNRUN_TASKS}/"


class UnrunTask(Schema):
    result: Result
    problem: Problem


class UnrunTasks(Record):
    tasks: list[UnrunTask]


async def record_unrun_tasks(store: Store, outcomes: Sequence[SkillOutcome]) -> None:
    """Those outcomes that have results are of tasks."""
    tasks = [UnrunTask(result=r, problem=each.problem) for each in outcomes if each.problem for r in each.results]
    record = UnrunTasks(tasks=tasks)
    if tasks and record != await read_newest(store, PREFIX, await store.keys(layout.UNRUN_TASKS), UnrunTasks):
        await append_record(store, PREFIX, record)


async def read_unrun_tasks(store: Store) -> dict[str, dict[Agent, UnrunTask]]:
    """By the name of each task, the newest cause for each agent. The task may have run before, or since."""
    keys = [key for _, key in layout.numbered_in(PREFIX, await store.keys(layout.UNRUN_TASKS))]
    found: dict[str, dict[Agent, UnrunTask]] = {}
    for record in (await read_records(store, keys, UnrunTasks)).values():
        for task in record.tasks:
            found.setdefault(task.result.skill, {})[Agent(name=task.result.agent, model=task.result.model)] = task
    return found
