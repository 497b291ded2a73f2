"""However the records service ends, the cluster is not left with a dead API. `make soak` runs these."""

import json
import time

import pytest

from harness.cluster import eventually
from harness.members import Member
from harness.release import CHART, NAME, SYSTEM, resource
from harness.skills import cases, skill_files
from skilltrial.store.cluster.protocol import API_GROUP, API_VERSION, resource_path

DEPLOYMENT = ("-n", SYSTEM, f"deployment/{NAME}-records")


def availability(cluster, group=API_GROUP):
    """Empty if there is no such APIService."""
    path = "--output=jsonpath={.status.conditions[0].status}"
    return cluster.kubectl("get", "apiservice", f"{API_VERSION}.{group}", "--ignore-not-found", path)


def is_healthy(cluster, namespace):
    """Whether discovery is whole, and this namespace has finished being deleted."""
    is_left = cluster.kubectl("get", "namespace", namespace, "--ignore-not-found")
    return not is_left and cluster.run("kubectl", "api-resources", check=False).returncode == 0


def seconds_until_healthy(cluster, label, group=API_GROUP, namespace=None):
    began = time.monotonic()
    if not namespace:
        cluster.apply(resource("Namespace", namespace := "short-lived"))
    cluster.kubectl("delete", "namespace", namespace, "--wait=false")
    eventually(lambda: not availability(cluster, group), every=1)
    removed = time.monotonic() - began
    eventually(lambda: is_healthy(cluster, namespace), seconds=180, every=1)
    print(f"{label}: no APIService after {removed:.0f} s, a namespace deleted after {time.monotonic() - began:.0f} s")


@pytest.fixture(autouse=True)
def served(release):
    eventually(lambda: availability(release.cluster) == "True")


def test_reading_by_name_goes_on_through_a_rollout(release, team, tmp_path):
    for name in ("mine", "other"):
        team.submit(name, skill_files(cases(1), name))
    team.kubectl("create", "role", "one", "--verb=get", "--resource=skillevaluations", "--resource-name=mine")
    alice = Member(team, tmp_path).bind("--role=one")
    team.wait("mine"), team.wait("other")
    assert alice.command("show", f"{team.namespace}/other").returncode == 2
    old = {pod["metadata"]["uid"] for pod in release.pods("records")}
    release.cluster.kubectl("rollout", "restart", *DEPLOYMENT)
    while not old.isdisjoint(pod["metadata"]["uid"] for pod in release.pods("records")):
        assert "4711" in alice.command("show", f"{team.namespace}/mine", "--case=0").stdout


def test_the_last_replica_to_stop_takes_the_api_with_it(release):
    release.cluster.kubectl("scale", *DEPLOYMENT, "--replicas=0")
    try:
        seconds_until_healthy(release.cluster, "scaled to zero")
    finally:
        release.cluster.kubectl("scale", *DEPLOYMENT, "--replicas=2")


def test_the_operator_removes_the_api_of_replicas_that_have_died(release):
    cluster = release.cluster
    cluster.kubectl("rollout", "status", *DEPLOYMENT)
    for pod in release.pods("records"):
        assert cluster.signal(pod, "STOP")  # It stays so until the kubelet kills it, and cannot withdraw the API.
    cluster.kubectl("scale", *DEPLOYMENT, "--replicas=0")
    try:
        eventually(lambda: availability(cluster) == "False")
        seconds_until_healthy(cluster, "died")
        assert "removed the APIService" in cluster.kubectl("logs", "-n", SYSTEM, f"deployment/{NAME}-operator")
    finally:
        cluster.kubectl("scale", *DEPLOYMENT, "--replicas=2")


def test_a_release_for_some_namespaces_has_its_own_api_which_goes_with_its_namespace(release, team, tmp_path):
    cluster, group = release.cluster, f"second.second.{API_GROUP}"
    store = {"url": "s3://unused", "endpoint": f"http://{NAME}-s3.{SYSTEM}:9000", "credentialsSecret": "store"}
    values = release.values | {"watchNamespaces": [team.namespace], "store": store, "viewer": {}}
    values["records"] = {"clusterRights": True}
    templates = [f"--show-only=templates/{name}.yaml" for name in ("records", "records-rights")]
    command = ["helm", "template", "second", CHART, "-n", "second", "--values=-", *templates]
    manifests = cluster.run(*command, stdin=json.dumps(values)).stdout
    keys = dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "unused")
    cluster.apply(resource("Namespace", "second"), resource("Secret", "store", "second", stringData=keys))
    cluster.kubectl("apply", "--filename=-", stdin=manifests)
    try:
        eventually(lambda: availability(cluster, group) == "True")
        alice = Member(team, tmp_path).bind("--clusterrole=view")
        own, other = (f"--raw={resource_path(group, each)}/access" for each in (team.namespace, "default"))
        assert json.loads(alice.run("kubectl", "get", own).stdout) == {"isWholeNamespace": True}
        assert "does not serve" in alice.run("kubectl", "get", other).stderr
        seconds_until_healthy(cluster, "its own namespace deleted", group, "second")
    finally:
        cluster.kubectl("delete", "--filename=-", "--ignore-not-found", stdin=manifests)


def test_uninstalling_leaves_nothing_of_it(release):
    cluster = release.cluster
    cluster.run("helm", "uninstall", NAME, "-n", SYSTEM)
    try:
        seconds_until_healthy(cluster, "uninstalled")
        left = cluster.kubectl("get", "clusterroles,clusterrolebindings,secrets", "-n", SYSTEM, "--output=name")
        assert [name for name in left.split() if f"{NAME}-records" in name or f"{NAME}-viewer" in name] == []
    finally:
        release.upgrade()
    eventually(lambda: availability(cluster) == "True")
