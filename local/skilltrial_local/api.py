"""The Python API, which `skilltrial` exports. It prints nothing, sets no signal handler and never exits."""

import os
from typing import TYPE_CHECKING, Any

from skilltrial.errors import Blocked, InputError, Unavailable
from skilltrial.model.findings import SkillReport
from skilltrial.studies.improving.results import Improvement
from skilltrial.studies.routing.results import Routing
from skilltrial.util.event_loop import run_in_background
from skilltrial_local.evaluation import Evaluation
from skilltrial_local.events import AgentStep, Event, Note, OnEvent, ProgressUpdate, TrialFinished, ignore
from skilltrial_local.options import (
    EngineOptions,
    EvaluateOptions,
    ReadOptions,
    RunOptions,
    TrialOptions,
    ValidateOptions,
)
from skilltrial_local.planning import PlannedSkill, forecast

if TYPE_CHECKING:
    from skilltrial.evaluation.comparison import Compared
    from skilltrial_local.stored_trials import StoredTrial

__all__ = [
    "AgentStep",
    "Blocked",
    "Evaluation",
    "Event",
    "Improvement",
    "InputError",
    "Note",
    "PlannedSkill",
    "ProgressUpdate",
    "Routing",
    "TrialFinished",
    "Unavailable",
    "compare",
    "evaluate",
    "evaluate_async",
    "improve",
    "improve_async",
    "plan",
    "read_results",
    "read_results_async",
    "read_trial",
    "regrade",
    "regrade_async",
    "route",
    "route_async",
    "validate",
]
AnyPath = str | os.PathLike[str]

# Each function imports its own part of the back end, so that `plan` does not wait for the engine or the scanners.


def evaluate(*paths: AnyPath, on_event: OnEvent = ignore, **options: Any) -> Evaluation:
    """Runs each case with and without its skill. The keywords are the options of `skilltrial run`."""
    return run_in_background(evaluate_async(*paths, on_event=on_event, **options))


async def evaluate_async(*paths: AnyPath, on_event: OnEvent = ignore, **options: Any) -> Evaluation:
    """Like `evaluate`. Cancelling it lets the calls in flight settle, and the same call then resumes."""
    from skilltrial_local import running

    return await running.run(EvaluateOptions.of(paths=paths, **options), on_event)


def regrade(*paths: AnyPath, on_event: OnEvent = ignore, **options: Any) -> Evaluation:
    """Grades stored trials with today's checks, and runs no agent. The keywords are those of `skilltrial regrade`."""
    return run_in_background(regrade_async(*paths, on_event=on_event, **options))


async def regrade_async(*paths: AnyPath, on_event: OnEvent = ignore, **options: Any) -> Evaluation:
    from skilltrial_local import running

    return await running.regrade(EngineOptions.of(paths=paths, **options), on_event)


def route(*paths: AnyPath, on_event: OnEvent = ignore, **options: Any) -> Routing:
    """Finds which skill of a catalog agents choose for each prompt. The keywords are those of `skilltrial route`."""
    return run_in_background(route_async(*paths, on_event=on_event, **options))


async def route_async(*paths: AnyPath, on_event: OnEvent = ignore, **options: Any) -> Routing:
    from skilltrial_local.studies import routing

    return await routing.route_catalog(routing.RouteOptions.of(paths=paths, **options), on_event)


def improve(path: AnyPath, on_event: OnEvent = ignore, **options: Any) -> Improvement:
    """Searches for a better or shorter version of a skill. The keywords are those of `skilltrial improve`."""
    return run_in_background(improve_async(path, on_event=on_event, **options))


async def improve_async(path: AnyPath, on_event: OnEvent = ignore, **options: Any) -> Improvement:
    from skilltrial_local.studies import improving

    return await improving.improve_skill(improving.ImproveOptions.of(paths=path, **options), on_event)


def plan(*paths: AnyPath, **options: Any) -> list[PlannedSkill]:
    """What `evaluate` would do, cost and leave out. It calls no model and writes nothing."""
    return forecast(RunOptions.of(paths=paths, **options))


def validate(*paths: AnyPath, **options: Any) -> list[SkillReport]:
    """Checks skills and their cases without running their code. The keywords are those of `skilltrial validate`."""
    from skilltrial_local.checking import validate_skills

    return validate_skills(ValidateOptions.of(paths=paths, **options))


def read_results(*runs: AnyPath, **options: Any) -> Evaluation:
    """The results of stored runs, named as for `skilltrial report`. With no name, those of every skill."""
    return run_in_background(read_results_async(*runs, **options))


async def read_results_async(*runs: AnyPath, **options: Any) -> Evaluation:
    from skilltrial_local.run_refs import read_evaluation

    return await read_evaluation(ReadOptions.of(runs=runs, **options))


def read_trial(run: AnyPath, **options: Any) -> "StoredTrial":
    """One stored trial of a `case`, with its files. The keywords are those of `skilltrial show`."""
    from skilltrial_local.stored_trials import find_trial

    return run_in_background(find_trial(TrialOptions.of(runs=run, **options)))


def compare(*runs: AnyPath, **options: Any) -> "Compared":
    """Two results and the cases that changed between them. One skill gives its last two versions."""
    from skilltrial_local import comparing

    return run_in_background(comparing.compare(ReadOptions.of(runs=runs, **options)))
