"""A report for other eyes: without prompts, transcripts, commands and places, or messages that could quote them."""

import hashlib
import re

from pydantic_core import to_json

from skilltrial.model.agents import public_name
from skilltrial.model.design import Design, provider_name_in
from skilltrial.reports.model import CaseEntry, Evaluated
from skilltrial.reports.notices import Notice
from skilltrial.scoring.results import Result, Soundness

# A server such as vLLM names a model by its path, perhaps after a provider's prefix.
PATH = re.compile(r"(?:^|[:/])(?:~\w*|\.\.?)?/|\\")


def shareable(evaluation: Evaluated) -> Evaluated:
    frozen, omissions = evaluation.frozen, len(evaluation.not_tested)
    changes = {
        "skill": evaluation.skill.rpartition("/")[2],
        "frozen": frozen and frozen.with_changes(origin=None, place=None, design=_design(frozen.design)),
        "store": None,
        "message": None,
        "notices": [_notice(notice) for notice in evaluation.notices],
        "not_tested": [f"notes on what was not tested are in the full report: {omissions}"] if omissions else [],
        "results": [_result(result) for result in evaluation.results],
        "cases": [CaseEntry(id=case.id, negative=case.negative) for case in evaluation.cases],
        "trials": [trial.with_changes(transcript=None) for trial in evaluation.trials],
        "losing_cases": [[case.with_changes(detail=None) for case in own] for own in evaluation.losing_cases],
        "unscored_trials": [trial.with_changes(message=None, transcript=None) for trial in evaluation.unscored_trials],
    }
    return _renamed(evaluation.with_changes(**changes), _public_names(evaluation))


def _renamed(evaluation: Evaluated, names: dict[str, str]) -> Evaluated:
    """A name stands in many fields, so it is replaced wherever a string of the JSON begins with it."""
    text = evaluation.model_dump_json().encode()
    for private in sorted(names, key=len, reverse=True):
        text = text.replace(to_json(private)[:-1], to_json(names[private])[:-1])
    return Evaluated.model_validate_json(text) if names else evaluation


def _public_names(evaluation: Evaluated) -> dict[str, str]:
    """For each agent's script and each model that is named by a path, a name that tells it apart and no more."""
    design = evaluation.frozen and evaluation.frozen.design
    agents = {result.agent for result in evaluation.results}
    models = {result.model for result in evaluation.results if result.model}
    if design:
        agents |= {agent.name for agent in design.agents}
        for name, identity in (*design.models.items(), *design.judges.items(), *design.users.items()):
            models |= {name, provider_name_in(identity)}
    names = {agent: public_name(agent) for agent in agents if ":" in agent}
    return names | {model: _public_model(model) for model in models if PATH.search(model)}


def _public_model(path: str) -> str:
    last_step = re.split(r"[/\\]", path.rstrip("/\\"))[-1]
    return f"{last_step}-{hashlib.sha256(path.encode()).hexdigest()[:6]}"


def _design(design: Design | None) -> Design | None:
    return design and design.with_changes(
        image=None, sandbox="", conditions={}, grader_conditions=None, hosts=[], grader_hosts=[]
    )


def _result(result: Result) -> Result:
    found = result.soundness
    return result.with_changes(
        # Why a task did not run may begin with its path.
        problems=[] if result.is_unrun_task else [_without_quotation(problem) for problem in result.problems],
        details=result.details and result.details.with_changes(hosts=[]),
        soundness=found and Soundness(finding=found.finding, reason=found.reason and _without_quotation(found.reason)),
    )


def _notice(notice: Notice) -> Notice:
    causes = [] if notice.kind == "failed" else [_without_quotation(cause) for cause in notice.causes]
    return notice.with_changes(causes=causes, output=None, command=None)


def _without_quotation(message: str) -> str:
    return message.partition(":")[0].removesuffix(", such as")
