"""What a profile gives a trial's pod, and which image that runs in."""

import pytest

from harness.fake_cluster import NAMESPACE, FakeCluster
from harness.skills import cases, skill_files
from skilltrial.errors import Blocked
from skilltrial_operator.evaluation import reconciler
from skilltrial_operator.pods import images, sandbox

BUILTIN = [{"name": "builtin", "model": "scripted"}]
TRIAL_IMAGE = "skilltrial:1-trial"
OWN_IMAGE = {"image": "own:1"}


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setattr(reconciler, "STATUS_SECONDS", 0.01)
    monkeypatch.setattr(images, "POLL_SECONDS", 0.01)
    cluster = FakeCluster()
    cluster.profile = cluster.settings["profiles"]["small"] = {
        "image": TRIAL_IMAGE,
        "hasReleaseImage": True,
        "fallbackImage": "skilltrial:1",
        "images": ["own:*"],
    }
    cluster.kube.image_ids |= {TRIAL_IMAGE: "sha256:trial", "skilltrial:2": "sha256:2", "own:1": "sha256:own"}
    cluster.add_files("skill", skill_files(cases(1)))
    return cluster


async def pods_of(cluster, name="demo", services="skilltrial:1", agents=BUILTIN, **options):
    """The probes and the trials' pods that a new operator creates to complete an evaluation."""
    cluster.kube.created_pods.clear()
    async with cluster.operator(services):
        await cluster.evaluate(name, agents=agents, attempts=1, sandbox={"profile": "small", **options})
        status = await cluster.at_rest(name)
    assert status["phase"] == "Complete", status
    assert status["results"][0]["failedTries"] == []
    pods = cluster.kube.created_pods
    return [[pod for pod in pods if pod["metadata"]["name"].startswith(kind)] for kind in ("image-", "trial-")]


def stalling(cluster, status_of):
    """The node gives a pod this status instead of running it, if there is one."""
    create = cluster.kube.create_pod

    async def create_pod(namespace, pod):
        if (status := status_of(pod)) is None:
            return await create(namespace, pod)
        stalled = pod | {"metadata": pod["metadata"] | {"uid": "stalled"}, "status": {"phase": "Pending", **status}}
        stalled["spec"] = pod["spec"] | {"nodeName": "node"}
        cluster.kube.pods[pod["metadata"]["name"]] = stalled
        return stalled

    cluster.kube.create_pod = create_pod


def has_image_volume(pod):
    return any("image" in volume for volume in pod["spec"].get("volumes", []))


@pytest.mark.parametrize("agent", ["builtin", "chat"])
async def test_a_new_image_of_the_services_alone_repeats_no_trial(cluster, agent):
    agents = [{"name": agent, "model": "scripted"}]
    _, trials = await pods_of(cluster, "before", agents=agents)
    assert [pod["spec"]["containers"][0]["image"] for pod in trials] == [TRIAL_IMAGE] * 2
    _, trials = await pods_of(cluster, "after", "skilltrial:2", agents)
    assert trials == []
    cluster.kube.image_ids[TRIAL_IMAGE] = "sha256:rebuilt"
    _, trials = await pods_of(cluster, "rebuilt", "skilltrial:2", agents)
    assert len(trials) == (2 if agent == "builtin" else 0)


async def test_whoever_built_only_the_services_image_gets_trials_in_that(cluster):
    missing = {"containerStatuses": [{"state": {"waiting": {"reason": "ErrImagePull", "message": "not found"}}}]}
    stalling(cluster, lambda pod: missing if pod["spec"]["containers"][0]["image"] == TRIAL_IMAGE else None)
    _, trials = await pods_of(cluster)
    assert [pod["spec"]["containers"][0]["image"] for pod in trials] == ["skilltrial:1"] * 2


