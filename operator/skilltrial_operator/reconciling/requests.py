"""What a resource asks for, in the form in which its status remembers it."""

import json

from pydantic import ValidationError

from skilltrial.cluster.kinds import RERUN, RETRY, SWEEP
from skilltrial.cluster.kubernetes_api import Json
from skilltrial.cluster.status import Observed
from skilltrial.cluster.sweep_spec import SweepSpec
from skilltrial.model.specs import EvaluationSpec
from skilltrial.util.schema import fingerprint
from skilltrial_operator.settings import Settings

MAX_ANNOTATION_CHARACTERS = 64


class Request:
    """Of one version of a resource."""

    def __init__(self, body: Json) -> None:
        self._namespace = body["metadata"]["namespace"]
        self.rerun, self.retry = annotations_of(body)
        try:
            spec = (SweepSpec if body["kind"] == SWEEP.name else EvaluationSpec).model_validate(body["spec"])
        except ValidationError:  # Its reconciler says why.
            self._method, measured = None, body["spec"]
        else:
            self._method, measured = spec.template if isinstance(spec, SweepSpec) else spec, spec.measured
        self.spec = fingerprint(json.dumps(measured, sort_keys=True))

    def is_for_new_run(self, observed: Observed | None) -> bool:
        """Removing an annotation asks for nothing."""
        return observed is None or self.spec != observed.spec or self.rerun not in (None, observed.rerun)

    def is_for_retry(self, observed: Observed | None) -> bool:
        return observed is not None and self.retry not in (None, observed.retry)

    def settings_digest(self, settings: Settings) -> str | None:
        return settings.digest(self._namespace, self._method) if self._method else None

    def as_observed(self, settings: Settings) -> Observed:
        return Observed(spec=self.spec, settings=self.settings_digest(settings), rerun=self.rerun, retry=self.retry)


def annotations_of(body: Json) -> list[str | None]:
    values = ((body["metadata"].get("annotations") or {}).get(name) for name in (RERUN, RETRY))
    return [fingerprint(value) if value and len(value) > MAX_ANNOTATION_CHARACTERS else value for value in values]
