"""The oracle's findings over a suite, and what an author needs to see why a task is unsound."""

from collections import Counter
from collections.abc import Sequence

from skilltrial.evaluation.outcomes import SkillOutcome, not_run
from skilltrial.model.cells import Trial
from skilltrial.model.records import Execution
from skilltrial.model.specs import Agent
from skilltrial.ports import Store
from skilltrial.scoring.results import Result
from skilltrial.scoring.scored import Pair
from skilltrial.scoring.soundness import flawed_trials
from skilltrial.store.index import RunRef
from skilltrial.store.records import read_record
from skilltrial.util.schema import Documented
from skilltrial.util.wording import counted

ORACLE = Agent(name="oracle")
LAST_LINES, LAST_CHARACTERS = 20, 3000


class SoundnessCounts(Documented):
    sound: int = 0
    """Tasks whose tests pass their solution, and do not pass doing nothing."""
    unsound: int = 0
    """Tasks whose tests fail their solution, or pass doing nothing."""
    undecided: int = 0
    """Tasks with a trial that is unfinished, or could not be scored."""
    not_run: int = 0
    """Tasks that have no solution, or could not be read or built."""

    @classmethod
    def of(cls, results: Sequence[Result]) -> "SoundnessCounts | None":
        counts = Counter(result.soundness.finding.replace("-", "_") for result in results if result.soundness)
        return cls(**counts) if counts else None

    def __str__(self) -> str:
        total = sum(count for _, count in self)
        others = (f"{count} {name.replace('_', ' ')}" for name, count in self if count and name != "sound")
        return ", ".join([f"{self.sound:,} of {counted(total, 'task')} sound", *others])


def oracle_results(outcomes: Sequence[SkillOutcome]) -> list[Result]:
    """If the oracle has any result, one for each task. A task that has none at all is among them as not run."""
    found = [result for outcome in outcomes for result in outcome.results if result.soundness]
    unread = [outcome for outcome in outcomes if found and not outcome.results]
    return found + [not_run(each.skill, ORACLE, [each.problem.message] if each.problem else []) for each in unread]


async def with_outputs(store: Store, ref: RunRef, result: Result, pairs: Sequence[Pair]) -> Result:
    """An unsound task's result gets the end of what its solution printed, and its tests in the first flawed trial."""
    if result.soundness is None or not (flawed := flawed_trials(pairs, ref.plan.pass_threshold)):
        return result
    solution = Trial(flawed[0].cell, flawed[0].attempt, "with")
    soundness = result.soundness.with_changes(
        solution_output=await _last_output(store, ref.trials.execution(solution)),
        tests_output=await _last_output(store, ref.trials.reward(flawed[0])),
    )
    return result.with_changes(soundness=soundness)


async def _last_output(store: Store, key: str) -> str | None:
    if (execution := await read_record(store, key, Execution)) is None:
        return None
    lines = filter(str.strip, execution.report.answer.splitlines())
    return "\n".join(list(lines)[-LAST_LINES:])[-LAST_CHARACTERS:]
