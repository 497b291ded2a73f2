"""Finds a wrong set-up before any agent is paid for. The runs of a command or a sweep share each probe."""

import asyncio
from typing import NamedTuple

from skilltrial.engine.probe_requests import Manner
from skilltrial.engine.probes import Prober
from skilltrial.engine.progress import Progress
from skilltrial.model.agents import descriptor_of
from skilltrial.model.plan import Plan
from skilltrial.model.records import Fault
from skilltrial.ports import ModelCall


class Need(NamedTuple):
    """A model must take an agent's tools, or else be able to judge."""

    model: str
    manner: Manner | None  # A judge has none.


class Preflight:
    def __init__(self, call: ModelCall) -> None:
        self.call = call
        self._turn = asyncio.Lock()
        self._met: set[Need] = set()
        self._failed: dict[Need, Fault] = {}

    def is_due(self, progress: Progress) -> bool:
        return not self._met.issuperset(_needs(progress))

    async def check(self, progress: Progress, prober: Prober) -> Fault | None:
        """The first trial to come makes the probes, and the others wait for their outcome."""
        async with self._turn:
            for need in _needs(progress):
                if need not in self._met and (fault := self._failed.get(need) or await _probe(need, prober)):
                    if fault.remedy == "fix":
                        self._failed[need] = fault
                    return fault
                self._met.add(need)
        return None

    def waive(self, progress: Progress) -> None:
        """It is for a run whose agents are at work already."""
        self._met.update(_needs(progress))

    def forget_failures(self) -> None:
        self._failed.clear()


def _needs(progress: Progress) -> list[Need]:
    plan = progress.plan
    needs = [
        Need(agent.model, Manner.of(agent.name))
        for agent in plan.design.agents
        if agent.model and _sends_tools(agent.name, plan)
    ]
    if plan.design.judges and plan.needs_judge:
        needs += [Need(judge, None) for judge in plan.design.judges if not _is_shown_by_the_run(judge, progress)]
    if plan.user_model and not _is_shown_by_the_run(plan.user_model, progress):  # It too must reply in JSON.
        needs.append(Need(plan.user_model, None))
    return needs


def _sends_tools(agent: str, plan: Plan) -> bool:
    """An agent that runs no code passes on the tools that a case declares."""
    descriptor = descriptor_of(agent)
    return descriptor.offers_tools or (not descriptor.runs_code and plan.declares_tools)


def _is_shown_by_the_run(judge: str, progress: Progress) -> bool:
    """Whether the judge has been read before, and no agent could spend anything if it were out of reach."""
    plan = progress.plan
    has_been_read = progress.graded > 0 or any(cost.model == judge for cost in plan.classification_costs)
    return has_been_read and all(agent.model == judge for agent in plan.design.agents)


async def _probe(need: Need, prober: Prober) -> Fault | None:
    if need.manner is None:
        return await prober.try_judge(need.model)
    fault = await prober.try_tool(need.model, need.manner)
    # A failure that may pass is left to the trials, whose calls cost nothing while it lasts.
    return fault if fault and fault.remedy != "retry" else None
