"""A study's findings, as much of them as a status holds."""

from skilltrial.cluster.status import EvaluationStatus, Status, Summary, SweepStatus
from skilltrial.evaluation.gate import GateDecision
from skilltrial.reports.figures import dollars, points
from skilltrial.reports.studies import page_of
from skilltrial.studies.improving.results import Improvement, ImprovementFigures
from skilltrial.studies.routing.results import Routing
from skilltrial.studies.stored import Study
from skilltrial_operator.reconciling.conditions import first_problems, in_phase, with_gate

PATCH_CHARACTERS = 8000


def concluded(before: Status, generation: int, study: Study) -> Status:
    status = before.with_changes(cost_usd=study.cost_usd, problems=first_problems(study.problems, "the report"))
    verdict, decision = _verdict(study) + (" (synthetic)" if study.synthetic else ""), None
    summary = Summary(progress=before.summary.progress, verdict=verdict, cost=dollars(study.cost_usd))
    if isinstance(study, Routing):
        assert isinstance(status, SweepStatus)
        status = status.with_changes(routing=study.agents, summary=summary)
        decision = GateDecision(study.gate_failures, study.gate_gaps) if study.new_skills else None
    else:
        assert isinstance(status, EvaluationStatus)
        status = status.with_changes(improvement=_figures(study), summary=summary.with_changes(lift=str(study.gain)))
    status = in_phase(status, before, generation, "Complete", "Measured", page_of(study).headline, study.origin)
    return with_gate(status, before, decision)


def _verdict(study: Study) -> str:
    if isinstance(study, Routing):
        return "recall " + ", ".join(points(agent.recall) for agent in study.agents)
    return study.outcome


def _figures(improvement: Improvement) -> ImprovementFigures:
    figures = {name: getattr(improvement, name) for name in ImprovementFigures.model_fields}
    is_long = len(improvement.patch or "") > PATCH_CHARACTERS
    return ImprovementFigures.model_validate(figures | ({"patch": None} if is_long else {}))
