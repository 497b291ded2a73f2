"""What a pod's status means for its trial."""

import os
import re
import signal
from datetime import UTC, datetime
from typing import Literal

from skilltrial.cluster.kubernetes_api import Json, condition_of
from skilltrial.model.records import EVICTED, POD_DELETED, Fault
from skilltrial.ports import PREEMPTED, SandboxExit
from skilltrial_operator.pods.image_volumes import NOT_MOUNTED, why_not_mounted
from skilltrial_operator.pods.spec import KUEUE_QUEUE, NO_USER_NAMESPACE, START_UP_SECONDS

NEVER_STARTS = frozenset({"ErrImageNeverPull", "InvalidImageName"})
MAY_START_LATER = frozenset({"ImagePullBackOff", "CreateContainerError", "CreateContainerConfigError"})
NOT_MAPPED = "NoUserNamespace"
KUBELET_RETRY_SECONDS = 90  # The kubelet's own retries get so long to start a container.
NEVER_STARTED_SECONDS = 3 * START_UP_SECONDS
NO_SUCH_IMAGE = re.compile(r"not found|manifest unknown|access denied|unauthorized|no such host", re.IGNORECASE)


def infrastructure_fault(
    reason: str, message: str, remedy: Literal["retry", "raise-cap", "fix"] = "retry"
) -> SandboxExit:
    return SandboxExit(message=message, fault=Fault(phase="setup", reason=reason, message=message, remedy=remedy))


def ending_of(pod: Json | None) -> SandboxExit | None:
    """None while the pod may still report. Its phase is no verdict: only the report says how the agent did."""
    if pod and (preemption := _preemption(pod)):
        return infrastructure_fault(PREEMPTED, f"the trial's pod was preempted: {preemption}")
    # A drain, a lost node and a node under pressure set this condition. A pod that exceeds its own limits gets none.
    if pod and (disruption := condition_of(pod, "DisruptionTarget")):
        return infrastructure_fault(EVICTED, f"the trial's pod was evicted: {_said(disruption)}")
    if pod is None or pod["metadata"].get("deletionTimestamp"):
        return infrastructure_fault(POD_DELETED, "the trial's pod was deleted")
    status = pod.get("status", {})
    if cause := why_not_mounted(pod):
        return infrastructure_fault(NOT_MOUNTED, cause)
    # The first container that has not finished its part of the start-up speaks for the pod.
    preparing = [c["state"] for c in status.get("initContainerStatuses", [])]
    states = [state for state in preparing if state.get("terminated", {}).get("exitCode") != 0]
    state: Json = next(iter([*states, *(c["state"] for c in status.get("containerStatuses", []))]), {})
    waiting, ended = state.get("waiting", {}), state.get("terminated", {})
    reason = waiting.get("reason", "")
    message = f"the trial's pod cannot start: {waiting.get('message', reason)}"
    is_final = reason in NEVER_STARTS or ("ImagePull" in reason and NO_SUCH_IMAGE.search(message))
    if is_final or (reason in MAY_START_LATER and _seconds_from_start(pod, datetime.now(UTC)) > KUBELET_RETRY_SECONDS):
        return infrastructure_fault(reason, message, "fix" if is_final else "retry")
    is_starting = status.get("phase") == "Pending" and "startTime" in status
    if is_starting and _seconds_from_start(pod, datetime.now(UTC)) > NEVER_STARTED_SECONDS:
        return infrastructure_fault("PodDisrupted", message)
    if status.get("phase") not in ("Succeeded", "Failed"):
        return None
    if states and NO_USER_NAMESPACE in ended.get("message", ""):
        return infrastructure_fault(NOT_MAPPED, NO_USER_NAMESPACE, "fix")
    return _ending_without_report(pod, state)


def _ending_without_report(pod: Json, state: Json) -> SandboxExit:
    status, ended = pod["status"], state.get("terminated", {})
    facts = (status.get("reason"), status.get("message"), ended.get("reason"), ended.get("message", "")[-500:])
    message = f"the trial's pod ended with exit code {ended.get('exitCode')}: {'; '.join(filter(None, facts))}"
    if ended.get("exitCode") == os.EX_TEMPFAIL:
        return infrastructure_fault("GatewayUnreachable", message)
    # An eviction without DisruptionTarget means that the pod overran its own disk limit.
    node_lost_it = ended.get("reason") in ("Unknown", "ContainerStatusUnknown") and status.get("reason") != "Evicted"
    # No signal from inside reaches the runner, and the kubelet gives a reason when it sends one.
    has_no_reason = ended.get("reason") == "Error" and status.get("reason") is None
    was_killed = ended.get("exitCode") == 128 + signal.SIGKILL and has_no_reason
    # A kubelet that has restarted may reject a pod that it was running.
    was_rejected = status.get("reason") not in (None, "Evicted", "DeadlineExceeded")
    if node_lost_it or was_rejected:
        return infrastructure_fault(EVICTED, message)
    # A kill may be for memory, although the runtime does not say so. So it uses up a try.
    if (status.get("reason") == "DeadlineExceeded" and _started_late(pod, state)) or was_killed:
        return infrastructure_fault("PodDisrupted", message)
    return SandboxExit(message=message)


def _started_late(pod: Json, state: Json) -> bool:
    """Whether pulling the image ate into the agent's time."""
    started = next((part["startedAt"] for part in state.values() if part.get("startedAt")), None)
    return started is None or _seconds_from_start(pod, datetime.fromisoformat(started)) > START_UP_SECONDS / 2


def _seconds_from_start(pod: Json, moment: datetime) -> float:
    return (moment - datetime.fromisoformat(pod["status"]["startTime"])).total_seconds()


def seconds_on_node(pod: Json) -> float:
    """From when it was given a node until it ended, or else until now. A short pod may never report a start."""
    status = pod.get("status", {})
    began = (condition_of(pod, "PodScheduled") or {}).get("lastTransitionTime") or status.get("startTime")
    ends = (
        container["state"].get("terminated", {}).get("finishedAt") for container in status.get("containerStatuses", [])
    )
    ended = next((datetime.fromisoformat(end) for end in ends if end), datetime.now(UTC))
    return max((ended - datetime.fromisoformat(began)).total_seconds(), 0) if began else 0


def is_placed(pod: Json) -> bool:
    return condition_of(pod, "PodScheduled") is not None


def why_waiting(pod: Json) -> str | None:
    if pod["spec"].get("schedulingGates") and (queue := pod["metadata"]["labels"].get(KUEUE_QUEUE)):
        return f"a trial's pod waits in the Kueue queue {queue}"
    unscheduled = condition_of(pod, "PodScheduled", "False")
    return f"a trial's pod is not scheduled: {_said(unscheduled)}" if unscheduled else None


def _preemption(pod: Json) -> str | None:
    """Kueue marks a pod with a condition of its own before it deletes it."""
    if (disruption := condition_of(pod, "DisruptionTarget")) and "Preemption" in disruption.get("reason", ""):
        return _said(disruption)
    eviction = condition_of(pod, "TerminationTarget")
    return _said(eviction) if eviction and eviction.get("reason", "").startswith("WorkloadEvicted") else None


def _said(condition: Json) -> str:
    return str(condition.get("message") or condition.get("reason"))
