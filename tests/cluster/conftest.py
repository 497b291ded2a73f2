import json
import sys
import uuid

import pytest

from harness import pod_log
from harness.cluster import eventually, start_cluster
from harness.evaluations import Team, watching_pods
from harness.local import free_port
from harness.node import REGISTRY
from harness.prometheus import scraping_operator
from harness.release import CONTROL_HOST, MODEL_HOST, TRIALS, WILDCARD_HOST, Release, RemoteHold, resource


@pytest.fixture(scope="session")
def cluster():
    with start_cluster() as started:
        yield started


@pytest.fixture(scope="session")
def release(cluster):
    installed = Release(cluster)
    # The first release's chart takes the other values too, but has no such fields.
    registry = {"repository": f"http://{REGISTRY}/trials", "pullSecret": "registry"}
    installed.values["builds"] = {"env": {"MIRROR": "of-the-administrator"}, "resources": {"requests": {"cpu": "10m"}}}
    viewer = {"proxySecret": "viewer-proxy", "userHeader": "X-Forwarded-User"}
    installed.values["viewer"] = viewer | {"url": f"http://127.0.0.1:{free_port()}"}
    installed.values["sandbox"]["profiles"] |= {
        "with-hosts": {"hosts": [MODEL_HOST, CONTROL_HOST, WILDCARD_HOST]},
        "without-agents": {"image": cluster.small_image},
        "root": {"root": True, "registry": registry},
        "builds": {"root": True, "registry": registry | {"builds": True, "pushSecret": "registry"}},
    }
    try:
        installed.install()
        yield installed
    finally:
        print(installed.logs())
        installed.uninstall()


@pytest.fixture(scope="session")
def prometheus(release):
    with scraping_operator(release.cluster) as query:
        yield query


@pytest.fixture
def new_team(release, request):
    teams, failed_before = [], request.session.testsfailed

    def make(prefix="team"):
        teams.append(Team(release.cluster, f"{prefix}-{uuid.uuid4().hex[:8]}"))
        release.cluster.apply(resource("Namespace", teams[-1].namespace))
        return teams[-1]

    yield make
    if request.session.testsfailed > failed_before:
        print(release.logs())
    for team in teams:
        team.kubectl("delete", "skillsweeps,skillevaluations", "--all", "--ignore-not-found")
        eventually(lambda team=team: not team.pods())
        team.kubectl("delete", "namespace", team.namespace, "--wait=false")


@pytest.fixture
def team(new_team):
    return new_team()


@pytest.fixture
def remote_hold(release):
    hold = RemoteHold(release.ask_model)
    yield hold
    hold.release()


@pytest.fixture
def two_gpus(cluster):
    node = cluster.get("nodes")["items"][0]["metadata"]["name"]
    for count in ("2", None):
        gpus = {"nvidia.com/gpu": count}
        patch = json.dumps({"status": {"capacity": gpus, "allocatable": gpus}})
        cluster.kubectl("patch", "node", node, "--type=merge", f"--patch={patch}", "--subresource=status")
        if count:
            yield


@pytest.fixture
def history(release):
    with watching_pods(release.cluster) as watched:
        yield watched


@pytest.fixture
def pod_changes(cluster, tmp_path):
    if not cluster.is_nested:
        pytest.skip("faults are injected on the nested cluster's own node")
    path = tmp_path / "pods"
    with path.open("w") as log, cluster.background(sys.executable, "-I", pod_log.__file__, TRIALS, output=log):
        yield lambda: [
            (float(at), name, int(step))
            for at, name, step in map(str.split, path.read_text().split("\n")[:-1])
            if name.startswith("trial-")
        ]
