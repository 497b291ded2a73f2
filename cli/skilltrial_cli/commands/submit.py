"""The `submit` command."""

import base64
import contextlib
import re
import secrets
import shlex
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from skilltrial.cluster import upload
from skilltrial.cluster.kinds import API_VERSION, EVALUATION, GROUP, SWEEP, SWEEP_UID, ResourceKind
from skilltrial.cluster.status import EvaluationStatus, Status
from skilltrial.cluster.sweep_spec import SweepSpec
from skilltrial.errors import Blocked, InputError
from skilltrial.evaluation.changes import describe
from skilltrial.evaluation.summary import SkillOutcome, Summary
from skilltrial.model.phases import AT_REST, Problem, Reason
from skilltrial.model.specs import EvaluationSpec
from skilltrial.store.cluster.address import ClusterAddress
from skilltrial.util.kubectl import Json, Kubectl
from skilltrial.util.schema import explain
from skilltrial_cli.cluster.reading_back import Reports, next_commands
from skilltrial_cli.cluster.referenced import folder_of_all
from skilltrial_cli.cluster.upload import TOP, gather
from skilltrial_cli.output import terminal
from skilltrial_cli.output.results import show_evaluation
from skilltrial_local.evaluation import Evaluation, TrialCounts, evaluation_of, not_run
from skilltrial_local.options import (
    NAMED_MODELS,
    AgentOptions,
    BudgetOptions,
    DesignOptions,
    GateOptions,
    ModelOptions,
    SkillOptions,
)

UPLOAD_OF = f"{GROUP}/upload-of"
PUSH = re.compile(r"--push [\w.:/-]+(?=`, and then)")  # The operator does not know the path on this machine.
POLL_SECONDS = 1
UNREACHABLE_SECONDS = 300  # It gives up when the cluster has not answered for so long.


class SubmitOptions(SkillOptions, AgentOptions, ModelOptions, DesignOptions, BudgetOptions, GateOptions):
    # The cluster defines its own models and images.
    NOT_FROM_PROJECT = frozenset({*ModelOptions.model_fields, NAMED_MODELS, "image"}) - {
        "models",
        "judge_models",
        "user_model",
    }
    profile: str = "default"
    image: str | None
    validates: bool = True
    dedup: bool = False
    fresh: bool
    retry_lost: bool
    context: str | None
    namespace: str | None
    name: str | None
    ttl: int | None
    outputs: tuple[Path, ...] = ()


def submit_command(as_json: bool, **given: Any) -> int:
    options = SubmitOptions.of(**given)
    (path,) = options.paths
    files, places, unreadable = gather(path, options.datasets)
    if not places:
        raise InputError("; ".join(list(unreadable.values())[:5]))
    parts = upload.pack(files)
    words = re.findall(r"[a-z0-9]+", path.resolve().name.lower()[:50]) or ["skills"]
    name = options.name or "-".join([*words, secrets.token_hex(3)])
    source = {"name": f"{name[:200].rstrip('-.')}-{secrets.token_hex(4)}", "parts": len(parts)}
    kind, spec = _spec(options, source, places)
    kubectl = Kubectl(options.context, options.namespace)
    address = ClusterAddress(kubectl.namespace, options.context)
    reports = Reports(options.outputs, options, address) if options.outputs else None
    created = kubectl.create({"apiVersion": API_VERSION, "kind": kind.name, "metadata": {"name": name}, "spec": spec})
    submission = SubmittedResource(kubectl, kind, created["metadata"])
    try:
        submission.upload(str(source["name"]), parts)
        status = submission.follow()
    except KeyboardInterrupt:
        terminal.note(f"Interrupted. The work goes on; `kubectl delete {submission}` stops it.")
        raise
    if place := status.get("report") or status.get("store"):
        terminal.note(f"Stored at {place}")
    if viewer := status.get("viewer"):
        terminal.note(f"In the browser: {viewer}")
    statuses = submission.statuses(status)
    if pushing := next(filter(None, (PUSH.search(each.message or "") for each in statuses.values())), None):
        command = ["skilltrial", "build", str(path), *(f"--dataset={name}" for name in options.datasets)]
        terminal.note(f"Push the images, and then submit again: {shlex.join(command)} {pushing[0]}")
    evaluation = _evaluation(statuses, unreadable, options)
    exit_code = show_evaluation(evaluation, as_json, next_commands(statuses.values(), options.context))
    if reports:
        reports.write(place)
    return exit_code


def _evaluation(
    statuses: dict[str, EvaluationStatus], unreadable: dict[str, str], options: SubmitOptions
) -> Evaluation:
    """Both are by the path of a skill."""
    results, outcomes, notes = [], [], []
    for path, status in statuses.items():
        name = path.rpartition("/")[2]
        outcomes.append(outcome := status.outcome(name))
        causes = [outcome.problem.message] if outcome.problem else []
        for result in status.results or [not_run(name, None, [])]:
            results.append(result.with_changes(problems=[*status.problems, *result.problems, *causes]))
        if status.changes:
            notes.append(f"{name}: {describe(status.changes)}")
    for path, error in unreadable.items():
        name = path.rpartition("/")[2]
        results.append(not_run(name, None, [error]))
        outcomes.append(SkillOutcome(name, problem=Problem(reason=Reason.INVALID_INPUT, message=error)))
    counts = [status.trials for status in statuses.values()]
    ran = sum(trials.graded - trials.stored + trials.lost for trials in counts)
    trials = TrialCounts(stored=sum(trials.stored for trials in counts), ran=ran)
    return replace(evaluation_of(results, Summary(outcomes), options.gate), trials=trials, notes=notes)


