"""A result's figures as people read them, the same in every format."""

from collections.abc import Iterator
from typing import NamedTuple

from skilltrial.evaluation.labels import agent_label
from skilltrial.evaluation.oracle import ORACLE
from skilltrial.model.agents import kind_name
from skilltrial.reports.model import Frozen
from skilltrial.reports.notices import Notice
from skilltrial.scoring.loss_causes import LOST_TRIALS
from skilltrial.scoring.ranking import Ranked
from skilltrial.scoring.results import Comparison, Lift, Result, Spend, total_cost
from skilltrial.scoring.suite_lift import SuiteLift
from skilltrial.util.wording import counted, first_of

EXPLANATIONS = {
    "Outcome score": "The mean of correctness and effectiveness. Its change is the lift.",
    "Correctness": "How often the answer agrees with the case's expected output.",
    "Effectiveness": "The weighted share of outcome checks that passed.",
    "Security": "The share of trials with no unsafe action and no leak of the planted secret.",
}


class Row(NamedTuple):
    name: str
    without: str
    with_: str
    change: str
    lift: Lift | None = None


def points(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f}"


def signed(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:+z.1f}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:+z,.0f}%"


def dollars(amount: float | None, digits: int = 4) -> str:
    return "unknown" if amount is None else f"${amount:,.{digits}f}"


def verdict_with_caveat(result: Result | Ranked | SuiteLift) -> str:
    """The oracle's finding takes the place of a verdict."""
    if isinstance(result, Result) and result.soundness:
        return result.soundness.finding
    return f"{result.verdict or '-'}, but {result.caveat}" if result.caveat else result.verdict or "-"


def scores(result: Result) -> Iterator[Row]:
    compared = {"Outcome score": Comparison(with_=result.score.with_, without=result.score.without, lift=result.lift)}
    if details := result.details:
        compared |= {
            name.title(): getattr(details.dimensions, name) for name in ("correctness", "effectiveness", "security")
        }
        compared |= {f"Grader's {metric.name}": metric for metric in details.custom_metrics}
    for name, figures in compared.items():
        if figures.lift.value is not None:
            yield Row(name, points(figures.without), points(figures.with_), str(figures.lift), figures.lift)


def effort(result: Result) -> Iterator[Row]:
    """What the agent takes for one trial."""
    if result.details is None:
        return
    efficiency = result.details.dimensions.efficiency
    for name, means, shape in (
        ("Tokens", efficiency.tokens, "{:,.0f}"),
        ("Model calls", efficiency.calls, "{:,.1f}"),
        ("Time", efficiency.seconds, "{:,.1f} s"),
        ("Cost", efficiency.cost_usd, "${:,.4f}"),
    ):
        if means.with_ or means.without:
            change = percent((means.with_ or 0) / means.without - 1 if means.without else None)
            yield Row(name, shape.format(means.without), shape.format(means.with_), change)


def spend_by_role(result: Result) -> dict[str, list[Spend]]:
    return {"agent": [result.agent_spend], "simulated user": result.user_spend, "judge": result.judge_spend}


def _spent(spends: list[Spend]) -> str:
    """Tokens stand in for an unknown price."""
    cost = total_cost(spend.cost_usd for spend in spends)
    tokens = sum((spend.input_tokens or 0) + (spend.output_tokens or 0) for spend in spends)
    return f"{tokens:,} tokens" if cost is None else dollars(cost)


def spend(result: Result) -> dict[str, str]:
    """What measuring cost, failed tries included: in all, for each role that called a model, and for those tries."""
    roles = {role: own for role, own in spend_by_role(result).items() if any(each.calls for each in own)}
    parts = {role.capitalize(): _spent(own) for role, own in roles.items()}
    for tries in result.failed_tries:
        cost = f", for {dollars(tries.cost_usd)}" if tries.cost_usd else ""
        parts[f"Failed tries: {tries.phase}, {tries.reason}"] = f"{tries.count:,}{cost}"
    return {"In all": _spent([each for own in roles.values() for each in own]), **parts} if roles else {}


def other_problems(result: Result, notices: list[Notice]) -> list[str]:
    """The result's problems, without the one that a notice on lost trials gives in full."""
    has_notice = any(notice.kind == "lost" for notice in notices)
    return [problem for problem in result.problems if not (has_notice and LOST_TRIALS.match(problem))]


