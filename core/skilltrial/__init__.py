"""Measures whether an Agent Skill makes an agent better. docs/python.md describes the names below."""

import importlib
import logging
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from skilltrial_local.api import *  # noqa: F403

__all__ = [  # noqa: F405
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

logging.getLogger(__name__).addHandler(logging.NullHandler())  # A library prints nothing of its own accord.


def __getattr__(name: str) -> Any:
    """The local back end is imported on first use, so the services and `--help` never pay for it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("skilltrial_local.api"), name)
