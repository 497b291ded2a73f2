"""A run's results at one moment, whether the engine has the run or it was loaded from the store."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from skilltrial.engine.progress import Progress
from skilltrial.engine.run import Run
from skilltrial.evaluation.loading import StoredRun, load_run
from skilltrial.evaluation.oracle import with_outputs
from skilltrial.evaluation.outcomes import SkillOutcome
from skilltrial.evaluation.states import RunState
from skilltrial.model.cells import Trial
from skilltrial.model.phases import CapReached, Problem, Reason
from skilltrial.model.records import Fault
from skilltrial.model.specs import Agent
from skilltrial.ports import Store
from skilltrial.scoring.case_figures import CaseScores, LosingCase
from skilltrial.scoring.case_scores import case_scores
from skilltrial.scoring.losing_cases import losing_cases
from skilltrial.scoring.results import Result
from skilltrial.scoring.scored import Pair
from skilltrial.store.index import RunRef

StoredPhase = Literal["Complete", "Capped", "Failed", "Unfinished"]


@dataclass(frozen=True)
class RunResults:
    ref: RunRef
    phase: StoredPhase
    problem: Problem | None  # This says why it is not complete.
    cap: CapReached | None
    evidence: float
    agents: list[Agent]
    results: list[Result]  # There is one for each of the agents.
    pairs: list[list[Pair]]  # These too are by agent.
    damaged: tuple[str, ...] = ()
    # These three are of all the plan's agents. Only a run from the store has the last two.
    losses: Mapping[Trial, Fault] = field(default_factory=dict)
    ungraded: frozenset[Trial] = frozenset()  # These trials ran, and have no grade.
    faults: Mapping[Trial, list[Fault]] = field(default_factory=dict)  # These ended the tries of trials with no grade.

    @property
    def outcome(self) -> SkillOutcome:
        skill = self.ref.plan.skill
        return SkillOutcome(skill.name, self.results, skill.digest, self.problem)

    def case_scores(self, agent: Agent) -> list[CaseScores]:
        return case_scores(self.pairs[self.agents.index(agent)])

    def losing_cases(self, agent: Agent) -> list[LosingCase]:
        return losing_cases(self.pairs[self.agents.index(agent)], self.ref.plan.pass_threshold)

    def of_agents(self, agents: list[Agent]) -> "RunResults":
        places = [self.agents.index(agent) for agent in agents]
        return replace(
            self, agents=agents, results=[self.results[p] for p in places], pairs=[self.pairs[p] for p in places]
        )

    def trials(self) -> Iterator[tuple[int, Trial, Pair]]:
        """Each graded trial, between the index of its agent and its pair."""
        for index, pairs in enumerate(self.pairs):
            for pair in pairs:
                yield from ((index, Trial(pair.cell, pair.attempt, arm), pair) for arm in pair.arms)


async def read_results(store: Store, ref: RunRef) -> RunResults:
    return await explained(store, results_of_stored(await load_run(store, ref)))


async def explained(store: Store, run: RunResults) -> RunResults:
    """The run with the output that shows why the oracle has found its task unsound, if it has."""
    results = [await with_outputs(store, run.ref, *own) for own in zip(run.results, run.pairs, strict=True)]
    return replace(run, results=results)


def results_of_run(run: Run) -> RunResults:
    return _results(run.ref, run.progress, RunState.of(run))


def results_of_stored(run: StoredRun) -> RunResults:
    """A stop that is on record holds only while something is left to do. Another run may have done it since."""
    state = run.state
    has_provisional_losses = any(loss.status == "provisional" for loss in run.losses.values())
    if not run.progress.queued and not (state.phase == "Failed" and has_provisional_losses):
        state = RunState(phase="Complete")
    elif state.phase == "Complete":
        state = RunState()
    results = _results(run.ref, run.progress, state)
    return replace(results, damaged=tuple(sorted(run.damaged)), ungraded=frozenset(run.executed), faults=run.faults)


def _results(ref: RunRef, progress: Progress, state: RunState) -> RunResults:
    phase: StoredPhase = "Unfinished"
    problem: Problem | None = Problem(reason=Reason.UNFINISHED, message="it is running, or was stopped before its end")
    if state.phase == "Complete":
        phase, problem = "Complete", None
    elif state.phase == "Capped":
        message = f"stopped at the cap of ${state.cap.usd:g}" if state.cap else "stopped at the money cap"
        phase, problem = "Capped", Problem(reason=Reason.CAPPED, message=message)
    elif state.phase == "Failed":
        reason = Reason.SWEEP_STOPPED if state.is_sweep_stopped else Reason.STOPPED
        phase, problem = "Failed", Problem(reason=reason, message=f"stopped: {state.fault or 'by a failure'}")
    return RunResults(
        ref=ref,
        phase=phase,
        problem=problem,
        cap=state.cap,
        evidence=progress.evidence,
        agents=list(progress.tallies),
        results=progress.results(at_rest=phase != "Unfinished"),
        pairs=[tally.pairs for tally in progress.tallies.values()],
        losses={trial: fault for tally in progress.tallies.values() for trial, fault in tally.losses.items()},
    )
