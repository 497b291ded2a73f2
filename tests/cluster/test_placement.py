"""Trials that wait: for a GPU, for quota, or in a queue."""

import base64
import json

import pytest

from harness import queue_webhook
from harness.cluster import eventually
from harness.release import PYTHON, STAND_INS, TRIALS, resource
from harness.skills import cases, skill_files

KNOWS = "cat .agents/skills/*/SKILL.md || true"


def patch(cluster, name, changes, *flags):
    cluster.kubectl("patch", *name.split(), "--type=merge", f"--patch={json.dumps(changes)}", *flags)


def most_on_nodes(history, namespace):
    placed, most = set(), 0
    for event in history.events:
        pod = event["object"]
        if pod["metadata"]["labels"]["skilltrial.dev/namespace"] == namespace and pod["spec"].get("nodeName"):
            (placed.discard if event["type"] == "DELETED" else placed.add)(pod["metadata"]["uid"])
            most = max(most, len(placed))
    return most


@pytest.mark.usefixtures("two_gpus")
def test_gpu_trials_run_two_at_a_time_beside_cpu_trials_and_survive_preemption(cluster, new_team, history):
    gpu, cpu = new_team(), new_team()
    slow = {"agents": [{"name": f"command:sleep 6; {KNOWS}"}], "limits": {"timeoutSeconds": 9}}
    gpu.submit("gpu", skill_files(cases(3)), sandbox={"profile": "gpu"}, **slow)
    waiting = gpu.until("gpu", lambda status: status["trials"]["waiting"] == 2)
    assert "Insufficient nvidia.com/gpu" in waiting["message"]
    cpu.submit("cpu", skill_files(cases(2)))
    cpu.wait("cpu")
    assert gpu.status("gpu")["trials"]["graded"] < 6

    urgent = resource("PriorityClass", cpu.namespace, value=1000) | {"apiVersion": "scheduling.k8s.io/v1"}
    wants = {"limits": {"nvidia.com/gpu": 2}}
    container = {"name": "urgent", "image": cluster.image, "command": ["sleep", "1"], "resources": wants}
    spec = {"containers": [container], "priorityClassName": cpu.namespace, "restartPolicy": "Never"}
    cluster.apply(urgent, resource("Pod", "urgent", cpu.namespace, spec=spec))
    (result,) = gpu.wait("gpu")["results"]
    cluster.kubectl("delete", "priorityclass", cpu.namespace)
    assert result["pairs"] == 3
    assert result["score"] == {"with": 1, "without": 0}
    assert most_on_nodes(history, gpu.namespace) == 2
    conditions = (c for event in history.events for c in event["object"]["status"].get("conditions", []))
    assert "PreemptionByScheduler" in {condition.get("reason") for condition in conditions}


def test_a_full_quota_is_waited_out(cluster, team):
    team.submit("first", skill_files(cases(1)), suspend=True)  # An operator's first plan needs a pod, to ask for an id.
    team.wait("first", "Planned")
    cluster.apply(resource("ResourceQuota", "none", TRIALS, spec={"hard": {"pods": "0"}}))
    try:
        eventually(lambda: cluster.get("resourcequota", "none", "-n", TRIALS)["status"].get("hard"))
        team.submit("quota", skill_files(cases(5)), limits={"timeoutSeconds": 2})
        status = team.until("quota", lambda status: status["trials"]["waiting"])
        assert "exceeded quota" in status["message"]
        assert status["trials"]["running"] == 2
    finally:
        cluster.kubectl("delete", "resourcequota", "none", "-n", TRIALS)
    assert team.wait("quota")["results"][0]["score"] == {"with": 1, "without": 0}


@pytest.fixture
def kueue(release):
    """Gates the pods that name a queue. The test itself then plays Kueue's controller."""
    names = f"-subj /CN=webhook -addext subjectAltName=DNS:servers.{STAND_INS}.svc"
    start = f"openssl req -x509 -newkey rsa:2048 -nodes {names} -keyout /tmp/key -out /tmp/certificate"
    serve = f"{PYTHON} /scripts/queue_webhook.py /tmp/certificate /tmp/key > /dev/null 2>&1 &"
    certificate = release.on_servers("sh", "-c", f"[ -e /tmp/key ] || {start}; {serve} cat /tmp/certificate")
    service = {"namespace": STAND_INS, "name": "servers", "port": queue_webhook.PORT}
    webhook = {
        "name": "queue.example.test",
        "clientConfig": {"service": service, "caBundle": base64.b64encode(certificate.encode()).decode()},
        "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}],
        "objectSelector": {"matchLabels": {"kueue.x-k8s.io/queue-name": "batch"}},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }
    configuration = resource("MutatingWebhookConfiguration", "queue", webhooks=[webhook])
    release.cluster.apply(configuration | {"apiVersion": "admissionregistration.k8s.io/v1"})
    # The webhook's server must start, and the API server learns of it through a watch.
    pod = resource("Pod", "probe", STAND_INS, spec={"containers": [{"name": "probe", "image": release.cluster.image}]})
    pod["metadata"]["labels"] = webhook["objectSelector"]["matchLabels"]
    dry_run = ["create", "--dry-run=server", "--output=json", "--filename=-"]
    eventually(lambda: "schedulingGates" in release.cluster.kubectl(*dry_run, stdin=json.dumps(pod), check=False))
    yield
    release.cluster.kubectl("delete", "mutatingwebhookconfiguration", "queue")


@pytest.mark.usefixtures("kueue")
def test_a_queued_trial_waits_visibly_and_is_not_lost_to_repeated_evictions(cluster, team):
    team.submit("queued", skill_files(cases(1)), sandbox={"profile": "queued"}, limits={"timeoutSeconds": 2})
    assert "Kueue queue batch" in team.until("queued", lambda status: status["trials"]["waiting"] == 2)["message"]
    name = f"-n {TRIALS} pod {team.pods()[0]['metadata']['name']}"
    evicted = {"type": "TerminationTarget", "status": "True", "reason": "WorkloadEvictedDueToPreempted"}
    for _ in range(4):
        eventually(lambda: len(team.pods()) == 2)
        patch(cluster, name, {"status": {"conditions": [evicted]}}, "--subresource=status")
        cluster.kubectl("delete", *name.split(), "--wait=false")
        patch(cluster, name, {"metadata": {"finalizers": None}})
    for pod in eventually(lambda: len(pods := team.pods()) == 2 and pods):
        admitted = {"metadata": {"finalizers": None}, "spec": {"schedulingGates": None}}
        patch(cluster, f"-n {TRIALS} pod {pod['metadata']['name']}", admitted)
    (result,) = team.wait("queued")["results"]
    assert result["pairs"] == 1
    assert result["score"] == {"with": 1, "without": 0}
