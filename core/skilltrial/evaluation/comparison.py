"""Two results side by side: of two versions of a skill, two models or two agents."""

from collections.abc import Callable

from skilltrial.evaluation.changed_cases import ChangedCase, edits_of_cases, shared_cases
from skilltrial.evaluation.results import RunResults
from skilltrial.model.design import provider_name_in
from skilltrial.model.plan import Plan
from skilltrial.scoring import statistics
from skilltrial.scoring.results import Lift, Result
from skilltrial.scoring.scored import Pair, lift_of
from skilltrial.scoring.statistics import Observation
from skilltrial.util.schema import Schema

Key = tuple[str, int]


class Side(Schema):
    run: str
    skill_digest: str
    result: Result


class Compared(Schema):
    first: Side
    second: Side
    differences: list[str]  # These settings were changed from the first to the second.
    obstacles: list[str]  # These say why they cannot be compared.
    notes: list[str] = []
    pairs: int = 0  # Both have so many, matched by case and attempt.
    score_change: Lift = Lift()  # This is the second's score with the skill, less the first's.
    lift_change: Lift = Lift()
    verdict: str | None = None
    cases: list[ChangedCase] = []  # The worst change comes first.
    added: list[str] = []  # These three hold the ids of cases that cannot be compared.
    removed: list[str] = []
    edited: list[str] = []


def compare_runs(first: RunResults, second: RunResults) -> Compared:
    """Each holds one agent."""
    runs, same_keys = (first, second), first.ref.plan.key_version == second.ref.plan.key_version
    one, other = _settings(first, same_keys), _settings(second, same_keys)
    changed = [name for name in one if one[name] != other[name]]
    ours, theirs = _by_case_and_attempt(first), _by_case_and_attempt(second)
    shared = [(ours[key], theirs[key]) for key in sorted(ours.keys() & theirs.keys())]
    asked = {pair.cell.question for pair in first.pairs[0] if pair.cell.needs_judge}
    judged = any(pair.cell.question in asked for pair in second.pairs[0])
    changed = [name for name in changed if name != "judge" or judged]
    cases = shared_cases(first, second)
    obstacles = {
        "the oracle only tests a task's tests": any(run.results[0].soundness for run in runs),
        "they had different judges; regrade one of them": "judge" in changed,
        "only one of them used a scripted model": first.results[0].synthetic != second.results[0].synthetic,
        "no case is scored in both with the same prompt, files and checks": not cases,
        "they are the very same trials": (first.ref.id, first.agents) == (second.ref.id, second.agents),
    }
    sides = [Side(run=run.ref.id, skill_digest=run.ref.plan.skill.digest, result=run.results[0]) for run in runs]
    compared = Compared(
        first=sides[0],
        second=sides[1],
        differences=changed,
        obstacles=[why for why, holds in obstacles.items() if holds],
    ).with_changes(**edits_of_cases(first, second))
    if compared.obstacles:
        return compared
    is_partial = any(run.ref.plan.partial for run in runs)
    is_final = all(run.phase == "Complete" for run in runs)
    notes = {
        f"{' and '.join(changed)} all differ, so a change has no single cause": len(changed) > 1,
        f"{len(ours) - len(shared)} and {len(theirs) - len(shared)} pairs have no counterpart, and are left out": (
            len(ours) + len(theirs) > 2 * len(shared) and not is_partial
        ),
        "a run is unfinished, so there is no verdict": not is_final,
        "a run is partial, so only its cases are compared, and there is no verdict": is_partial,
    }
    compared = compared.with_changes(
        notes=[note for note, holds in notes.items() if holds], cases=[case for case in cases if case.has_changed]
    )
    # Cases that were chosen because they lost would improve by luck alone, so a partial run gets no figures.
    if is_partial or not shared:
        return compared
    stops_early = any(run.ref.plan.sampling(run.agents[0]).stops_early for run in runs)
    compared = _with_figures(compared, shared, stops_early)
    return compared if is_final else compared.with_changes(verdict=None)


def _with_figures(compared: Compared, shared: list[tuple[Pair, Pair]], stops_early: bool) -> Compared:
    z = statistics.Z_95_AFTER_STOPPING if stops_early else statistics.Z_95

    def changes(figure: Callable[[Pair], float | None]) -> list[Observation]:
        return [
            Observation(
                after.cell.case.id, (figure(after) or 0) - (figure(before) or 0), max(before.weight, after.weight)
            )
            for before, after in shared
        ]

    scores = changes(lambda pair: pair.arms["with"].score)
    halved = lift_of(changes(lambda pair: (pair.difference or 0) / 2), z)  # A change of lift spans -2 to 2.
    score_change = lift_of(scores, z)
    words = {"helps": "better", "harms": "worse", "no-effect": "no practical difference"}
    is_clear = not stops_early or not (score_change.low or 0) <= 0 <= (score_change.high or 0)
    verdict = words.get(statistics.verdict(scores) if is_clear else "", "inconclusive")
    lift_change = Lift(**{name: 2 * value for name, value in halved})
    return compared.with_changes(pairs=len(shared), score_change=score_change, lift_change=lift_change, verdict=verdict)


def _sandbox(plan: Plan) -> object:
    return plan.design.conditions if plan.key_version > 1 else (plan.design.sandbox, plan.design.image)


def _settings(run: RunResults, exact: bool) -> dict[str, object]:
    """Runs with different versions of keys name models and sandboxes differently, so less can be compared."""
    plan, (agent,) = run.ref.plan, run.agents
    design = plan.design
    return {
        "skill": plan.skill.digest,
        "agent": (agent.name, design.programs.get(agent.name), design.agent_version(agent)),
        "model": design.models.get(agent.model or "") if exact else design.provider_name(agent.model),
        "judge": (design.judge_models, design.judge_version),
        "simulated user": list(map(provider_name_in, design.users.values())),
        "comparison arm": plan.baseline and plan.baseline.digest,
        "limits": design.limits,
        "allowed hosts": (design.hosts, design.grader_hosts),
        "sandbox": (plan.environment, _sandbox(plan) if exact else None),
    }


def _by_case_and_attempt(run: RunResults) -> dict[Key, Pair]:
    return {(pair.cell.question, pair.attempt): pair for pair in run.pairs[0] if pair.difference is not None}
