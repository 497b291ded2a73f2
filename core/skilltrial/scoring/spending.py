"""What one agent's trials have cost a run. Records that another resource paid for cost it nothing."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from skilltrial.model.cells import Trial
from skilltrial.model.classes import ClassificationCost
from skilltrial.model.records import (
    GATEWAY_RESTARTED,
    NO_USAGE,
    PROBE_SUFFIX,
    Execution,
    FailedTry,
    Grade,
    ProbeCost,
    Usage,
)
from skilltrial.scoring.results import FailedTries, Spend
from skilltrial.util.wording import counted


class Spending:
    def __init__(self, payer: str | None) -> None:
        self._payer = payer
        self._agent = NO_USAGE
        self._ungraded: dict[Trial, Usage] = {}
        self._ungraded_users: dict[Trial, dict[str, Usage]] = {}
        self._users: dict[str, Usage] = {}
        self._judges: dict[str, Usage] = {}
        self.failed_tries: Counter[tuple[str, str]] = Counter()  # These are counted by phase and reason.
        self._failed_usage: dict[tuple[str, str], Usage] = {}
        self.copied = 0  # These trials were copied from another version of the skill.
        self.reused = 0  # These were copied, or run at another resource's cost.
        self.own_grades = 0

    def add_execution(self, trial: Trial, execution: Execution | None) -> None:
        if execution and not execution.reused_from and execution.paid_by == self._payer:
            self._ungraded[trial] = execution.usage
            if execution.user_usage:
                self._ungraded_users[trial] = execution.user_usage

    def add_grade(self, trial: Trial, grade: Grade) -> None:
        """A grade repeats its execution's usage, and takes that execution's place here."""
        self._ungraded.pop(trial, None)
        self._ungraded_users.pop(trial, None)
        self.copied += grade.reused
        if grade.reused or grade.agent_paid_by != self._payer:
            self.reused += 1
        else:
            self._agent += grade.agent_usage
            _add(self._users, grade.user_usage)
        if grade.paid_by == self._payer:
            self.own_grades += 1
            _add(self._judges, grade.judge_usage)

    def add_classifications(self, costs: list[ClassificationCost]) -> None:
        for cost in costs:
            if cost.paid_by == self._payer:
                _add(self._judges, {cost.model: cost.usage})

    def add_probes(self, cost: ProbeCost) -> None:
        if cost.paid_by == self._payer:
            _add(self._judges, {model + PROBE_SUFFIX: usage for model, usage in cost.usage.items()})

    def add_failed_try(self, failed: FailedTry) -> None:
        if failed.paid_by == self._payer:
            self._agent += failed.usage
            _add(self._users, failed.user_usage)
            _add(self._judges, failed.judge_usage)
            cause = failed.fault.phase, failed.fault.reason
            self.failed_tries[cause] += 1
            usages = failed.usage, *failed.user_usage.values(), *failed.judge_usage.values()
            self._failed_usage[cause] = sum(usages, self._failed_usage.get(cause, NO_USAGE))

    @property
    def agent(self) -> Usage:
        return sum(self._ungraded.values(), self._agent)

    @property
    def users(self) -> dict[str, Usage]:
        """What the simulated user has used, by model."""
        totals = dict(self._users)
        for usages in self._ungraded_users.values():
            _add(totals, usages)
        return totals

    @property
    def total(self) -> Usage:
        return sum((*self._judges.values(), *self.users.values()), self.agent)

    @property
    def known_usd(self) -> float:
        """The cost of the calls whose price is known."""
        usages = self._agent, *self._ungraded.values(), *self.users.values()
        return self.judging_usd + sum(usage.cost_usd or 0 for usage in usages)

    @property
    def judging_usd(self) -> float:
        return sum(usage.cost_usd or 0 for usage in self._judges.values())

    def problems(self) -> Iterator[str]:
        if unmetered := self.total.unmetered_calls:
            yield f"tokens and cost leave out {counted(unmetered, 'call')} that reported no usage"
        if cut_off := sum(count for (_, reason), count in self.failed_tries.items() if reason == GATEWAY_RESTARTED):
            yield f"tokens and cost leave out {counted(cut_off, 'try')} that a restart of the gateway cut off"

    def figures(self, agent_model: str | None) -> dict[str, Any]:
        """The fields of a Result that are about spending."""
        total = self.total
        return {
            "reused_trials": self.reused,
            "tokens": total.tokens,
            "cost_usd": total.dollars,
            "agent_spend": _spend(agent_model, self.agent),
            "judge_spend": [_spend(model, usage) for model, usage in sorted(self._judges.items())],
            "user_spend": [_spend(model, usage) for model, usage in sorted(self.users.items())],
            "failed_tries": [
                FailedTries(phase=phase, reason=reason, count=count, cost_usd=self._failed_usage[phase, reason].dollars)
                for (phase, reason), count in sorted(self.failed_tries.items())
            ],
        }


def _add(totals: dict[str, Usage], usages: dict[str, Usage]) -> None:
    for model, usage in usages.items():
        totals[model] = totals.get(model, NO_USAGE) + usage


def _spend(model: str | None, usage: Usage) -> Spend:
    return Spend(
        model=model,
        calls=usage.calls,
        unmetered_calls=usage.unmetered_calls,
        input_tokens=usage.input_tokens if usage.is_measured else None,
        output_tokens=usage.output_tokens if usage.is_measured else None,
        cost_usd=usage.dollars,
    )
