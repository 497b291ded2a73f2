"""Other ways to install the chart. Each needs an empty cluster, so `make soak` runs them."""

import pytest
import trustme

from harness.cluster import start_cluster
from harness.docs import blocks
from harness.evaluations import Team
from harness.release import NAME, STAND_INS, SYSTEM, TRIALS, Release, resource
from harness.skills import cases, skill_files

USER = 1000680000  # OpenShift's are of this size.


@pytest.fixture
def release():
    with start_cluster() as cluster:
        release = Release(cluster)
        yield release
        print(release.logs())


def certificate_files():
    authority = trustme.CA()
    issued = authority.issue_cert("skilltrial", f"{NAME}-s3")
    files = {"tls.crt": issued.cert_chain_pems[0], "tls.key": issued.private_key_pem, "ca.crt": authority.cert_pem}
    return {name: pem.bytes().decode() for name, pem in files.items()}


def answers(release, name, command):
    """A model judges them, so every service takes part."""
    team = Team(release.cluster, "default")
    team.patience = 300
    files = skill_files(cases(1, assertions=["Gives '4711'"]), name)
    team.submit(name, files, agents=[{"name": f"command:{command}"}], judge={"model": "scripted"})
    status = team.wait(name)
    assert status["results"][0]["pairs"] == 1
    records = release.records(status["trialStore"] + "/executions").values()
    return {record["report"]["answer"].strip() for record in records}


def test_rendered_and_applied_twice_with_a_strict_companys_values(release):
    cluster = release.cluster
    authority = {"ca.crt": trustme.CA().cert_pem.bytes().decode()}
    cluster.apply(
        resource("Namespace", SYSTEM),
        resource("ConfigMap", "company", SYSTEM, data=authority),
        resource("Secret", "certificate", SYSTEM, type="kubernetes.io/tls", stringData=certificate_files()),
    )
    release.values |= {
        "userId": USER,
        "commonLabels": {"team": "platform"},
        "tls": {"secretName": "certificate"},
        "services": {"caConfigMap": "company"},
        # Nothing listens there, so any call that it is given fails.
        "proxy": {"https": "http://127.0.0.1:9", "http": "http://127.0.0.1:9", "noProxy": [f".{STAND_INS}"]},
    }
    release.values["sandbox"]["profiles"]["default"] |= {
        "secretEnv": {"GIVEN": {"name": "given"}},
        "volumes": [{"name": "given", "secret": {"secretName": "given"}}],
        "volumeMounts": [{"name": "given", "mountPath": "/given"}],
    }
    release.install(by_helm=False)
    cluster.apply(resource("Secret", "given", TRIALS, stringData={"key": "open"}))

    def state():
        pods = cluster.get("pods", "-n", SYSTEM)["items"]
        return cluster.get("secret", f"{NAME}-internal", "-n", SYSTEM)["data"], {pod["metadata"]["uid"] for pod in pods}

    before = state()
    release.apply_rendered()
    assert state() == before
    command = "echo $(id -u) $(id -un) $GIVEN $(cat /given/key)"
    assert answers(release, "demo", command) == {f"{USER} trial open open"}


def test_uninstalling_keeps_the_results_until_the_manuals_last_commands_remove_everything(release):
    release.install()
    assert answers(release, "before", "echo before") == {"before"}
    release.cluster.run("helm", "uninstall", NAME, "-n", SYSTEM)
    release.upgrade()
    assert answers(release, "after", "echo after") == {"after"}
    before = Team(release.cluster, "default").wait("before")
    assert len(release.records(before["trialStore"] + "/executions")) == 2

    release.cluster.run("helm", "uninstall", NAME, "-n", SYSTEM)
    (removal,) = (block for block in blocks("sh") if "kubectl delete crd" in block)
    release.cluster.run("sh", "-ec", removal.replace("namespace skilltrial ", f"namespace {SYSTEM} "))
    kinds = "namespaces,customresourcedefinitions,apiservices,clusterroles,clusterrolebindings"
    left = release.cluster.kubectl("get", kinds, "--output=name").split()
    assert [name for name in left if NAME in name] == [f"namespace/{STAND_INS}"]
