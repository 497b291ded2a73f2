"""The names of the page's documents, and the names by which its addresses know skills and agents."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from skilltrial.evaluation.labels import agent_label
from skilltrial.model.cells import Arm
from skilltrial.model.specs import Agent
from skilltrial.reports.model import Evaluated
from skilltrial.store import layout
from skilltrial.util.schema import fingerprint

_RESULT = r"[0-9a-f]{8}-\d{1,4}"
RESULT = re.compile(rf"results/({_RESULT})")
CHANGES = re.compile(rf"changes/({_RESULT})/({_RESULT})")
OF_TRIAL = re.compile(
    rf"(?P<kind>trials|previews|files)/(?P<result>{_RESULT})/(?P<case>\d{{1,7}})-(?P<attempt>\d{{1,7}})"
    r"-(?P<arm>with|without)(?:/(?P<file>\d{1,7}))?"
)


class SkillKey(NamedTuple):
    tenant: str
    name: str
    place: str | None

    @classmethod
    def of(cls, evaluated: Evaluated) -> "SkillKey":
        """A shared report does not say where a skill is."""
        steps = (evaluated.store or "").split("/")
        is_of_cluster = len(steps) > 4 and steps[-4] in (layout.RESOURCES, layout.EVALUATIONS_V1)
        tenant = steps[-3] if is_of_cluster else layout.LOCAL_TENANT
        return cls(tenant, evaluated.skill, evaluated.frozen.place if evaluated.frozen else None)


def skill_addresses(skills: Sequence[SkillKey]) -> list[str]:
    """Each skill's name, with its namespace if there are several, and a mark of its place if it has namesakes."""
    places: dict[tuple[str, str], set[str]] = defaultdict(set)
    for tenant, name, place in skills:
        places[tenant, name] |= {place} if place else set()
    has_several_tenants = len({skill.tenant for skill in skills} - {layout.LOCAL_TENANT}) > 1
    return [
        (f"{tenant}/" if has_several_tenants and tenant != layout.LOCAL_TENANT else "")
        + name
        + (f"~{fingerprint(place)[:4]}" if place and len(places[tenant, name]) > 1 else "")
        for tenant, name, place in skills
    ]


def agent_address(agent: Agent) -> str:
    """Two long scripts may begin alike."""
    label = agent_label(agent)
    return label if agent.name in label else f"{label} ~{fingerprint(agent.name)[:4]}"


def result_id(run_id: str, agent_position: int) -> str:
    """The position is the agent's among those of the plan."""
    return f"{run_id}-{agent_position}"


def split_result_id(result: str) -> tuple[str, int]:
    run_id, _, position = result.partition("-")
    return run_id, int(position)


def skill_document(address: str) -> str:
    return f"skills/{fingerprint(address)}"


def result_document(result: str) -> str:
    return f"results/{result}"


def changes_document(old: str, new: str) -> str:
    return f"changes/{old}/{new}"


def trial_document(result: str, case_position: int, attempt: int, arm: Arm) -> str:
    return f"trials/{result}/{case_position}-{attempt}-{arm}"


def file_documents(trial: str, position: int) -> tuple[str, str]:
    """The preview and the download of the file at this position among a trial's."""
    path = f"{trial.removeprefix('trials/')}/{position}"
    return f"previews/{path}", f"files/{path}"
