"""The trials' own images, and how a user's image gets the runner and the agent from them."""

import pytest

from harness.cluster import eventually
from harness.release import resource
from harness.skills import cases, scripted_skill, skill_files
from skilltrial.cluster.installation import Profile
from skilltrial.model.agents import CLI_PACKAGES
from skilltrial.ports import Job, Launch
from skilltrial_operator.pods.spec import RUNTIME, trial_pod

MAX_BYTES = 300e6


def test_the_image_without_clis_is_small_and_runs_the_builtin_agent_and_says_how_to_get_the_others(cluster, team):
    sandbox = {"profile": "without-agents"}
    team.submit("builtin", scripted_skill(), agents=[{"name": "builtin", "model": "scripted"}], sandbox=sandbox)
    team.submit("cli", skill_files(cases(1)), agents=[{"name": "codex", "model": "native"}], sandbox=sandbox)
    assert team.wait("builtin")["results"][0]["score"] == {"with": 1, "without": 0}
    assert "--target trial-agents" in team.failure("cli")["message"]
    # The nested node's layers are not compressed, so this is the size on disk.
    images = [image for node in cluster.get("nodes")["items"] for image in node["status"]["images"]]
    (size,) = {image["sizeBytes"] for image in images if cluster.small_image in image["names"]}
    assert size < MAX_BYTES


@pytest.fixture
def mounted_image(cluster):
    """The nested node's containerd has no image volumes. A later one mounts the image like this, and binds that."""
    if not cluster.is_nested:
        pytest.skip("it mounts an image on the nested cluster's own node")
    folder, images = cluster.state / "mounted", ["ctr", "--namespace=k8s.io", "images"]
    folder.mkdir(exist_ok=True)
    cluster.run_on_node(*images, "mount", cluster.trial_image, folder)
    yield {"hostPath": {"path": str(folder)}}
    cluster.run_on_node(*images, "unmount", "--rm", folder)


def test_with_the_image_mounted_the_runner_and_the_agent_run_without_a_copy(cluster, team, mounted_image):
    launch = Launch("key", "token", Job(agent="codex", timeout_seconds=60, workdir="/app"), print, print)
    spec = trial_pod(launch, Profile(image=cluster.trial_image), cluster.users_image, {}, "gateway")["spec"]
    (volume,) = (volume for volume in spec["volumes"] if volume.pop("image", None))
    volume |= mounted_image
    # The runner has seeded the working folder by then.
    script = f"cat given.txt; {RUNTIME}/agents/codex/bin/codex --version 2> /dev/null; du -skx {RUNTIME}"
    spec["containers"][0]["command"] = ["sh", "-ec", script]
    eventually(lambda: team.kubectl("get", "serviceaccounts"))
    cluster.apply(resource("Pod", "mounted", team.namespace, spec=spec))
    team.kubectl("wait", "pod/mounted", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=2m")
    seeded, version, size = team.kubectl("logs", "mounted").splitlines()
    team.kubectl("delete", "pod", "mounted")
    assert seeded == "from the image"
    assert CLI_PACKAGES["codex"].version in version
    assert int(size.split()[0]) < 100