async def test_a_profiles_volumes_secrets_labels_and_claims_reach_its_trials_but_no_probe_holds_a_gpu(cluster):
    cluster.profile |= {
        "labels": {"team": "docs", "skilltrial.dev/network": "open"},
        "annotations": {"owner": "ada"},
        "secretEnv": {"HF_TOKEN": {"name": "hub"}},
        "volumes": [
            {"name": "work", "persistentVolumeClaim": {"claimName": "weights"}},
            {"name": "shm", "emptyDir": {}},
        ],
        "volumeMounts": [{"name": "work", "mountPath": "/weights"}, {"name": "shm", "mountPath": "/dev/shm"}],
        "pod": {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "one-gpu"}]},
        "resources": {"limits": {"memory": "1Gi", "nvidia.com/gpu": 1}},
    }
    (probe,), (trial, _) = await pods_of(cluster)
    (container,) = trial["spec"]["containers"]
    volumes = {volume["name"]: volume for volume in trial["spec"]["volumes"]}
    mounts = {mount["mountPath"]: mount for mount in container["volumeMounts"]}
    assert volumes[mounts["/weights"]["name"]]["persistentVolumeClaim"] == {"claimName": "weights"}
    assert "emptyDir" in volumes[mounts["/workspace"]["name"]]
    assert (mounts["/weights"]["readOnly"], mounts["/dev/shm"]["readOnly"]) == (True, False)
    assert {"name": "HF_TOKEN", "valueFrom": {"secretKeyRef": {"name": "hub", "key": "key"}}} in container["env"]
    assert container["resources"]["claims"] == [{"name": "gpu"}]
    assert trial["metadata"]["labels"].items() >= {"team": "docs", "skilltrial.dev/network": "gateway"}.items()
    assert trial["metadata"]["annotations"]["owner"] == "ada"
    assert probe["spec"]["containers"][0]["resources"]["limits"] == {"memory": "1Gi"}
    assert probe["spec"]["resourceClaims"] == []

    cluster.profile["labels"]["team"] = "tools"
    assert (await pods_of(cluster, "relabelled"))[1] == []
    cluster.profile["volumes"][0]["persistentVolumeClaim"]["claimName"] = "other-weights"
    assert len((await pods_of(cluster, "remounted"))[1]) == 2


@pytest.mark.parametrize(("namespace", "queue"), [(NAMESPACE, "research"), ("another", "shared")])
async def test_a_namespaces_own_queue_replaces_the_profiles(cluster, namespace, queue):
    cluster.profile["queue"] = "shared"
    cluster.settings["namespaceBudgets"] = [{"namespaces": [namespace], "clusterQueue": "research"}]
    _, trials = await pods_of(cluster)
    assert [pod["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] for pod in trials] == [queue] * 2


@pytest.mark.parametrize(("user", "gets_account"), [(10001, False), (1000680000, True), (None, False)])
async def test_trials_run_as_any_user(cluster, user, gets_account):
    cluster.profile["userId"] = user
    (probe,), (trial, _) = await pods_of(cluster)
    for pod in (probe, trial):
        assert pod["spec"]["securityContext"].get("runAsUser") == user
        assert pod["spec"]["securityContext"]["runAsNonRoot"] is True
    mounted = [mount["mountPath"] for mount in trial["spec"]["containers"][0]["volumeMounts"]]
    assert ("/etc/passwd" in mounted) is gets_account


async def test_a_users_image_mounts_the_profiles(cluster):
    _, trials = await pods_of(cluster, **OWN_IMAGE)
    sources = [volume["image"] for pod in trials for volume in pod["spec"]["volumes"] if "image" in volume]
    assert sources == [{"reference": TRIAL_IMAGE, "pullPolicy": "IfNotPresent"}] * 2


async def test_where_admission_refuses_image_volumes_they_are_left_out(cluster):
    def refuse(pod):
        if has_image_volume(pod):
            raise Blocked('violates PodSecurity "restricted:v1.31": restricted volume types (volume "profile-image")')

    stalling(cluster, refuse)
    _, trials = await pods_of(cluster, **OWN_IMAGE)
    assert len(trials) == 2
    for spec in (pod["spec"] for pod in trials):
        mounts = [mount for each in (*spec["initContainers"], *spec["containers"]) for mount in each["volumeMounts"]]
        assert {mount["name"] for mount in mounts} == {volume["name"] for volume in spec["volumes"]}


async def test_where_a_kubelet_has_no_image_volumes_no_try_fails(cluster, monkeypatch):
    async def list_warnings(_):
        message = (
            "Unable to attach or mount volumes: unmounted volumes=[profile-image], unattached volumes=[],"
            " failed to process volumes=[profile-image]: no volume plugin matched"
        )
        return [{"involvedObject": {"uid": "stalled"}, "reason": "FailedMount", "message": message}]

    monkeypatch.setattr(sandbox, "SLOW_START_SECONDS", 0.01)
    cluster.kube.list_warnings = list_warnings
    placed = {"conditions": [{"type": "PodScheduled", "status": "True"}]}
    stalling(cluster, lambda pod: placed if has_image_volume(pod) else None)
    _, trials = await pods_of(cluster, **OWN_IMAGE)
    assert len(trials) == 2


async def test_where_a_runtime_cannot_mount_an_image_no_try_fails(cluster):
    waiting = {"reason": "CreateContainerError", "message": 'failed to generate spec: failed to mkdir ""'}
    unmounted = {"initContainerStatuses": [{"state": {"waiting": waiting}}]}
    stalling(cluster, lambda pod: unmounted if has_image_volume(pod) else None)
    _, trials = await pods_of(cluster, **OWN_IMAGE)
    assert len(trials) == 2
