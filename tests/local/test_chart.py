"""The chart's switches. The cluster tests install it."""

import json
import subprocess

import pytest
import yaml

from harness.chart import ONE_MODEL, helm_template, render
from harness.docs import blocks
from harness.release import CHART
from harness.tools import REPOSITORY, environment


def test_a_model_is_all_that_it_needs_and_only_the_gateway_gets_the_key():
    documents, installation = render({})
    assert {("StatefulSet", "st-s3"), ("Deployment", "st-judge")} <= set(documents)
    assert [key for key, document in documents.items() if '"name": "anthropic"' in str(document)] == [
        ("ConfigMap", "st-gateway")
    ]
    assert installation.models["sonnet"].api_key_env in json.dumps(documents["ConfigMap", "st-gateway"])


def test_a_profile_inherits_the_default_hosts_unless_it_names_its_own():
    profiles = {"default": {"hosts": ["API.example.test"]}, "tests": {"graderHosts": ["*"]}, "closed": {"hosts": []}}
    _, installation = render({"sandbox": {"profiles": profiles}})
    assert {name: (profile.hosts, profile.grader_hosts) for name, profile in installation.profiles.items()} == {
        "default": (["api.example.test"], []),
        "tests": (["api.example.test"], ["*"]),
        "closed": ([], []),
    }


def test_a_companys_headers_and_authorities_reach_the_gateway():
    settings = {"temperature": 0.5, "reasoningEffort": "low", "headers": {"X-Team": "docs"}}
    model = {"model": "openai/gpt-6-luna", "headerSecrets": {"X-Pass": {"name": "pass"}}, **settings}
    documents, installation = render({"models": {"luna": model}, "gateway": {"caConfigMap": "company"}})
    pod, luna = documents["Deployment", "st-gateway"]["spec"]["template"]["spec"], installation.models["luna"]
    variables = {variable["name"]: variable for variable in pod["containers"][0]["env"]}
    assert luna.request_settings == {"temperature": 0.5, "reasoning_effort": "low"}
    assert variables["SSL_CERT_FILE"]["value"] == "/etc/authorities/bundle.pem"
    assert {"name": "private-authorities", "projected": {"sources": [{"configMap": {"name": "company"}}]}} in pod[
        "volumes"
    ]


def test_an_outside_bucket_with_workload_identity_needs_no_stored_credential():
    role = {"serviceAccountAnnotations": {"eks.amazonaws.com/role-arn": "arn:aws:iam::1:role/skilltrial"}}
    documents, installation = render({"store": {"url": "s3://acme/trials"}, "operator": role, "gateway": role})
    assert installation.store == "s3://acme/trials"
    assert ("StatefulSet", "st-s3") not in documents
    for name in ("st-operator", "st-gateway"):
        assert documents["ServiceAccount", name]["metadata"]["annotations"] == role["serviceAccountAnnotations"]
        assert "AWS_ACCESS_KEY_ID" not in json.dumps(documents["Deployment", name])


def test_kuberay_replaces_the_bundled_ray():
    documents, installation = render({"judge": {"kuberay": {"enabled": True}}})
    assert ("Deployment", "st-judge") not in documents
    assert installation.judge_url == "http://st-judge-serve-svc:8000"
    (application,) = yaml.safe_load(documents["RayService", "st-judge"]["spec"]["serveConfigV2"])["applications"]
    assert application["import_path"] == "skilltrial_judge.app:build"


def test_a_profile_starts_from_the_default():
    _, installation = render({"sandbox": {"profiles": {"big": {"resources": {"limits": {"memory": "8Gi"}}}}}})
    big = installation.profiles["big"]
    assert big.network == "gateway"
    assert big.resources["limits"] == {"memory": "8Gi", "ephemeral-storage": "2Gi"}


def level_of(documents, namespace):
    return documents["Namespace", namespace]["metadata"]["labels"]["pod-security.kubernetes.io/enforce"]


