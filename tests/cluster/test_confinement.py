"""What a trial's pod holds and reaches, and what the operator may do."""

import json
import shlex

from harness.release import NAME, PYTHON, STAND_INS, SYSTEM, TRIALS
from harness.scripted_model import KEY
from harness.skills import cases, skill_files


def address(cluster, namespace, service):
    return cluster.get("service", service, "-n", namespace)["spec"]["clusterIP"]


def test_a_pod_holds_no_secret_and_reaches_only_the_gateway(release, team):
    cluster = release.cluster
    targets = {
        "gateway": (address(cluster, SYSTEM, f"{NAME}-gateway"), 8080),
        "control": (address(cluster, SYSTEM, f"{NAME}-gateway"), 8082),
        "store": (address(cluster, SYSTEM, f"{NAME}-s3"), 9000),
        "model": (address(cluster, STAND_INS, "servers"), 8000),
    }
    script = f"""
import json, os, socket
socket.setdefaulttimeout(0.5)
reached = [name for name, target in {targets}.items() if not socket.socket().connect_ex(target)]
backwards = open("/proc/1/environ").read()[::-1]  # or redaction would hide a leak
print(json.dumps([reached, backwards, os.path.exists("/var/run/secrets"), os.getuid()]))"""
    team.submit("look", skill_files(cases(1)), agents=[{"name": f"command:python3 -c {shlex.quote(script)}"}])
    records = release.records(team.wait("look")["store"] + "/executions")
    assert len(records) == 2
    for record in records.values():
        reached, environment, has_account, user = json.loads(record["report"]["answer"])
        assert (reached, has_account, user) == (["gateway"], False, 10001)
        assert [text in environment[::-1] for text in ("HOME=", KEY, "AWS_")] == [True, False, False]
    assert cluster.get("namespace", TRIALS)["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] == "restricted"


def test_where_policy_is_not_enforced_no_agent_starts_unless_the_profile_is_open(release, team):
    before = release.model_totals()["calls"]
    with release.without_policy():
        team.submit("default", skill_files(cases(1)))
        assert team.failure("default")["reason"] == "NotIsolated"
        assert release.model_totals()["calls"] == before
        team.submit("open", skill_files(cases(1)), sandbox={"profile": "open"})
        assert team.wait("open")["results"][0]["pairs"] == 1


def test_internal_services_refuse_callers_without_their_secret(release):
    script = """
import sys, urllib.error, urllib.request
for url in sys.argv[1:]:
    try:
        print(urllib.request.urlopen(url, b"{}" if "s3" not in url else None).status)
    except urllib.error.HTTPError as error:
        print(error.code)"""
    urls = [f"gateway.{SYSTEM}:8082/price", f"gateway.{SYSTEM}:8080/v1/chat/completions", f"judge.{SYSTEM}:8000/"]
    urls = [f"http://{NAME}-{url}" for url in (*urls, f"s3.{SYSTEM}:9000/skilltrial")]
    assert release.on_servers(PYTHON, "-c", script, *urls).split() == ["401", "401", "401", "403"]


def test_the_operator_can_reach_no_secret_and_holds_no_litellm(release):
    def can(*action):
        account = f"--as=system:serviceaccount:{SYSTEM}:{NAME}-operator"
        return release.cluster.kubectl("auth", "can-i", account, *action, check=False).strip()

    assert can("create", "pods", "-n", TRIALS) == "yes"
    assert can("create", "pods", "-n", SYSTEM) == can("get", "secrets", "-n", SYSTEM) == "no"
    python = ["/opt/skilltrial/operator/bin/python", "-c", "import kopf, litellm"]
    done = release.cluster.run("kubectl", "exec", "-n", SYSTEM, f"deploy/{NAME}-operator", "--", *python, check=False)
    assert "No module named 'litellm'" in done.stderr
