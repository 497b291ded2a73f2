"""The cases that fared differently in two results."""

from skilltrial.evaluation.results import RunResults
from skilltrial.scoring.case_figures import CaseScores, Cause
from skilltrial.util.schema import Schema


class ChangedCase(Schema):
    case: str
    before: float | None  # These two are its mean scores with the skill.
    after: float | None
    loaded_before: float | None  # These two are the shares of its trials that loaded the skill.
    loaded_after: float | None
    cause_before: Cause | None  # These two say why it lost, if it did.
    cause_after: Cause | None

    @property
    def has_changed(self) -> bool:
        loads = self.loaded_before, self.loaded_after
        has_other_loads = None not in loads and loads[0] != loads[1]
        return has_other_loads or (self.before, self.cause_before) != (self.after, self.cause_after)

    @property
    def gain(self) -> tuple[float, int]:
        """A case that only tests loading has no score, and gains by no longer losing."""
        return (self.after or 0) - (self.before or 0), bool(self.cause_before) - bool(self.cause_after)


def shared_cases(first: RunResults, second: RunResults) -> list[ChangedCase]:
    """Those that both have graded with the skill, with the same prompt, files and checks. The worst change is first."""
    before, after = _by_question(first), _by_question(second)
    cases = []
    for question in before.keys() & after.keys():
        (old, old_cause), (new, new_cause) = before[question], after[question]
        if (old.with_ is None) == (new.with_ is None):
            loads = {"loaded_before": old.loaded, "loaded_after": new.loaded}
            causes = {"cause_before": old_cause, "cause_after": new_cause}
            cases.append(ChangedCase(case=new.case, before=old.with_, after=new.with_, **loads, **causes))
    return sorted(cases, key=lambda case: (case.gain, case.case))


def edits_of_cases(first: RunResults, second: RunResults) -> dict[str, list[str]]:
    """The ids of the cases that were `added`, `removed` or `edited`. A partial run cannot show that it lacks one."""
    old, new = ({c.case.id: c.question for c in run.ref.plan.cells_of(run.agents[0])} for run in (first, second))
    shared = set(old.values()) & set(new.values())
    only_old, only_new = ({case for case, question in own.items() if question not in shared} for own in (old, new))
    return {
        "added": [] if first.ref.plan.partial else sorted(only_new - old.keys()),
        "removed": [] if second.ref.plan.partial else sorted(only_old - new.keys()),
        "edited": sorted(only_new & old.keys()),
    }


def _by_question(run: RunResults) -> dict[str, tuple[CaseScores, Cause | None]]:
    (agent,) = run.agents
    questions = {cell.case.id: cell.question for cell in run.ref.plan.cells_of(agent)}
    causes = {case.case: case.cause for case in run.losing_cases(agent)}
    graded = (case for case in run.case_scores(agent) if case.with_ is not None or case.loaded is not None)
    return {questions[case.case]: (case, causes.get(case.case)) for case in graded}
