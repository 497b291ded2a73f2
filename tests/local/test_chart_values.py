"""The values that a platform team sets reach every service. `cluster/other_installations.py` installs with them."""

import json
from importlib.metadata import version

import pytest

from harness.chart import ONE_MODEL, helm_template, render

DIGEST, TRIAL_DIGEST = f"sha256:{'a' * 64}", f"sha256:{'b' * 64}"
REGISTRY = {"repository": "registry.test/trials", "builds": True}
COMPANY = {
    "image": {"repository": "registry.test/st", "tag": "1", "digest": DIGEST},
    "trialImage": {"digest": TRIAL_DIGEST},
    "commonLabels": {"team": "platform"},
    "userId": 1000680000,
    "proxy": {"https": "http://proxy.test:3128", "noProxy": ["vllm.test"]},
    "tls": {"secretName": "certificate"},
    "services": {
        "pod": {"nodeSelector": {"pool": "system"}, "priorityClassName": "high"},
        "env": [{"name": "SITE", "value": "all"}],
        "volumes": [{"name": "extra", "emptyDir": {}}],
        "volumeMounts": [{"name": "extra", "mountPath": "/extra"}],
        "caConfigMap": "company",
    },
    "gateway": {
        "pod": {"priorityClassName": "highest"},
        "env": [{"name": "SITE", "value": "own"}],
        "disruptionBudget": {"maxUnavailable": "50%"},
    },
    "sandbox": {"profiles": {"default": {"registry": REGISTRY}}},
    "namespaceBudgets": [{"clusterQueue": "research"}],
    "monitoring": {"serviceMonitor": True, "alerts": True},
}


@pytest.fixture(scope="module")
def company():
    return render(COMPANY)


def pods_in(documents):
    """The template of each service's pods, by its name."""
    workloads = ("Deployment", "StatefulSet")
    return {name: document["spec"]["template"] for (kind, name), document in documents.items() if kind in workloads}


def variables_of(pod):
    listed = pod["spec"]["containers"][0]["env"]
    variables = {variable["name"]: variable.get("value") for variable in listed}
    assert len(variables) == len(listed), "server-side apply refuses a name that occurs twice"
    return variables


def volume_at(pod, path):
    """Its source, or None."""
    names = [mount["name"] for mount in pod["spec"]["containers"][0]["volumeMounts"] if mount["mountPath"] == path]
    return next((volume for volume in pod["spec"]["volumes"] if volume["name"] in names), None)


def test_rendering_twice_gives_the_same():
    first, second = (helm_template(ONE_MODEL | COMPANY).stdout for _ in range(2))
    assert "kind: Secret" in first
    assert first == second


def test_every_service_takes_the_shared_values_with_its_own_on_top(company):
    pods = pods_in(company[0])
    assert pods.keys() >= {"st-operator", "st-gateway", "st-judge", "st-s3"}
    for name, pod in pods.items():
        assert pod["spec"]["nodeSelector"] == {"pool": "system"}
        own = (pod["spec"]["priorityClassName"], variables_of(pod)["SITE"])
        assert own == (("highest", "own") if name == "st-gateway" else ("high", "all"))
        assert volume_at(pod, "/extra") == {"name": "extra", "emptyDir": {}}


@pytest.mark.parametrize(
    ("kind", "selector"), [("PodDisruptionBudget", "selector"), ("NetworkPolicy", "podSelector")], ids=str
)
def test_every_service_has_a_budget_and_a_policy_that_select_it_alone(company, kind, selector):
    documents, pods = company[0], pods_in(company[0])
    for name in pods:
        wanted = documents[kind, name]["spec"][selector]["matchLabels"].items()
        assert [other for other, pod in pods.items() if wanted <= pod["metadata"]["labels"].items()] == [name]
    assert documents["PodDisruptionBudget", "st-gateway"]["spec"]["maxUnavailable"] == "50%"


def test_common_labels_are_on_all_but_the_crds(company):
    documents, installation = company
    labelled = [*documents.values(), *pods_in(documents).values()]
    lacking = [each for each in labelled if each["metadata"].get("labels", {}).get("team") != "platform"]
    assert [each.get("kind") for each in lacking] == ["CustomResourceDefinition"] * 2
    assert installation.profiles["default"].labels == installation.builds.labels == {"team": "platform"}


def test_every_container_has_the_digest_and_the_user(company):
    documents, installation = company
    for spec in (pod["spec"] for pod in pods_in(documents).values()):
        containers = [*spec.get("initContainers", []), *spec["containers"]]
        assert {container["image"] for container in containers} == {f"registry.test/st:1@{DIGEST}"}
        assert spec["securityContext"]["runAsUser"] == COMPANY["userId"]
    profile = installation.profiles["default"]
    assert (profile.image, profile.fallback_image) == (f"registry.test/st:1-trial@{TRIAL_DIGEST}", None)
    assert profile.user_id == COMPANY["userId"]


def test_the_cluster_may_choose_the_user():
    documents, installation = render({"userId": "auto"})
    assert "runAsUser" not in json.dumps(pods_in(documents))
    assert installation.profiles["default"].user_id is None


def test_the_proxy_and_the_authorities_serve_only_calls_to_the_outside(company):
    documents, installation = company
    for name, pod in pods_in(documents).items():
        variables = variables_of(pod)
        if name in ("st-judge", "st-s3"):
            assert "HTTPS_PROXY" not in variables
            continue
        assert variables["HTTPS_PROXY"] == "http://proxy.test:3128"
        assert set(variables["NO_PROXY"].split(",")) >= {"vllm.test", "st-s3", "$(KUBERNETES_SERVICE_HOST)"}
        assert variables["AWS_CA_BUNDLE"] == variables["GIT_SSL_CAINFO"] == variables["SSL_CERT_FILE"]
    assert installation.builds.env["HTTPS_PROXY"] == "http://proxy.test:3128"
    assert installation.builds.ca_config_map == "company"
    assert "HTTPS_PROXY" not in installation.profiles["default"].env


def test_with_tls_only_the_servers_and_their_callers_hold_the_key(company):
    documents, installation = company
    pods = pods_in(documents)
    holders = {name for name, pod in pods.items() if volume_at(pod, variables_of(pod).get("SKILLTRIAL_TLS"))}
    assert holders == {"st-operator", "st-gateway", "st-judge", "st-s3"}
    assert installation.judge_url == "https://st-judge:8000"
    for name in pods.keys() - {"st-judge", "st-s3"}:
        assert variables_of(pods[name])["AWS_ENDPOINT_URL_S3"] == "https://st-s3:9000"
        assert '"key": "ca.crt"' in json.dumps(pods[name]["spec"]["volumes"])


def test_kuberay_is_left_no_probe_to_make_with_wget():
    """It adds one to a worker that has no readiness probe, and to every pod of a Ray before 2.53."""
    documents, _ = render({"judge": {"kuberay": {"enabled": True}}})
    cluster = documents["RayService", "st-judge"]["spec"]["rayClusterConfig"]
    (workers,) = cluster["workerGroupSpecs"]
    assert workers["template"]["spec"]["containers"][0]["readinessProbe"]["httpGet"]["path"] == "/-/healthz"
    assert cluster["rayVersion"] == version("ray")
    assert tuple(map(int, cluster["rayVersion"].split("."))) >= (2, 53)
