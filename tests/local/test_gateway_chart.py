"""What the chart gives the gateway's replicas, as they read it."""

import json
import subprocess

import yaml

from harness.release import CHART
from harness.tools import environment
from skilltrial.cluster.replicas import PROBE_PORT
from skilltrial_gateway.live_models import LiveModels

LUNA = {
    "model": "luna",
    "baseUrl": "http://models:8000/v1",
    "apiKeySecret": {"name": "provider"},
    "headerSecrets": {"X-Pass": {"name": "company", "key": "pass"}},
    "namespaces": ["team-*"],
}
KEYLESS = {"model": "qwen", "baseUrl": "http://vllm:8000/v1"}


def render(**models):
    command, values = ["helm", "template", "st", CHART, "--values=-"], json.dumps({"models": models})
    done = subprocess.run(command, input=values, env=environment(), capture_output=True, text=True, check=True)
    return {(d["kind"], d["metadata"]["name"]): d for d in yaml.safe_load_all(done.stdout) if d}


def readable_secrets(documents):
    rules = documents["Role", "st-gateway"]["rules"]
    return [rule["resourceNames"] for rule in rules if rule["resources"] == ["secrets"]]


async def test_a_replica_can_read_the_keys_of_its_models_and_no_other_secret():
    documents = render(luna=LUNA)

    class Api:
        async def document(self):
            return documents["ConfigMap", "st-gateway"]["data"]["settings.json"]

        async def secret(self, name):
            return {"provider": {"key": b"a-key"}, "company": {"pass": b"a-pass"}}[name]

    await (models := LiveModels(Api())).reload()
    await models.routes["luna"].close()
    assert models.why_unusable("luna") is None
    assert readable_secrets(documents) == [["company", "provider"]]
    assert readable_secrets(render(qwen=KEYLESS)) == []  # A rule without names would open every Secret.


def test_a_change_of_models_or_keys_restarts_no_replica_and_a_drain_leaves_one():
    documents = render(qwen=KEYLESS)
    assert documents["Deployment", "st-gateway"] == render(qwen=KEYLESS, luna=LUNA)["Deployment", "st-gateway"]
    assert documents["Deployment", "st-gateway"]["spec"]["replicas"] == 2
    assert documents["PodDisruptionBudget", "st-gateway"]["spec"]["maxUnavailable"] == 1


def test_only_the_trials_own_policy_closes_the_port_that_they_try():
    documents = render(qwen=KEYLESS)
    from_trials = documents["NetworkPolicy", "st-gateway"]["spec"]["ingress"][0]
    (to_gateway,) = documents["NetworkPolicy", "gateway-only"]["spec"]["egress"]
    assert from_trials["from"] == [{"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "st-trials"}}}]
    assert [port for port in from_trials["ports"] if port not in to_gateway["ports"]] == [
        {"protocol": "TCP", "port": PROBE_PORT}
    ]
