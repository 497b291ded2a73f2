"""The notices on a run that failed, reached its cap, lost trials or has not ended: what happened, and what to do."""

import math
import shlex
from collections.abc import Iterator
from pathlib import Path

from skilltrial.evaluation.results import RunResults
from skilltrial.model.cells import Trial
from skilltrial.model.limits import FINAL_FAULTS
from skilltrial.model.phases import CapReached, Reason
from skilltrial.reports.figures import dollars
from skilltrial.reports.model import Evaluated
from skilltrial.reports.notices import Notice
from skilltrial.reports.places import store_of
from skilltrial.scoring.loss_causes import by_arm, loss_causes, words_for_arms
from skilltrial.scoring.results import total_cost
from skilltrial.store import layout
from skilltrial.util.program_output import lines_of
from skilltrial.util.wording import counted

CAP_SETTINGS = {
    "evaluation": "Raise spec.budget.usd, or in a sweep that of its template.",
    "sweep": "Raise the sweep's spec.budget.usd.",
    "namespace": "Ask an administrator to raise the namespace's budget.",
    "cluster": "Ask an administrator to raise the cluster's budget.",
}
KEEPS_TRIALS = "Finished trials are not run again."
CAP_MARGIN = 1.5  # A call is admitted only if its worst case fits, so a cap must exceed what the calls then cost.


def _reading_command(name: str, run_id: str | None, place: str, *options: str) -> str:
    """A command that reads this run, from whatever folder it is typed in."""
    url = store_of(place) or place
    is_of_cluster = "://" in url and not place.startswith((f"{url}/{layout.TRIALS}/", f"{url}/{layout.LOCAL}/"))
    if is_of_cluster or run_id is None:  # By its place, it is also found by whoever has only a kubeconfig.
        return shlex.join(["skilltrial", name, place, *options])
    store = url if "://" in url else str(Path(url).expanduser().resolve())
    return shlex.join(["skilltrial", name, run_id, *options, "--store", store])


def viewing_command(evaluated: Evaluated) -> str | None:
    return evaluated.store and _reading_command("view", evaluated.run, evaluated.store)


def notices_of(url: str, run: RunResults) -> list[Notice]:
    stops = {"Failed": _failed, "Capped": _capped, "Unfinished": _unfinished}
    return [*([stops[run.phase](run)] if run.phase in stops else []), *_losses(url, run)]


def _failed(run: RunResults) -> Notice:
    assert run.problem
    cause, *output = lines_of(run.problem.message.removeprefix("stopped: "))
    is_of_others = run.problem.reason is Reason.SWEEP_STOPPED
    going_on = "repeat the command" if _is_local(run) else "give the annotation skilltrial.dev/retry a new value"
    return Notice(
        kind="failed",
        title=f"{'Failures of other skills' if is_of_others else 'A failure'} stopped this run, {_progress(run)}.",
        causes=[f"Cause: {cause}"],
        output="\n".join(output) or None,
        remedy=f"Mend the cause, and {going_on}. {KEEPS_TRIALS}",
    )


def _capped(run: RunResults) -> Notice:
    cap = run.cap
    name = f"the cap of ${cap.usd:g}" if cap else "its money cap"
    example = f", such as {_higher_cap(run, cap):g}" if cap else ""
    remedy = f"Repeat the command with a higher --max-cost{example}."
    if not _is_local(run):
        remedy = CAP_SETTINGS[cap.level if cap else "evaluation"]
    return Notice(
        kind="capped",
        title=f"This run stopped at {name}, {_progress(run)}.",
        causes=[_charged(cap, _is_local(run))] if cap else [],
        remedy=f"{remedy} {KEEPS_TRIALS}",
    )


def _charged(cap: CapReached, is_local: bool) -> str:
    whose = (
        "the command's cap" if is_local else f"the {cap.level}'s cap{f' for the {cap.period}' if cap.period else ''}"
    )
    return f"{dollars(cap.charged_usd)} is charged to {whose}, and the rest might not cover another call"


def _higher_cap(run: RunResults, cap: CapReached) -> float:
    """At least twice the cap, and enough for the planned pairs if they cost what the scored ones did."""
    pairs, planned = _pairs(run)
    needed = CAP_MARGIN * cap.charged_usd * planned / pairs if pairs else 0
    return math.ceil(100 * max(2 * cap.usd, needed, 0.01)) / 100


def _unfinished(run: RunResults) -> Notice:
    return Notice(
        kind="unfinished",
        title=f"This run is under way or was interrupted, {_progress(run)}. It has no verdict before its end.",
        remedy=f"If it was interrupted, repeat the command. {KEEPS_TRIALS}" if _is_local(run) else None,
    )


def _losses(url: str, run: RunResults) -> Iterator[Notice]:
    words = words_for_arms(run.ref.plan.baseline is not None)
    for index, agent in enumerate(run.agents):
        lost = {trial: fault for trial, fault in run.losses.items() if trial.agent == agent}
        if not lost or run.results[index].soundness:
            continue
        arms = {trial.arm for trial in lost}
        where = by_arm((trial.arm for trial in lost), words)
        if len(arms) == 1:
            where = f"{'all ' if len(lost) > 1 else ''}{words[arms.pop()]}"
        title = f"{counted(len(lost), 'trial', 'was')} lost"
        yield Notice(
            kind="lost",
            result=index,
            title=f"{title}, {where}. No figure includes a pair that lost a trial.",
            causes=loss_causes(((trial.arm, fault) for trial, fault in lost.items()), words),
            remedy=" ".join(filter(None, (_after_losses(run, list(lost)), "skilltrial show prints a lost trial."))),
            command=_showing(url, run, list(lost)),
        )


def _after_losses(run: RunResults, lost: list[Trial]) -> str | None:
    """A run that failed tries its losses again when it goes on."""
    if run.phase == "Failed":
        return None
    if all(run.losses[trial].reason in FINAL_FAULTS for trial in lost):
        return "Raise the limit that the cause names: another try would end alike."
    if not _is_local(run):
        return "Mend the cause, and set spec.retryLost to try them again."
    return "Mend the cause, and repeat the command with --retry-lost."


def _showing(url: str, run: RunResults, lost: list[Trial]) -> str:
    """The command that prints the first of them."""
    trial = min(lost, key=lambda trial: (trial.cell.case.id, trial.attempt, trial.arm))
    options = {"case": trial.cell.case.id, "arm": trial.arm, "attempt": trial.attempt}
    if len(run.ref.plan.design.agents) > 1:
        options |= {"agent": trial.agent.name, "model": trial.agent.model or ""}
    flags = (f"--{name}={value}" for name, value in options.items() if value)
    return _reading_command("show", run.ref.id, f"{url.rstrip('/')}/{run.ref.home}", *flags)


def _progress(run: RunResults) -> str:
    (pairs, planned), cost = _pairs(run), total_cost(result.cost_usd for result in run.results)
    tokens = sum(result.tokens or 0 for result in run.results)
    spent = f"{tokens:,} tokens" if cost is None else dollars(cost)
    done = f"{pairs:,} of {counted(planned, 'pair')}" if planned else counted(sum(1 for _ in run.trials()), "trial")
    return f"with {done} scored and {spent} spent"


def _pairs(run: RunResults) -> tuple[int, int]:
    return sum(result.pairs for result in run.results), sum(result.planned_pairs for result in run.results)


def _is_local(run: RunResults) -> bool:
    return layout.tenant_of(run.ref.trials.folder) == layout.LOCAL_TENANT
