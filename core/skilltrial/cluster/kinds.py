"""The names of the custom resources."""

from typing import NamedTuple

GROUP, VERSION = "skilltrial.dev", "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
# Labels of the evaluations that a sweep owns.
SWEEP_NAME, SWEEP_UID, SWEEP_RUN = f"{GROUP}/sweep", f"{GROUP}/sweep-uid", f"{GROUP}/sweep-run"
# Annotations. A new value begins a new run, or has the current one try its failed and lost work again.
RERUN, RETRY = f"{GROUP}/rerun", f"{GROUP}/retry"


class ResourceKind(NamedTuple):
    name: str
    plural: str
    short_name: str


EVALUATION = ResourceKind("SkillEvaluation", "skillevaluations", "skeval")
SWEEP = ResourceKind("SkillSweep", "skillsweeps", "sksweep")
KINDS = SWEEP, EVALUATION


def as_label(name: str) -> str:
    return name[:63].rstrip("-.")
