"""Upgrades. They come last, because they leave the release with another key, image and store."""

import itertools
import json
import time
from datetime import datetime

import pytest

from harness.cluster import eventually
from harness.faults import evict, is_served_by, serving_replicas
from harness.ledger import spend_on_cluster
from harness.release import CHART, NAME, STAND_INS, SYSTEM, resource
from harness.scripted_model import KEY
from harness.skills import cases, skill_files

NEW_KEY = "rotated-provider-key"
LONG_TRIAL_SECONDS = 180
MAX_PAUSE_SECONDS = 10
# The first two calls are cheap, so admission expects the rest to be, and only the gateway can hold the cap.
ENDLESS = """command:exec python3 -S -c '
import json, os, socket, time
host, port = os.environ["ANTHROPIC_BASE_URL"][7:].split(":")
body = json.dumps({"messages": [{"role": "user", "content": "[[tokens: 200]] [[sleep: 0.5]]"}]})
head = f"POST /v1/chat/completions HTTP/1.0\\r\\nx-api-key: %s\\r\\nContent-Length: {len(body)}\\r\\n\\r\\n"
while True:
    line = socket.create_connection((host, int(port)))
    line.sendall((head % os.environ["OPENAI_API_KEY"] + body).encode())
    if int(line.makefile().read().split("scripted_")[1].split(chr(34))[0]) <= LAST_CHEAP_CALL: break
    time.sleep(1)
'"""


def use_key(release, key):
    """The old key is revoked as soon as the Secret has the new one."""
    release.ask_model(f"keys/{KEY},{NEW_KEY}")
    release.cluster.apply(resource("Secret", "provider", SYSTEM, stringData={"key": key}))
    release.ask_model(f"keys/{key}")


def upgrade(release, team, replaces_image):
    """A new image replaces every service. The short form spares the slow starts of Ray and the store."""
    if replaces_image:
        cluster, retagged = release.cluster, "localhost/upgraded:later"
        for old, new in {cluster.image: retagged, cluster.trial_image: f"{retagged}-trial"}.items():
            cluster.run_on_node("ctr", "--namespace", "k8s.io", "images", "tag", "--force", old, new)
        release.values["image"] = dict(zip(("repository", "tag"), retagged.split(":"), strict=True))
    for service in ("gateway", "operator"):
        release.values.setdefault(service, {})["podAnnotations"] = {"upgraded": team.namespace}
    release.values["watchNamespaces"] = [team.namespace]
    release.upgrade()
    operator = f"--as=system:serviceaccount:{SYSTEM}:{NAME}-operator"
    answer = release.cluster.kubectl("auth", "can-i", "get", "configmaps", "-n", "default", operator, check=False)
    assert answer == "no\n"


def add_model(release, name, model):
    """Helm is given only the change, as in the manual."""
    release.values["models"][name] = model
    command = ["helm", "upgrade", NAME, CHART, "-n", SYSTEM, "--reset-then-reuse-values", "-f", "-", "--wait"]
    release.cluster.run(*command, stdin=json.dumps({"models": {name: model}}))


def uids(pods):
    return {pod["metadata"]["uid"] for pod in pods}


def longest_pause(pods):
    """Between two new pods: its whole seconds, and when it began."""
    moments = sorted(datetime.fromisoformat(pod["metadata"]["creationTimestamp"]) for pod in pods)
    return max(((later - earlier).total_seconds(), earlier) for earlier, later in itertools.pairwise(moments))


