"""Endings that the test cluster cannot bring about."""

from datetime import UTC, datetime, timedelta

import pytest

from skilltrial.cluster.installation import Profile
from skilltrial.engine.tries import MAX_INTERRUPTIONS, with_retries
from skilltrial.model.records import TRIES
from skilltrial_operator.pods.gpus import gpus_of
from skilltrial_operator.pods.state import ending_of, seconds_on_node


def pod(reason, terminated, **status):
    state = {"terminated": {"exitCode": 137, "startedAt": "2030-01-01T00:00:05Z"} | terminated}
    fields = {"phase": "Failed", "reason": reason, "startTime": "2030-01-01T00:00:00Z"}
    return {"metadata": {}, "status": fields | {"containerStatuses": [{"state": state}]} | status}


@pytest.mark.parametrize(
    ("ended", "is_the_agents"),
    [
        (pod(None, {"reason": "OOMKilled"}), True),
        (pod("Evicted", {"reason": "ContainerStatusUnknown"}), True),
        (pod("DeadlineExceeded", {"reason": "Error"}), True),
        (pod("DeadlineExceeded", {"reason": "Error", "startedAt": "2030-01-01T00:15:00Z"}), False),
        (pod(None, {"reason": "Error"}), False),
        (pod("UnexpectedAdmissionError", {"reason": "Error"}), False),
        (pod(None, {"reason": "Unknown", "exitCode": 255}), False),
        (pod("Evicted", {}, conditions=[{"type": "DisruptionTarget", "status": "True", "reason": "Pressure"}]), False),
    ],
    ids=[
        "memory",
        "own disk limit",
        "hang",
        "slow pull",
        "killed from outside",
        "rejected",
        "node restart",
        "node pressure",
    ],
)
def test_only_what_the_agent_caused_is_scored(ended, is_the_agents):
    assert (ending_of(ended).fault is None) is is_the_agents


@pytest.mark.parametrize(
    ("reason", "message", "remedy"),
    [
        ("ErrImagePull", 'failed to resolve reference "registry.example/a:1": registry.example/a:1: not found', "fix"),
        ("ImagePullBackOff", "Back-off pulling image: pull access denied, repository does not exist", "fix"),
        ("ImagePullBackOff", "Back-off pulling image: 503 Service Unavailable", "retry"),
        ("ErrImagePull", "pull QPS exceeded", None),
    ],
)
def test_an_image_that_does_not_exist_is_not_tried_again(reason, message, remedy):
    state = {"waiting": {"reason": reason, "message": message}}
    ending = ending_of(pending(state, minutes=2))
    assert (ending and ending.fault.remedy) == remedy


def pending(state, minutes):
    start = (datetime.now(UTC) - timedelta(minutes=minutes)).isoformat()
    return {"metadata": {}, "status": {"phase": "Pending", "startTime": start, "containerStatuses": [{"state": state}]}}


def test_a_pod_that_never_starts_is_given_up_long_before_its_deadline():
    creating = {"waiting": {"reason": "ContainerCreating"}}
    assert ending_of(pending(creating, minutes=2)) is None
    assert ending_of(pending(creating, minutes=60)).fault.reason == "PodDisrupted"


def disrupted(kind, reason, is_deleted=True):
    ended = pod(None, {"reason": "Error"}, conditions=[{"type": kind, "status": "True", "reason": reason}])
    return ended | {"metadata": {"deletionTimestamp": "2030-01-01T00:01:00Z"} if is_deleted else {}}


@pytest.mark.parametrize(
    ("ended", "reason", "tries"),
    [
        (disrupted("DisruptionTarget", "EvictionByEvictionAPI"), "Evicted", MAX_INTERRUPTIONS),
        (disrupted("DisruptionTarget", "DeletionByTaintManager"), "Evicted", MAX_INTERRUPTIONS),
        (disrupted("DisruptionTarget", "DeletionByPodGC"), "Evicted", MAX_INTERRUPTIONS),
        (disrupted("DisruptionTarget", "TerminationByKubelet", is_deleted=False), "Evicted", MAX_INTERRUPTIONS),
        (disrupted("DisruptionTarget", "PreemptionByScheduler"), "Preempted", MAX_INTERRUPTIONS),
        (disrupted("TerminationTarget", "WorkloadEvictedDueToPreempted"), "Preempted", MAX_INTERRUPTIONS),
        (pod(None, {"reason": "Unknown", "exitCode": 255}), "Evicted", MAX_INTERRUPTIONS),
        (None, "PodDeleted", MAX_INTERRUPTIONS),
        (pod(None, {"reason": "Error"}), "PodDisrupted", TRIES),
    ],
)
async def test_what_the_cluster_does_to_a_pod_uses_up_none_of_its_trials_tries(ended, reason, tries):
    faults = []

    async def step():
        faults.append(ending_of(ended).fault)
        return faults[-1]

    assert (await with_retries(step)).reason == reason
    assert len(faults) == tries


def test_a_pod_is_charged_from_its_placement_to_its_end_however_late_that_is_seen():
    placed = [{"type": "PodScheduled", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}]
    assert seconds_on_node(pod(None, {"finishedAt": "2020-01-01T00:02:00Z"}, conditions=placed)) == 120
    assert seconds_on_node(pending({"waiting": {}}, minutes=2)) >= 120
    assert seconds_on_node({"status": {"phase": "Pending"}}) == 0


@pytest.mark.parametrize(
    ("profile", "gpus"),
    [
        ({"resources": {"limits": {"cpu": 2, "example.com/fpga": 1, "nvidia.com/gpumem": 3000}}}, 0),
        ({"resources": {"requests": {"nvidia.com/gpu": "2"}, "limits": {"nvidia.com/gpu": 2}}}, 2),
        ({"resources": {"limits": {"nvidia.com/mig-1g.5gb": 1, "amd.com/gpu": 1, "gpu.intel.com/xe": 1}}}, 3),
        ({"pod": {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "one"}]}}, 1),
        ({"pod": {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "four"}]}, "gpus": 4}, 4),
    ],
)
def test_a_profiles_gpus_are_those_of_its_resources_and_claims(profile, gpus):
    assert gpus_of(Profile.model_validate({"image": "any"} | profile)) == gpus