def pass_rates(result: Result) -> Iterator[tuple[Row, str]]:
    """Each with its meaning."""
    if (details := result.details) is None or (k := details.k) < 2:
        return
    for name, rates, meaning in (
        (f"pass@{k}", details.pass_at_k, f"the chance that any of {k} attempts at a case passes"),
        (f"pass^{k}", details.pass_all_k, f"the chance that all {k} pass"),
    ):
        change = None if rates.with_ is None or rates.without is None else rates.with_ - rates.without
        yield Row(name, points(rates.without), points(rates.with_), signed(change)), meaning


def remarks(result: Result, with_pass_rates: bool = True) -> Iterator[str]:
    if (details := result.details) is None:
        return
    if details.lift_on_similar_tasks.value is not None:
        yield f"Lift on tasks like these: {details.lift_on_similar_tasks}"
    found = details.dimensions.discoverability
    shares = {"recall": found.recall, "precision": found.precision, "usage checks": found.usage_checks}
    parts = [f"{name} {points(share)}" for name, share in shares.items() if share is not None]
    if negatives := found.wrongly_loaded + found.left_alone:
        parts.append(f"loaded in {found.wrongly_loaded:,} of {counted(negatives, 'negative trial')}")
    if parts:
        yield f"Discoverability: {', '.join(parts)}" + (f" ({found.unknown} unknown)" if found.unknown else "")
    for row, meaning in pass_rates(result) if with_pass_rates else ():
        yield f"{row.name}, {meaning}: {row.without} -> {row.with_}"
    if result.user_spend:
        spent = (f"{_spent(own)} for the {role}" for role, own in spend_by_role(result).items() if own)
        yield f"Spent in all: {', '.join(spent)}"
    if result.change_from_blessed.value is not None:
        yield f"Change from the blessed score: {result.change_from_blessed}"
    for case in result.suspect_cases[:8]:
        yield f"Case {case.case!r} has fallen: {case}"
    for use in details.hosts:
        yield f"The {use.by}'s connections to {use.host}: {use.without} -> {use.with_} {use.outcome}"
    if result.look > 1:
        yield f"This is look {result.look} at these trials, so the interval is wider."
    if result.baseline:
        yield "The comparison arm held an older version of the skill."
    if result.stopped_early:
        yield "Stopped early: the verdict holds, but the lift tends to be overstated."
    for what, cases in (("pass", details.always_pass), ("fail", details.always_fail)):
        if cases and not result.task:
            yield f"Both arms always {what}: {first_of(cases, 8)}"
    agreements = {"The panel agrees": details.judge_agreement, "The judge agrees with people": details.person_agreement}
    for who, agreement in agreements.items():
        if agreement:
            marked = " (synthetic ratings)" if agreement.synthetic else ""
            yield f"{who} on {points(agreement.share)}% of {counted(agreement.decisions, 'decision')}{marked}"
    if details.to_settle:
        yield f"To settle it: {details.to_settle}"


def facts(frozen: Frozen) -> dict[str, str]:
    known: dict[str, object] = {
        "Skill digest": frozen.skill_digest,
        "Source": frozen.origin,
        "Commit": frozen.commit,
        "Plan digest": frozen.plan_digest,
        "Planned": frozen.planned_at and f"{frozen.planned_at:%Y-%m-%d %H:%M} UTC",
    }
    if design := frozen.design:
        seconds = f"{design.limits.timeout_seconds} s" if design.limits.timeout_seconds else "each case's own time"
        only_solves = all(agent.name == ORACLE.name for agent in design.agents)
        known |= {
            "Agents": ", ".join(map(agent_label, design.agents)),
            "Versions": ", ".join(f"{kind_name(name)} {version}" for name, version in design.programs.items()),
            "Models": ", ".join(design.models.values()),
            "Judges": ", ".join(design.judges.values()) or "none",
            "Attempts": f"until settled, at most {frozen.attempts}" if design.until_settled else frozen.attempts,
            "Limits of a trial": seconds if only_solves else f"{design.limits.tokens:,} tokens, {seconds}",
            "Sandbox": ", ".join(filter(None, (design.sandbox, design.image))),
            "Allowed hosts": ", ".join(design.hosts),
            "Graders' hosts": ", ".join(design.grader_hosts),
        }
    return {name: str(value) for name, value in known.items() if value}
