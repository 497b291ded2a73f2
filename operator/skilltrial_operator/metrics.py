"""Prometheus metrics. Totals are gauges of what the store holds, so a restart loses nothing."""

from collections.abc import Iterator, Mapping

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from skilltrial.engine.scopes import Scope
from skilltrial.model.agents import kind_name
from skilltrial.model.records import PROBE_SUFFIX
from skilltrial.scoring.results import Result
from skilltrial_operator.controller import Controller
from skilltrial_operator.gauges import Sample, gauges_of

EVALUATION = ("namespace", "evaluation")
SWEEP = ("namespace", "sweep")
RESULT = (*EVALUATION, "skill", "agent", "model")
GAUGES = {
    "cost_usd": ("Dollars that the evaluation's recorded trials have cost.", (*RESULT, "role")),
    "tokens": ("Tokens used.", (*RESULT, "role", "direction")),
    "lift": ("Skill Lift, from -1 to 1.", RESULT),
    "lift_low": ("Lower end of the 95% interval of the lift.", RESULT),
    "lift_high": ("Upper end of the 95% interval of the lift.", RESULT),
    "score": ("Mean score of an arm, from 0 to 1.", (*RESULT, "arm")),
    "pairs": ("Pairs that the lift rests on.", RESULT),
    "verdict": ("1 for the result's verdict.", (*RESULT, "verdict")),
    "failed_tries": ("Tries that failed through no fault of the agent.", (*RESULT, "phase", "reason")),
    "trials": ("Trials by state.", (*EVALUATION, "state")),
    "waiting_trials": ("Running trials that wait for a node, a quota, a queue or a service.", EVALUATION),
    "evaluation_phase": ("1 for the evaluation's phase.", (*EVALUATION, "phase")),
    "evaluation_info": ("1, with the evaluation's address in the viewer, if there is one.", (*EVALUATION, "viewer")),
    "budget_usd": ("The evaluation's money cap.", EVALUATION),
    "budget_concurrency": ("The evaluation's concurrency budget.", EVALUATION),
    "sweep_phase": ("1 for the sweep's phase.", (*SWEEP, "phase")),
    "sweep_skills": ("Skills of the sweep's current run, by state.", (*SWEEP, "state")),
    "sweep_cost_usd": ("Dollars spent by the sweep's current run.", SWEEP),
    "sweep_budget_usd": ("The sweep's money cap.", SWEEP),
    "namespace_budget_usd": ("The namespace's money cap for a period.", ("namespace",)),
    "queue_trials": ("Trials waiting for a slot, in all active evaluations.", ()),
    "unjudged_trials": ("Trials that are executed and await their grade.", ()),
    "slots": ("The cluster's concurrency budget.", ()),
    "slots_used": ("Trials that hold a pod.", ()),
}
PARTS_OF_STATES = ("waiting", "stored")  # These trials are also counted as running, or as graded.


class Metrics(Collector):
    def __init__(self, controller: Controller, cluster: Scope, namespaces: Mapping[str, Scope]) -> None:
        self._controller, self._cluster, self._namespaces = controller, cluster, namespaces

    def collect(self) -> Iterator[GaugeMetricFamily]:
        return gauges_of(GAUGES, self._samples())

    def _samples(self) -> Iterator[Sample]:
        evaluations = list(self._controller.evaluations.values())
        studies = list(self._controller.studies.values())
        statuses = [*(each.status for each in evaluations), *(each.status for each in studies)]
        active = [status.trials for status in statuses if status.phase in ("Pending", "Running")]
        yield "slots", (), self._cluster.slots
        yield "slots_used", (), self._cluster.running
        yield "unjudged_trials", (), self._cluster.judging
        yield "queue_trials", (), sum(trials.queued for trials in active)
        for namespace, scope in list(self._namespaces.items()):
            yield "namespace_budget_usd", (namespace,), scope.cap
        for sweep in list(self._controller.sweeps.values()):
            labels = sweep.identity.namespace, sweep.identity.name
            yield "sweep_phase", (*labels, sweep.status.phase), 1
            yield "sweep_cost_usd", labels, sweep.status.cost_usd
            yield "sweep_budget_usd", labels, sweep.body["spec"]["budget"].get("usd")
            yield from (("sweep_skills", (*labels, state), n) for state, n in sweep.status.skills if state != "total")
        for study in studies:
            kind = "sweep" if study.identity.kind.name == "SkillSweep" else "evaluation"
            yield f"{kind}_phase", (study.identity.namespace, study.identity.name, study.status.phase), 1
        for evaluation in evaluations:
            status, budget = evaluation.status, evaluation.body["spec"]["budget"]
            labels = evaluation.identity.namespace, evaluation.identity.name
            yield "evaluation_phase", (*labels, status.phase), 1
            yield "evaluation_info", (*labels, status.viewer or ""), 1
            yield "budget_usd", labels, budget.get("usd")
            yield "budget_concurrency", labels, budget.get("concurrency")
            yield from (("trials", (*labels, state), n) for state, n in status.trials if state not in PARTS_OF_STATES)
            yield "waiting_trials", labels, status.trials.waiting
            for agent, result in zip(_agent_labels(status.results), status.results, strict=True):
                yield from _result_samples((*labels, result.skill, agent), result)


def _agent_labels(results: list[Result]) -> list[str]:
    """An agent's kind, with a number from its second use. A command's text is unbounded, and may be private."""
    names = list(dict.fromkeys(result.agent for result in results))
    kinds = [kind_name(name) for name in names]
    labels = {
        name: f"{kind}-{n}" if (n := kinds[: at + 1].count(kind)) > 1 else kind
        for at, (name, kind) in enumerate(zip(names, kinds, strict=True))
    }
    return [labels[result.agent] for result in results]


def _result_samples(labels: tuple[str, ...], result: Result) -> Iterator[Sample]:
    roles = {"agent": [result.agent_spend], "user": result.user_spend, "judge": result.judge_spend}
    for role, spend in ((role, spend) for role, spends in roles.items() for spend in spends):
        if spend.model:
            model = spend.model.removesuffix(PROBE_SUFFIX)
            whose = (*labels, model, role if model == spend.model else "probe")
            yield "cost_usd", whose, spend.cost_usd
            yield "tokens", (*whose, "input"), spend.input_tokens
            yield "tokens", (*whose, "output"), spend.output_tokens
    labels = (*labels, result.model or "")
    yield "lift", labels, result.lift.value
    yield "lift_low", labels, result.lift.low
    yield "lift_high", labels, result.lift.high
    yield "score", (*labels, "with"), result.score.with_
    yield "score", (*labels, "without"), result.score.without
    yield "pairs", labels, result.pairs
    yield "verdict", (*labels, str(result.verdict)), 1 if result.verdict else None
    yield from (("failed_tries", (*labels, tries.phase, tries.reason), tries.count) for tries in result.failed_tries)
