"""The bill and the bundled store through a reinstallation, a loss, a full disk and growth. It takes minutes."""

import base64
import contextlib
import copy
import json
import re
import shutil
import subprocess

import pytest

from harness import image
from harness.cluster import eventually
from harness.format_1 import figures_of_report
from harness.ledger import spend_on_cluster
from harness.local import COMMAND, free_port
from harness.release import CHART, NAME, SYSTEM, resource
from harness.skills import cases, skill_files

STORE = "s3://skilltrial/results"
FILL = """
for size in (2**21, 2**17, 1):
    try:
        while True:
            out = (out or 0) + 1
            s3.put_object(Bucket='skilltrial', Key=f'filling/{out}', Body=bytes(size))
    except s3.exceptions.ClientError:
        pass
"""


@pytest.fixture
def values(release):
    """The release's, for a test to change."""
    before = copy.deepcopy(release.values)
    yield release.values
    release.values = before
    release.upgrade()


def from_outside(release, *arguments):
    """`skilltrial` on an administrator's machine, as the docs have it."""
    cluster, port = release.cluster, free_port()
    secret = cluster.kubectl("-n", SYSTEM, "get", "secret", f"{NAME}-internal", "-o", "jsonpath={.data.s3}")
    access = [f"AWS_ENDPOINT_URL=http://127.0.0.1:{port}", "AWS_ACCESS_KEY_ID=skilltrial"]
    access.append(f"AWS_SECRET_ACCESS_KEY={base64.b64decode(secret).decode()}")
    line = ["env", *access, COMMAND, *arguments, "--json", "--store", STORE]
    forward = ["kubectl", "port-forward", "-n", SYSTEM, f"service/{NAME}-s3", f"{port}:9000"]
    with cluster.background(*forward, output=subprocess.PIPE) as process:
        assert process.stdout.readline()
        return json.loads(cluster.run(*line).stdout)


def test_a_reinstallation_and_another_period_change_no_bill(release, new_team, prometheus, values):
    team, before = new_team("metered"), release.model_totals()
    team.submit("demo", skill_files(cases(2)))
    team.wait("demo")
    billed = pytest.approx(release.billed_since(before))
    release.cluster.run("helm", "uninstall", NAME, "-n", SYSTEM, "--wait")
    values["namespaceBudgets"][1]["period"] = "week"
    release.upgrade()
    release.enforce_policy()
    eventually(lambda: prometheus(f'skilltrial_namespace_charged_usd{{namespace="{team.namespace}"}}') == [billed])
    bill = spend_on_cluster(release, "--namespace", team.namespace)
    assert (bill["total"]["spentUsd"], bill["total"]["unknownUsd"], bill["reservedUsd"]) == (billed, 0, 0)


def test_an_emptied_store_renews_no_cap_is_restored_and_says_when_it_is_full(
    release, new_team, prometheus, values, remote_hold, tmp_path
):
    team, rationed, before = new_team(), new_team("rationed"), release.model_totals()
    team.submit("demo", skill_files(cases(1)))
    rationed.submit("demo", skill_files(cases(20)))
    team.wait("demo")
    rationed.wait("demo", "BudgetExhausted")
    rationed.kubectl("delete", "skillevaluation", "demo")
    both = f'{{namespace=~"{team.namespace}|{rationed.namespace}"}}'
    billed = [pytest.approx(release.billed_since(before))]
    eventually(lambda: prometheus(f"sum(skilltrial_spend_usd{both})") == billed)
    report = figures_of_report(from_outside(release, "report", f"{team.namespace}/demo"))
    from_outside(release, "backup", tmp_path / "backup")

    size = 16 * 2**20 + 2 * sum(8192 + path.stat().st_size for path in tmp_path.rglob("*.*"))
    disk = {"volumes": [{"name": "small", "emptyDir": {"medium": "Memory", "sizeLimit": str(size)}}]}
    values["store"] = {"bundled": disk | {"volumeMounts": [{"name": "small", "mountPath": "/data/minio"}]}}
    release.upgrade()
    eventually(lambda: prometheus(f"sum(skilltrial_ledger_lost_usd{both})") == billed)
    release.restart("gateway")
    rationed.submit("again", skill_files(cases(20)))
    rationed.wait("again", "BudgetExhausted")
    assert release.billed_since(before) <= team.status("demo")["costUsd"] + values["namespaceBudgets"][0]["usd"]

    from_outside(release, "restore", tmp_path / "backup")
    assert figures_of_report(from_outside(release, "report", f"{team.namespace}/demo")) == report
    eventually(lambda: prometheus(f"sum(skilltrial_ledger_lost_usd{both})") == [0])

    team.submit("late", skill_files(cases(1, remote_hold.direction)))
    eventually(lambda: remote_hold.waiting == 2)
    release.with_s3(FILL, None)
    remote_hold.release()
    assert f"the store {STORE} is full" in team.failure("late")["message"]
    eventually(lambda: not team.pods() and prometheus("skilltrial_slots_used") == [0])
    assert from_outside(release, "prune", "--apply")["applied"]
    release.with_s3("[s3.delete_object(Bucket='skilltrial', Key=f'filling/{n}') for n in (1, 2, 3)]", None)
    team.wait("late", seconds=200)
    billed = [pytest.approx(release.billed_since(before))]
    eventually(lambda: prometheus(f"sum(skilltrial_spend_usd{both})") == billed)


@contextlib.contextmanager
def growing_volume(cluster, name):
    kind = resource("StorageClass", name, provisioner="none.test/none", allowVolumeExpansion=True)
    spec = {"capacity": {"storage": "20Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/absent"}}
    volume = resource("PersistentVolume", name, spec=spec | {"storageClassName": name})
    cluster.apply(kind | {"apiVersion": "storage.k8s.io/v1"}, volume)
    try:
        yield
    finally:
        cluster.kubectl("delete", f"storageclass/{name}", f"persistentvolume/{name}", "--wait=false")


def with_the_store_alone(chart, folder):
    shutil.copytree(chart, folder)
    for template in (folder / "templates").glob("[!_]*"):
        if template.name != "s3.yaml":
            template.unlink()
    return folder


@pytest.mark.parametrize("first_commit", [None, "48de90f"])
def test_the_size_can_be_raised(cluster, team, tmp_path, first_commit):
    def upgrade(chart, size):
        line = ["helm", "upgrade", "--install", "st", chart, "-n", team.namespace, "--set=models.m.model=m"]
        bundled = f"--set=store.bundled.size={size},store.bundled.storageClass={team.namespace}"
        return cluster.run(*line, bundled, "--set=image.tag=absent", check=False)

    def claim():
        return next(iter(cluster.get("persistentvolumeclaims", "-n", team.namespace)["items"]), {})

    chart = first = with_the_store_alone(CHART, tmp_path / "chart")
    if first_commit:
        (tmp_path / "old").mkdir()
        old = image.check_out(first_commit, tmp_path / "old") / "helm/skilltrial"
        first = with_the_store_alone(old, tmp_path / "first")
    with growing_volume(cluster, team.namespace):
        assert upgrade(first, "10Gi").stderr == ""
        eventually(lambda: claim().get("status", {}).get("phase") == "Bound")
        assert upgrade(chart, "10Gi").stderr == ""
        if first_commit:
            cluster.run("sh", "-c", re.search("try again: (.*)", upgrade(chart, "50Gi").stderr)[1])
        assert upgrade(chart, "50Gi").stderr == ""
        assert claim()["spec"]["resources"]["requests"] == {"storage": "50Gi"}
