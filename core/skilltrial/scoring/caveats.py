"""Notices when something other than the skill's content may have decided a result."""

from collections import Counter
from typing import NamedTuple

from skilltrial.model.cells import ARMS, Arm
from skilltrial.model.records import Assessment
from skilltrial.scoring.loss_causes import MAX_CAUSE_CHARACTERS, words_for_arms
from skilltrial.scoring.statistics import PRACTICAL_MARGIN, Verdict
from skilltrial.util.wording import counted

FAILURE_WORDS = {"crashed": "crashed", "timeout": "ran out of time", "token-limit": "ran out of tokens"}


class Caveat(NamedTuple):
    text: str
    remedy: str | None = None  # If this is set, the result gets no verdict until the cause has been mended.


class Shortfalls:
    """Why the scored trials of one agent fell short of full marks."""

    def __init__(self, has_baseline: bool = False) -> None:
        self._arm_words = words_for_arms(has_baseline)
        self.trials: Counter[Arm] = Counter()
        self.example: str | None = None  # This is one of the agent's failures, in full.
        self._imperfect: Counter[Arm] = Counter()
        self._has_any_mark = False
        self._failures: dict[Arm, Counter[str]] = {arm: Counter() for arm in ARMS}
        self._missing: dict[Arm, Counter[str]] = {arm: Counter() for arm in ARMS}

    def add(self, arm: Arm, assessment: Assessment) -> None:
        self.trials[arm] += 1
        self._has_any_mark |= bool(assessment.score)
        if failure := assessment.agent_failure:
            self._failures[arm][FAILURE_WORDS.get(failure.partition(":")[0], "failed")] += 1
            self.example = min(self.example or failure, failure)[:MAX_CAUSE_CHARACTERS]
        if assessment.score is not None and assessment.score < 1:
            self._imperfect[arm] += 1
            self._missing[arm].update(filter(None, [assessment.missing_dependency]))

    def failures(self, arm: Arm) -> int:
        return self._failures[arm].total()

    @property
    def never_worked(self) -> bool:
        return 0 < sum(map(self.failures, ARMS)) == self.trials.total()

    def caveat(self, verdict: Verdict, pairs: int, may_lack_packages: bool = False) -> Caveat | None:
        """With `may_lack_packages`, the skill's packages were not installed, and nobody named an image for them."""
        if self.never_worked:
            return Caveat("the agent failed in every trial", "the agent failed in every trial: mend that first")
        if not pairs:
            return None
        if not self._has_any_mark:
            return self._nothing_passed()
        lacking = self._missing["with"]
        # A skill must not be blamed for what our sandbox lacks. It may still help by needing less than the baseline.
        if verdict != "helps" and lacking.total() >= max(self._imperfect["with"] / 2, PRACTICAL_MARGIN * pairs):
            count, missing = lacking.total(), _commonest(lacking)
            return Caveat(
                f"{counted(count, 'trial')} with the skill lacked {_dependencies(lacking)}",
                f"give the sandbox {missing}",
            )
        # A script may hide an import's error, and a baseline that lacked a package makes any skill help.
        if may_lack_packages and self._imperfect.total() and (verdict != "helps" or self._missing["without"]):
            remedy = "name an image that holds the skill's packages, or `default` if the usual one does"
            return Caveat("the skill's packages were not installed", remedy)
        fewer, more = sorted(ARMS, key=self.failures)
        surplus = self.failures(more) - self.failures(fewer)
        if surplus >= max(self.failures(fewer), PRACTICAL_MARGIN * pairs):
            trials, words = counted(self.trials[more], "trial"), self._arm_words
            return Caveat(
                f"the agent {_failings(self._failures[more])} in {self.failures(more):,} of {trials} {words[more]},"
                f" and failed in {self.failures(fewer):,} {words[fewer]}"
            )
        return None

    def _nothing_passed(self) -> Caveat:
        failures, missing = (counts["with"] + counts["without"] for counts in (self._failures, self._missing))
        if missing and missing.total() >= failures.total():
            why, remedy = (
                f"{counted(missing.total(), 'trial')} lacked {_dependencies(missing)}",
                f"give the sandbox {_commonest(missing)}",
            )
        elif 2 * failures.total() >= self.trials.total():
            why = f"the agent {_failings(failures)} in {counted(failures.total(), 'trial')}"
            remedy = "mend that failure first"
        else:
            why = "the agent finished, but failed every check"
            remedy = "read a transcript in the report: the checks may be wrong, or the cases too hard for this agent"
        return Caveat(f"nothing passed in either arm: {why}", remedy)


def _dependencies(missing: Counter[str]) -> str:
    """It stands beside the count of all of them."""
    return _commonest(missing) + (" or another dependency" if len(missing) > 1 else "")


def _failings(failures: Counter[str]) -> str:
    commonest = _commonest(failures)
    return commonest if len(failures) == 1 or commonest == "failed" else f"{commonest} or otherwise failed"


def _commonest(counts: Counter[str]) -> str:
    """Ties go by the alphabet, so that the order of the records does not matter."""
    return min(counts, key=lambda name: (-counts[name], name))
