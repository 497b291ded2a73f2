"""Whether results pass a gate.

A limit fails only on evidence that it is broken, and a minimum is passed only on evidence that it is met. Between the
two, the gate is undecided.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist

from skilltrial.model.specs import Gate
from skilltrial.scoring import regression
from skilltrial.scoring.results import Lift, Result
from skilltrial.scoring.statistics import Z_95, binomial_tail
from skilltrial.util.wording import counted

FALSE_ALARMS = 0.025
MORE_ATTEMPTS = "more attempts would settle it"


@dataclass(frozen=True)
class GateDecision:
    failures: Sequence[str] = ()
    gaps: Sequence[str] = ()  # Unless it has failed, these leave the gate undecided.

    @property
    def passed(self) -> bool:
        return not (self.failures or self.gaps)


@dataclass(frozen=True)
class Retest:
    """So many further trials with the skill, of one case under one agent."""

    agent: str
    model: str | None
    case: str
    trials: int


class GateTests:
    """The tests that one gate makes of some results. They share its chance of a false alarm (Bonferroni)."""

    def __init__(self, gate: Gate, results: Iterable[Result]) -> None:
        self._gate, self._results = gate, list(results)
        lifts = [result for result in self._results if result.lift.low is not None]
        costs = [result for result in self._results if result.cost_increase.low is not None]
        blessed = [result for result in self._results if result.change_from_blessed.low is not None]
        self._lifts = lifts if gate.min_lift is not None else []
        self._costs = costs if gate.max_cost_increase is not None else []
        self._blessed = blessed if gate.no_regression else []
        self._recalls = [result for result in self._results if result.recall and gate.min_recall is not None]
        # A blessed result is tested twice: by its mean, and case by case.
        tests = len(self._lifts) + len(self._costs) + len(self._recalls) + 2 * len(self._blessed)
        self._level = FALSE_ALARMS / max(tests, 1)

    def decision(self) -> GateDecision:
        failures = [*self._nothing_to_test(), *self._failures()]
        return GateDecision(failures, [] if failures else list(self._open_questions()))

    def retests(self, result: Result) -> list[Retest]:
        """What would decide the suspect cases of one of the results."""
        cases = result.suspect_cases if self._gate.no_regression else []
        wanted = {case.case: regression.retests_wanted(case, self._evidence_needed(result)) for case in cases}
        return [Retest(result.agent, result.model, case, trials) for case, trials in wanted.items() if trials]

    def _nothing_to_test(self) -> Iterator[str]:
        """A gate must not pass by checking nothing."""
        gate, has_negatives = self._gate, any(result.false_activations is not None for result in self._results)
        has_cost_limit = gate.max_cost_increase is not None
        lacking = {
            "a lift": gate.min_lift is not None and not self._lifts,
            "an increase in cost, which takes 3 pairs, or in a suite 3 tasks": has_cost_limit and not self._costs,
            "a blessed score for its agent, model, judge and cases": gate.no_regression and not self._blessed,
            "a case in which loading can be seen": gate.min_recall is not None and not self._recalls,
            "a negative case in which loading can be seen": gate.no_false_activation and not has_negatives,
        }
        return (f"no result has {needed}" for needed, is_lacking in lacking.items() if is_lacking)

    def _failures(self) -> Iterator[str]:
        for result in self._results if self._gate != Gate() else ():
            reasons = [
                *self._broken_limits(result),
                *(self._regressions(result) if _is_graded_as_blessed(result) else ()),
            ]
            yield from (f"{_subject(result)}: {reason}" for reason in reasons)

    def _broken_limits(self, result: Result) -> Iterator[str]:
        gate, recall = self._gate, result.recall
        if result.never_worked:
            yield "the agent failed in every trial"
        if gate.min_lift is not None and self._widened(result.lift)[1] < gate.min_lift:
            caveat = f" ({result.caveat})" if result.caveat else ""
            yield f"its lift of {result.lift} is below the minimum of {100 * gate.min_lift:g}{caveat}"
        if (limit := gate.max_cost_increase) is not None and self._widened(result.cost_increase)[0] > limit:
            yield f"it adds {result.cost_increase}% to the cost, and the most allowed is {100 * limit:g}%"
        if gate.min_recall and recall and binomial_tail(recall.loaded, recall.trials, gate.min_recall) <= self._level:
            yield f"it was loaded in {recall}, and the minimum is {100 * gate.min_recall:g}%"
        if gate.no_false_activation and result.false_activations:
            yield f"it is mostly loaded in {counted(result.false_activations, 'negative case')}"

    def _regressions(self, result: Result) -> Iterator[str]:
        if not self._gate.no_regression:
            return
        if self._widened(result.change_from_blessed)[1] < 0:
            yield f"its score has changed by {result.change_from_blessed} from the blessed one"
        if result.is_blessed and result.change_from_blessed.value is None:
            yield "its cases or its judge have changed since it was blessed"
        for case in result.suspect_cases:
            if regression.evidence_of_break(case) >= self._evidence_needed(result):
                yield f"case {case.case!r} has broken: {case}"

    def _open_questions(self) -> Iterator[str]:
        gate = self._gate
        for result in self._lifts:
            if doubt := _doubt_about_lift(result, gate.min_lift or 0):
                yield f"{_subject(result)}: {doubt}"
        for result in self._results if gate.min_lift is not None else ():
            if result.planned_pairs and not result.pairs:
                yield f"{_subject(result)}: none of its {counted(result.planned_pairs, 'pair')} was scored"
        for result in self._recalls:
            if result.recall and result.recall.loaded / result.recall.trials < (minimum := gate.min_recall or 0):
                yield (
                    f"{_subject(result)}: it was loaded in {result.recall}, which is below {100 * minimum:g}% but may"
                    f" be luck; {MORE_ATTEMPTS}"
                )
        for result in self._results if gate.no_regression else ():
            yield from (f"{_subject(result)}: {doubt}" for doubt in self._doubts_about_regression(result))

    def _doubts_about_regression(self, result: Result) -> Iterator[str]:
        if result.is_blessed and result.lost.with_:
            lost = counted(result.lost.with_, "trial", "was")
            yield f"{lost} lost with the skill, and could hide a broken case; retry them"
        if not _is_graded_as_blessed(result):
            remedy = "but it was blessed under older grading: read the results, and bless it again"
            yield from (f"{fall}, {remedy}" for fall in self._regressions(result))
        for case in result.suspect_cases:
            if regression.is_open(case, self._evidence_needed(result)):
                can_go_on = case.retests < regression.MAX_RETESTS
                remedy = "`run --no-regression` retests it" if can_go_on else "bless a run with more attempts"
                yield f"case {case.case!r} may have broken: {case}; {remedy}"

    def _evidence_needed(self, result: Result) -> float:
        return max(result.blessed_cases, 1) / self._level

    def _widened(self, figure: Lift) -> tuple[float, float]:
        """The figure's interval at the level of one test. A figure without one could be anything."""
        if figure.low is None or figure.high is None:
            return float("-inf"), float("inf")
        margin = max(NormalDist().inv_cdf(1 - self._level) / Z_95 - 1, 0) * (figure.high - figure.low) / 2
        return figure.low - margin, figure.high + margin


def _doubt_about_lift(result: Result, minimum: float) -> str | None:
    """Why the lift has not been shown to meet the minimum, and what would settle it."""
    lift, is_lost = result.lift, result.lost.with_ or result.lost.without
    assert lift.value is not None
    assert lift.low is not None
    if minimum < 0 and lift.low > minimum and not is_lost:  # A negative minimum allows some harm, so needs no gain.
        return None
    is_gain = result.verdict == "helps" and lift.low > 0
    if is_gain and lift.value >= minimum:
        return None
    if is_gain:
        return f"its lift of {lift} is below the minimum of {100 * minimum:g} but may be luck; {MORE_ATTEMPTS}"
    advice = (result.details and result.details.to_settle) or MORE_ATTEMPTS
    doubt = f"its lift of {lift} has not been shown to be above {100 * min(minimum, 0):g}"
    return "; ".join(filter(None, [doubt, result.caveat, advice]))


def _is_graded_as_blessed(result: Result) -> bool:
    return result.blessed_judge_version in (None, result.judge_version)


def _subject(result: Result) -> str:
    return f"{result.skill}, {result.agent[:40]}"
