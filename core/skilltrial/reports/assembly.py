"""Puts a report together from stored runs."""

import itertools
from collections.abc import Collection, Iterator

from skilltrial.checks.redaction import redacted
from skilltrial.evaluation.results import RunResults
from skilltrial.model.agents import descriptor_of, kind_name
from skilltrial.model.cells import Trial
from skilltrial.model.records import Execution, Grade
from skilltrial.ports import Store
from skilltrial.reports.entries import without_trials
from skilltrial.reports.model import CaseEntry, Evaluated, Transcript, TrialEntry, UnscoredTrial
from skilltrial.reports.transcripts import transcript_of
from skilltrial.scoring.losing_cases import shortfall_of
from skilltrial.scoring.scored import Pair
from skilltrial.store.records import read_record
from skilltrial.util.batches import in_batches


async def assemble(store: Store, url: str, runs: list[RunResults], max_pairs: int | None) -> list[Evaluated]:
    """With the transcripts of at most so many pairs."""
    pairs = [] if max_pairs == 0 else pairs_to_show(runs)[:max_pairs]
    chosen = {trial for _, pair in pairs for trial in pair}
    return [await with_trials(store, url, run, chosen) for run in runs]


def pairs_to_show(runs: list[RunResults]) -> list[tuple[RunResults, list[Trial]]]:
    """Every pair that has anything to read: the losers of all runs, and then the others.

    Runs take turns, and in each turn the pairs whose arms differ most come first.
    """
    turns = [
        ((not is_loser, turn, urgency), run, pair)
        for run in runs
        for is_loser, pairs in _by_interest(run).items()
        for turn, (urgency, pair) in enumerate(pairs)
    ]
    return [(run, pair) for _, run, pair in sorted(turns, key=lambda entry: entry[0])]


def _by_interest(run: RunResults) -> dict[bool, list[tuple[float, list[Trial]]]]:
    """By whether it lost, with its key for sorting. One attempt at every case comes before a second at any."""
    graded = {(pair.cell, pair.attempt): pair for pair in itertools.chain(*run.pairs)}
    trials = {key: [Trial(*key, arm) for arm in pair.arms] for key, pair in graded.items()}
    for trial in _unscored(run):
        trials.setdefault((trial.cell, trial.attempt), []).append(trial)
    ranked = []
    for (cell, attempt), own in trials.items():
        pair = graded.get((cell, attempt))
        is_unscored = pair is None or len(pair.arms) < len(own)
        difference = -1 if is_unscored else (pair and pair.difference) or 0
        is_loser = is_unscored or bool(pair and shortfall_of(pair, run.ref.plan.pass_threshold))
        ranked.append(((attempt, difference if is_loser else -difference, cell.case.id), is_loser, own))
    groups: dict[bool, list[tuple[float, list[Trial]]]] = {True: [], False: []}
    for (_, urgency, _), is_loser, own in sorted(ranked, key=lambda entry: entry[0]):
        groups[is_loser].append((urgency, own))
    return groups


def _unscored(run: RunResults) -> list[Trial]:
    trials = [trial for trial in {*run.losses, *run.ungraded} if trial.agent in run.agents and not trial.is_retest]
    return sorted(trials, key=lambda t: (run.agents.index(t.agent), t.cell.case.id, t.attempt, t.arm))


async def with_trials(store: Store, url: str, run: RunResults, chosen: Collection[Trial] = ()) -> Evaluated:
    """The run's entry without secrets, and with the transcripts of the chosen trials."""
    keys, plan, unscored = run.ref.trials, run.ref.plan, _unscored(run)
    trials = sorted(run.trials(), key=lambda entry: (entry[0], entry[1].cell.case.id, entry[1].attempt, entry[1].arm))

    async def transcript(trial: Trial) -> Transcript | None:
        grade = await read_record(store, keys.grade(trial), Grade)
        execution = await read_record(store, keys.execution(trial), Execution)
        return transcript_of(grade, execution.report, trial.cell.case.is_conversation) if execution else None

    wanted = [trial for trial in (*(trial for _, trial, _ in trials), *unscored) if trial in chosen]
    transcripts = dict(zip(wanted, await in_batches(transcript, wanted), strict=True))
    evaluated, losing = without_trials(url, run), [run.losing_cases(agent) for agent in run.agents]
    evaluated = evaluated.with_changes(
        not_tested=[*evaluated.not_tested, *_blind_spots(run)],
        cases=[CaseEntry(id=c.id, negative=c.negative, prompt=c.prompt, reference=c.reference) for c in plan.cases],
        trials=[_graded_entry(index, trial, pair, transcripts.get(trial)) for index, trial, pair in trials],
        losing_cases=losing if any(losing) else [],
        unscored_trials=[_unscored_entry(run, trial, transcripts.get(trial)) for trial in unscored],
    )
    # A trial without a transcript has no text but its case's id, which the cases have too.
    texts = evaluated.with_changes(trials=[entry for entry in evaluated.trials if entry.transcript])
    return evaluated if redacted(texts) is texts else redacted(evaluated)


def _graded_entry(result: int, trial: Trial, pair: Pair, transcript: Transcript | None) -> TrialEntry:
    scored = pair.arms[trial.arm]
    return TrialEntry(
        case=trial.cell.case.id,
        result=result,
        attempt=trial.attempt,
        weight=pair.weight,
        arm=trial.arm,
        skill_loaded=scored.loaded,
        transcript=transcript,
        score=scored.score,
        tokens=scored.tokens,
        seconds=scored.seconds,
        cost_usd=scored.cost_usd,
    )


def _unscored_entry(run: RunResults, trial: Trial, transcript: Transcript | None) -> UnscoredTrial:
    fault = run.losses.get(trial)
    return UnscoredTrial(
        case=trial.cell.case.id,
        result=run.agents.index(trial.agent),
        attempt=trial.attempt,
        arm=trial.arm,
        status="lost" if fault else "ungraded",
        has_run=trial in run.ungraded,
        reason=fault and fault.reason,
        message=fault and str(fault),
        transcript=transcript,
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
    these = "this one case" if len(plan.cases) == 1 else f"these {len(plan.cases):,} cases"
    yield f"other agents, other models, and tasks unlike {these}"
