"""What a trial's pod holds and reaches, and what the operator may do."""

import json
import shlex

from harness.cluster import eventually
from harness.evaluations import evaluation
from harness.release import NAME, PYTHON, STAND_INS, SYSTEM, TRIALS, resource
from harness.scripted_model import KEY
from harness.skills import cases, skill_files


def address(cluster, namespace, service):
    return cluster.get("service", service, "-n", namespace)["spec"]["clusterIP"]


def test_a_pod_holds_no_secret_and_reaches_only_the_gateway(release, team, history):
    cluster = release.cluster
    replica = release.pods("gateway")[0]["status"]["podIP"]
    targets = {
        "gateway": (replica, 8080),
        "control": (replica, 8082),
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
    records = release.records(team.wait("look")["trialStore"] + "/executions")
    assert len(records) == 2
    for record in records.values():
        reached, environment, has_account, user = json.loads(record["report"]["answer"])
        assert reached == ["gateway"]
        assert has_account is False
        assert user == 10001
        assert "HOME=" in environment[::-1]
        assert KEY not in environment[::-1]
        assert "AWS_" not in environment[::-1]
    # A profile of this release grants root, so only its own namespace enforces `restricted`.
    assert cluster.get("namespace", TRIALS)["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] == "baseline"
    pod = resource("Pod", "trial", SYSTEM, spec=history.created[0]["spec"])
    cluster.kubectl("create", "--dry-run=server", "--filename=-", stdin=json.dumps(pod))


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
    replica = release.pods("gateway")[0]["status"]["podIP"]
    urls = [f"http://{replica}:8082/price", f"http://{replica}:8080/v1/chat/completions"]
    urls += [f"http://{NAME}-{url}" for url in (f"judge.{SYSTEM}:8000/", f"s3.{SYSTEM}:9000/skilltrial")]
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


def test_a_namespace_cannot_use_what_is_anothers(release, new_team, history):
    owner, other = new_team(), new_team()
    owner.submit("theirs", skill_files(cases(1)))
    paying = owner.sweep("paying", {"configMap": {"name": "theirs"}}, suspend=True)
    owner.wait("theirs")
    labels = eventually(lambda: [e["metadata"]["labels"] for e in owner.evaluations() if "labels" in e["metadata"]])[0]
    attempts = {
        "model": ({"agents": [{"name": "chat", "model": "reserved"}]}, "no model 'reserved'"),
        "profile": ({"sandbox": {"profile": "reserved"}}, "no sandbox profile 'reserved'"),
        "source": ({"skill": {"s3": {"url": "s3://reserved/skill"}}}, "is not an allowed source"),
        "config-map": ({"skill": {"configMap": {"name": "theirs"}}}, "there is no ConfigMap"),
        "results": ({"reuse": {"evaluation": "theirs", "trials": "all"}}, "theirs"),
    }
    for name, (spec, _) in attempts.items():
        other.submit(name, skill_files(cases(1)), **spec)
    forged = evaluation("budget", other.namespace)
    forged["metadata"]["labels"] = labels
    release.cluster.apply(forged)
    for name, (_, cause) in attempts.items():
        assert cause in other.failure(name)["message"]
    assert "no longer exists" in other.wait("budget", "Failed")["message"]
    assert len(history.created) == 2
    assert owner.status(paying)["skills"]["total"] == 1


def test_ray_refuses_a_client_without_its_token(release):
    script = """
import glob, os, re, grpc
from ray.core.generated import gcs_service_pb2 as messages, gcs_service_pb2_grpc as services
lines = b" ".join(open(name, "rb").read() for name in glob.glob("/proc/[0-9]*/cmdline")).decode()
nodes = services.NodeInfoGcsServiceStub(grpc.insecure_channel(re.search(r"--gcs-address=([0-9.:]+)", lines)[1]))
for headers in ([], [("authorization", "Bearer " + os.environ["RAY_AUTH_TOKEN"])]):
    print(nodes.GetClusterId.future(messages.GetClusterIdRequest(), 10, headers).code().name)"""
    said = release.cluster.kubectl("exec", "-n", SYSTEM, f"deploy/{NAME}-judge", "--", PYTHON, "-c", script)
    assert said.split() == ["UNAUTHENTICATED", "OK"]