def _spec(options: SubmitOptions, source: Json, places: list[str]) -> tuple[ResourceKind, Json]:
    models: list[str | None] = list(dict.fromkeys(options.models)) or [None]
    judges = list(dict.fromkeys(options.judge_models))
    names = dict.fromkeys(options.agents or ["builtin"])
    agents = [{"name": a, "model": m} for a in names for m in ([None] if a == "oracle" else models)]
    method = {
        "datasets": options.datasets,
        "agents": agents,
        "judge": {"model": next(iter(judges), None), "panel": judges[1:]},
        "user": options.user_model and {"model": options.user_model},
        "attempts": options.attempts,
        "validation": {"enabled": options.validates},
        "deduplication": {"enabled": options.dedup},
        "untilSettled": options.until_settled,
        "limits": {"timeoutSeconds": options.timeout, "tokens": options.max_tokens},
        "sandbox": {"profile": options.profile, "image": options.image},
    }
    if not options.models and any(":" not in name and name != "oracle" for name in names):
        raise InputError("--model: name one of the models that the cluster's administrator has defined")
    controls = {
        "budget": {"usd": options.max_cost} | ({"concurrency": options.concurrency} if options.concurrency else {}),
        "gate": options.gate,
        "retryLost": options.retry_lost,
        "ttlSecondsAfterFinished": options.ttl,
    }
    try:
        if len(places) == 1:
            evaluation = {
                "skill": {"upload": source | {"path": places[0]}},
                "fresh": options.fresh,
                **method,
                **controls,
            }
            return EVALUATION, EvaluationSpec.model_validate(evaluation).model_dump(mode="json", exclude_none=True)
        catalog = {
            "source": {"upload": source | {"path": folder_of_all(places, TOP)}},
            "skipUnchanged": not options.fresh,
        }
        sweep = SweepSpec.model_validate({**catalog, "template": method, **controls})
    except ValidationError as error:
        raise InputError(explain(error)) from error
    return SWEEP, sweep.model_dump(mode="json", exclude_none=True)


class SubmittedResource:
    def __init__(self, kubectl: Kubectl, kind: ResourceKind, metadata: Json) -> None:
        self._kubectl, self._kind = kubectl, kind
        self._namespace, self._name, self._uid = (metadata[key] for key in ("namespace", "name", "uid"))
        self._resource = f"{kind.plural}.{GROUP}/{self._name}"

    def __str__(self) -> str:
        return f"-n {self._namespace} {self._kind.name.lower()} {self._name}"

    def upload(self, name: str, parts: list[bytes]) -> None:
        owner = {"apiVersion": API_VERSION, "kind": self._kind.name, "name": self._name, "uid": self._uid}
        try:
            for number, part in enumerate(parts):
                metadata = {"name": f"{name}-{number}", "labels": {UPLOAD_OF: self._uid}, "ownerReferences": [owner]}
                data = {"binaryData": {upload.KEY: base64.b64encode(part).decode()}}
                self._kubectl.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, **data})
        except (Blocked, KeyboardInterrupt):
            self._kubectl.run("delete", self._resource, "--wait=false")  # it would wait for the rest forever
            raise
        terminal.note(f"Created {self._kind.name} {self._namespace}/{self._name}.")

    def follow(self) -> Json:
        """The status in which it comes to rest."""
        shown, is_uploaded = "", True
        while True:
            resource = self._read()
            status = Status.model_validate(resource.get("status", {}), extra="ignore")
            if is_uploaded and (planned := status.condition("Planned")) and planned.status == "True":
                with contextlib.suppress(Blocked):  # they go with the resource anyway
                    self._kubectl.run("delete", "configmaps", f"--selector={UPLOAD_OF}={self._uid}", "--wait=false")
                is_uploaded = False
            is_current = status.observed_generation == resource["metadata"]["generation"]
            if is_current and status.phase in AT_REST:
                return dict(resource["status"])
            message = status.message if is_current else "waiting for the operator"
            line = " ".join(filter(None, (status.phase, status.summary.progress, message)))
            if line != shown:
                terminal.note(line)
                shown = line
            time.sleep(POLL_SECONDS)

    def statuses(self, own: Json) -> dict[str, EvaluationStatus]:
        """The status of each skill's evaluation, by the skill's path. `own` is that of this resource."""
        documents = {}
        if self._kind is SWEEP:
            children = self._kubectl.get(f"{EVALUATION.plural}.{GROUP}", f"--selector={SWEEP_UID}={self._uid}")
            documents = {c["spec"]["skill"]["upload"]["path"]: c.get("status", {}) for c in children.get("items", [])}
        documents = documents or {self._name: own}
        return {path: EvaluationStatus.model_validate(documents[path], extra="ignore") for path in sorted(documents)}

    def _read(self) -> Json:
        give_up_at = time.monotonic() + UNREACHABLE_SECONDS
        while True:
            try:
                resource = self._kubectl.get(self._resource)
            except Blocked as error:
                if time.monotonic() > give_up_at:
                    raise Blocked(f"{error}. The work may go on: kubectl get {self}") from error
                time.sleep(POLL_SECONDS)
                continue
            if resource.get("metadata", {}).get("uid") != self._uid:
                raise Blocked(f"{self._kind.name} {self._name} was deleted")
            return resource