def test_root_and_builds_loosen_nothing_until_a_profile_asks_for_them():
    documents, installation = render({})
    assert level_of(documents, "st-trials") == "restricted"
    assert (installation.builds, installation.profiles["default"].registry) == (None, None)
    assert "st-builds" not in json.dumps(list(documents.values()))

    registry = {"repository": "registry.test/trials", "pullSecret": "puller", "builds": True, "pushSecret": "pusher"}
    profiles = {
        "default": {"root": True, "registry": registry},
        "plain": {"root": False, "registry": {"builds": False}},
    }
    documents, installation = render({"sandbox": {"profiles": profiles}, "image": {"pullSecrets": ["own"]}})
    default, plain = installation.profiles["default"], installation.profiles["plain"]
    assert [level_of(documents, name) for name in ("st-trials", "st-builds")] == ["baseline", "privileged"]
    assert (default.root, default.registry.builds, plain.root, plain.registry.builds) == (True, True, False, False)
    assert default.pod["imagePullSecrets"] == [{"name": "own"}, {"name": "puller"}]
    assert installation.builds.pod["imagePullSecrets"] == [{"name": "own"}]
    operator = json.dumps(documents["Deployment", "st-operator"])
    assert (operator.count('"secretName": "puller"'), operator.count("pusher")) == (1, 0)
    assert f'"mountPath": "{default.registry.login_file.parent}"' in operator


def test_for_some_namespaces_it_needs_no_right_over_the_cluster():
    documents, _ = render({"watchNamespaces": ["a"], "installCrds": False, "sandbox": {"createNamespace": False}})
    for document in documents.values():
        assert document["metadata"].get("namespace")


def test_dashboards_ship_and_the_monitor_and_alerts_are_options():
    kinds = {"ServiceMonitor", "PrometheusRule"}
    documents, _ = render({})
    shipped = documents["ConfigMap", "st-dashboards"]["data"]
    assert shipped == {path.name: path.read_text() for path in (REPOSITORY / "dashboards").iterdir()}
    assert not kinds & {kind for kind, _ in documents}
    documents, _ = render({"monitoring": {"serviceMonitor": True, "alerts": True}})
    assert documents["PrometheusRule", "st"]["spec"] == yaml.safe_load((CHART / "files/alerts.yaml").read_bytes())
    assert (
        documents["ServiceMonitor", "st"]["spec"]["selector"]["matchLabels"]
        == (documents["Service", "st-operator"]["metadata"]["labels"])
    )


@pytest.mark.parametrize("values", [block for block in blocks("yaml") if block.startswith("# values.yaml")])
def test_the_values_in_the_docs_make_an_installation(values):
    _, installation = render(yaml.safe_load(values))
    assert installation.models


def test_each_alert_fires_when_it_should_and_not_before():
    subprocess.run(
        ["promtool", "test", "rules", REPOSITORY / "tests/local/alerts_test.yaml"], env=environment(), check=True
    )


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({}, "define a model"),
        ({"models": {"m": {"model": "x", "apiKey": "secret"}}}, "'apiKey' not allowed"),
        (ONE_MODEL | {"sandbox": {"profiles": {"p": {"registry": {"builds": True}}}}}, "needs registry.repository"),
        (ONE_MODEL | {"sandbox": {"profiles": {"p": {"registry": {"repository": "trials"}}}}}, "does not match"),
        (ONE_MODEL | {"image": {"digest": "latest"}}, "does not match"),
        (ONE_MODEL | {"gateway": {"nodeSelector": {}}}, "'nodeSelector' not allowed"),
        (ONE_MODEL | {"tls": {"secretName": "tls"}, "judge": {"kuberay": {"enabled": True}}}, "plain HTTP"),
        (
            ONE_MODEL | {"sandbox": {"profiles": {"p": {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}}}},
            "sandbox.profiles.p.volumes has none named data",
        ),
    ],
)
def test_bad_values_are_refused_by_helm(values, cause):
    assert cause in helm_template(values).stderr
