"""Puts a report together from stored runs."""

import itertools
from collections.abc import Iterator

from skilltrial.checks.redaction import redacted
from skilltrial.evaluation.results import RunResults
from skilltrial.model.agents import descriptor_of, kind_name, public_name
from skilltrial.model.cells import Trial
from skilltrial.model.records import Execution, Grade
from skilltrial.ports import Store
from skilltrial.reports.entries import without_trials
from skilltrial.reports.model import CaseEntry, Evaluated, Transcript, TrialEntry
from skilltrial.reports.transcripts import transcript_of
from skilltrial.scoring.results import Result, Soundness
from skilltrial.store.records import read_record
from skilltrial.util.batches import in_batches


async def assemble(store: Store, url: str, runs: list[RunResults], max_pairs: int | None) -> list[Evaluated]:
    """With the transcripts of at most so many pairs, shared evenly among the runs."""
    turns = itertools.zip_longest(*map(_most_telling_first, runs))
    chosen = {trial for pair in itertools.islice(filter(None, itertools.chain(*turns)), max_pairs) for trial in pair}
    return [redacted(await _with_trials(store, url, run, chosen)) for run in runs]


def shareable(evaluation: Evaluated) -> Evaluated:
    """Without prompts, transcripts, commands and places, or messages that could quote them."""

    def bare(result: Result) -> Result:
        problems = [problem.partition(":")[0].removesuffix(", such as") for problem in result.problems]
        details = result.details and result.details.with_changes(hosts=[])
        found = result.soundness
        soundness = found and Soundness(finding=found.finding, reason=found.reason and found.reason.partition(":")[0])
        if result.is_unrun_task:  # Why it did not run may begin with its path.
            problems = []
        return result.with_changes(
            agent=public_name(result.agent), problems=problems, details=details, soundness=soundness
        )

    frozen = evaluation.frozen
    if frozen and (design := frozen.design):
        programs = {public_name(name): version for name, version in design.programs.items()}
        agents = [agent.with_changes(name=public_name(agent.name)) for agent in design.agents]
        frozen = frozen.with_changes(
            design=design.with_changes(
                agents=agents,
                image=None,
                sandbox="",
                conditions={},
                grader_conditions=None,
                hosts=[],
                grader_hosts=[],
                programs=programs,
            )
        )
    omissions = len(evaluation.not_tested)
    changes = {
        "skill": evaluation.skill.rpartition("/")[2],
        "frozen": frozen and frozen.with_changes(origin=None),
        "store": None,
        "message": None,
        "not_tested": [f"{omissions} notes on what was not tested are in the full report"] if omissions else [],
        "results": [bare(result) for result in evaluation.results],
        "cases": [CaseEntry(id=case.id, negative=case.negative) for case in evaluation.cases],
        "trials": [trial.with_changes(transcript=None) for trial in evaluation.trials],
    }
    return evaluation.with_changes(**changes)


def _most_telling_first(run: RunResults) -> list[list[Trial]]:
    """One attempt at every case comes before a second at any. Among those, the pairs whose arms differ most do."""
    pairs = sorted(itertools.chain(*run.pairs), key=lambda p: (p.attempt, -abs(p.difference or 0), p.cell.case.id))
    return [[Trial(pair.cell, pair.attempt, arm) for arm in pair.arms] for pair in pairs]


async def _with_trials(store: Store, url: str, run: RunResults, chosen: set[Trial]) -> Evaluated:
    keys, plan = run.ref.trials, run.ref.plan
    trials = sorted(run.trials(), key=lambda entry: (entry[0], entry[1].cell.case.id, entry[1].attempt, entry[1].arm))

    async def transcript(trial: Trial) -> Transcript | None:
        grade = await read_record(store, keys.grade(trial), Grade)
        execution = await read_record(store, keys.execution(trial), Execution)
        return transcript_of(grade, execution.report, trial.cell.case.is_conversation) if grade and execution else None

    wanted = [trial for _, trial, _ in trials if trial in chosen]
    transcripts = dict(zip(wanted, await in_batches(transcript, wanted), strict=True))
    evaluated = without_trials(url, run)
    return evaluated.with_changes(
        not_tested=[*evaluated.not_tested, *_blind_spots(run)],
        cases=[CaseEntry(id=c.id, negative=c.negative, prompt=c.prompt, reference=c.reference) for c in plan.cases],
        trials=[
            TrialEntry(
                case=trial.cell.case.id,
                result=index,
                attempt=trial.attempt,
                weight=pair.weight,
                arm=trial.arm,
                skill_loaded=pair.arms[trial.arm].loaded,
                transcript=transcripts.get(trial),
                **{name: getattr(pair.arms[trial.arm], name) for name in ("score", "tokens", "seconds", "cost_usd")},
            )
            for index, trial, pair in trials
        ],
    )


def _blind_spots(run: RunResults) -> Iterator[str]:
    plan, kinds = run.ref.plan, {kind_name(agent.name): descriptor_of(agent.name) for agent in run.agents}
    if all(kind.runs_solution for kind in kinds.values()):
        yield "whether any agent can solve it, and whether its tests pass a wrong solution"
        return
    if plan.is_task:
        yield "which of the task's skills matters: they are measured together"
        return
    if blind := [name for name, kind in kinds.items() if not kind.chooses_skills]:
        yield f"whether the skill is found and loaded: {', '.join(blind)} cannot show it"
    elif not any(case.negative for case in plan.cases):
        yield "whether the skill stays out of other tasks: there is no negative case"
    if not any(kind.runs_code for kind in kinds.values()):
        yield "the skill's scripts and reference files, and the safety of actions: chat runs no code"
    if not plan.environment.companions:
        yield "the skill beside other skills"
    yield f"other agents, other models, and tasks unlike these {len(plan.cases)} cases"