@pytest.mark.timeout(1200)
def test_an_upgrade_a_new_key_a_new_model_and_evictions_repeat_no_trial_and_stop_no_admission(
    release, team, history, remote_hold, request
):
    is_long, before = request.config.getoption("--long"), release.model_totals()

    def pods_of(name):
        return [pod for pod in history.created if pod["metadata"]["labels"].get("skilltrial.dev/evaluation") == name]

    def start_long_trials(name, model, held):
        """Each waits in its first call, and makes another afterwards."""
        files = skill_files(cases(1, f"{remote_hold.direction} [[run: true]]"), name)
        team.submit(name, files, agents=[{"name": "builtin", "model": model}], limits={"timeoutSeconds": 1200})
        eventually(lambda: remote_hold.waiting == held)

    def admission_goes_on():
        count = len(pods_of("steady"))
        eventually(lambda: len(pods_of("steady")) > count)

    def spend():
        bill = spend_on_cluster(release, "--namespace", team.namespace)
        return bill["total"]["spentUsd"], bill["total"]["unknownUsd"], bill["reservedUsd"]

    start_long_trials("first", "scripted", held=2)
    first_replicas = serving_replicas(release)
    assert [sum(is_served_by(pod, replica) for pod in pods_of("first")) for replica in first_replicas] == [1, 1]
    steady = skill_files(cases(200, "[[sleep: 0.5]]", ["Gives '4711'"]), "steady")
    team.submit("steady", steady, attempts=3, budget={"concurrency": 2, "usd": 20})
    admission_goes_on()

    release.cluster.kubectl("delete", "service", f"{NAME}-gateway", "-n", SYSTEM)  # The upgrade makes a new one.
    upgrade(release, team, replaces_image=is_long)
    replicas = serving_replicas(release)
    release.cluster.apply(resource("Secret", "second", SYSTEM, stringData={"key": NEW_KEY}))
    use_key(release, NEW_KEY)
    add_model(release, "added", release.values["models"]["scripted"] | {"apiKeySecret": {"name": "second"}})
    start_long_trials("second", "added", held=4)
    last_began_at = time.monotonic()
    assert uids(serving_replicas(release)) == uids(replicas)
    for replica in replicas:
        evict(release.cluster, replica)
        admission_goes_on()
    serving_replicas(release)
    time.sleep(max(last_began_at + is_long * LONG_TRIAL_SECONDS - time.monotonic(), 0))
    remote_hold.release()

    statuses = [team.wait("first"), team.wait("second")]
    team.edit("steady", suspend=True)
    statuses.append(team.until("steady", lambda s: s["phase"] == "Suspended" and not s["trials"]["judging"]))
    graded = [status["trials"]["graded"] for status in statuses]
    assert [len(pods_of(name)) for name in ("first", "second", "steady")] == graded == [2, 2, graded[2]]
    assert [status["results"][0]["failedTries"] for status in statuses] == [[]] * 3
    judge_calls = {judge["model"]: judge["calls"] for judge in statuses[2]["results"][0]["judgeSpend"]}
    assert judge_calls["scripted"] == graded[2] + 1  # One call classes the checks.
    billed, (pause, paused_at) = release.billed_since(before), longest_pause(pods_of("steady"))
    print(f"{sum(graded)} trials, billed ${billed:.6f}; admission paused for at most {pause:.0f} s, at {paused_at:%T}")
    eventually(lambda: not uids(release.pods("gateway")) & uids([*first_replicas, *replicas]))
    assert sum(status["costUsd"] for status in statuses) == pytest.approx(billed, abs=1e-5)
    eventually(lambda: spend() == (pytest.approx(billed, abs=1e-6), 0, 0), seconds=60)
    log = release.cluster.kubectl("logs", "-n", SYSTEM, f"deploy/{NAME}-operator").splitlines()
    entries = [(entry.get("evaluation"), entry.get("condition")) for entry in map(json.loads, log)]
    assert (f"{team.namespace}/second", "Complete") in entries
    assert not is_long or pause < MAX_PAUSE_SECONDS


def test_values_switch_to_an_outside_bucket(release, team):
    cluster, login = release.cluster, {"AWS_ACCESS_KEY_ID": "outsider", "AWS_SECRET_ACCESS_KEY": "outside-secret"}
    server = "MINIO_ROOT_USER=outsider MINIO_ROOT_PASSWORD=outside-secret MINIO_UPDATE=off minio server /tmp/s3"
    release.on_servers("sh", "-c", f"mkdir -p /tmp/s3/outside; {server} > /tmp/s3.log 2>&1 &")
    cluster.apply(resource("Secret", "outside", SYSTEM, stringData=login))
    store = {
        "url": "s3://outside/trials",
        "endpoint": f"http://servers.{STAND_INS}:9000",
        "credentialsSecret": "outside",
    }
    release.values |= {"store": store, "concurrency": 64, "watchNamespaces": []}
    release.upgrade()
    assert f"{NAME}-s3" not in cluster.kubectl("get", "statefulsets", "-n", SYSTEM)
    team.submit("outside", skill_files(cases(1)))
    folder = team.wait("outside")["trialStore"].removeprefix("s3://")
    assert len(release.on_servers("ls", f"/tmp/s3/{folder}/grades").split()) == 2


def test_agents_that_call_without_end_never_pass_the_cap_even_across_kills(release, team, request):
    agents, before = 64 if request.config.getoption("--long") else 16, release.model_totals()
    cap = agents / 16
    agent = {"name": ENDLESS.replace("LAST_CHEAP_CALL", str(before["requests"] + 2)), "model": "scripted"}
    team.submit("endless", skill_files(cases(40)), agents=[agent], budget={"concurrency": agents, "usd": cap})
    eventually(lambda: sum(pod["status"]["phase"] == "Running" for pod in team.pods()) == agents, every=2)
    in_flight = release.billed_since(before)
    eventually(lambda: release.billed_since(before) > in_flight + cap / 8)
    assert release.billed_since(before) < 0.7 * cap
    release.kill("gateway")
    release.kill("operator")
    at_the_kill = release.billed_since(before)
    status = team.wait("endless", "BudgetExhausted", seconds=400)
    print(f"billed {at_the_kill:.4f} at the kill and {release.billed_since(before):.4f} in all, of {cap}")
    assert at_the_kill + cap / 4 < release.billed_since(before) <= cap
    assert status["results"][0]["pairs"] == 1
