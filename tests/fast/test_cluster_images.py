"""Cases that bring an image, on a fake cluster: the registry, build Jobs and root."""

import asyncio
import json
import re
import urllib.error
import urllib.request

import pytest

from harness.fake_cluster import BUILDS, FakeCluster, condition
from harness.gateway import until
from harness.in_process import command
from harness.registry import FakeRegistry, docker_config
from harness.skills import cases, skill_files, write_files
from harness.tasks import task_files
from skilltrial.suite import read_suite
from skilltrial_operator.builds import jobs
from skilltrial_operator.builds.fetch import fetch
from skilltrial_operator.evaluation import reconciler as evaluation_reconciler
from skilltrial_operator.pods import sandbox
from skilltrial_operator.sweep import reconciler as sweep_reconciler

BUILTIN, ORACLE = [{"name": "builtin", "model": "scripted"}], [{"name": "oracle"}]
AS_ROOT = {"evals/config.yml": "sandbox: {root: true}"}


def skill(step="true"):
    return skill_files(cases(1)) | {"evals/environment/Dockerfile": f"FROM debian:12\nRUN {step}\n"}


@pytest.fixture
def registry(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))  # The developer's own logins and engine are never used.
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no-engine")
    with FakeRegistry().serving() as fake:
        yield fake


@pytest.fixture
def cluster(monkeypatch, registry):
    monkeypatch.setattr(jobs, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(sandbox, "SLOW_START_SECONDS", 0.01)
    for module in (evaluation_reconciler, sweep_reconciler):
        monkeypatch.setattr(module, "STATUS_SECONDS", 0.01)
    cluster = FakeCluster()
    cluster.profile = cluster.settings["profiles"]["default"]
    cluster.profile["registry"] = {"repository": f"{registry.url}/trials"}
    cluster.add_files("skill", skill())
    return cluster


@pytest.fixture
def building(cluster):
    cluster.settings["builds"] = BUILDS | {"env": {"PIP_INDEX_URL": "https://mirror.test"}}
    cluster.profile["registry"] |= {"builds": True, "pushSecret": "pusher"}
    return cluster


@pytest.fixture
def content_of(tmp_path_factory):
    def content(files):
        folder = write_files(tmp_path_factory.mktemp("copy") / "demo", files)
        return read_suite(folder, folder).cases[0].container.build.content

    return content


async def measured(cluster, name="demo", agents=BUILTIN, **spec):
    await cluster.evaluate(name, agents=agents, **spec)
    return await cluster.at_rest(name)


def trial_containers(cluster):
    return [pod["spec"]["containers"][0] for pod in cluster.kube.created_pods]


def finish(job, registry, log=None):
    """Does what the Job's pod and the Job controller would."""
    path, _, tag = job["spec"]["template"]["spec"]["containers"][0]["command"][-1].split("/", 3)[3].partition(":")
    if log is None:
        registry.put(path, tag)
    else:
        state = {"terminated": {"exitCode": 1, "message": log}}
        job["pod"]["status"] = {"initContainerStatuses": [{"name": "build", "state": state}]}
    job["status"] = {"conditions": [{"type": "Failed" if log else "Complete", "status": "True"}]}


async def test_without_a_registry_the_condition_says_what_to_set_and_another_image_can_be_named(cluster):
    del cluster.profile["registry"]
    async with cluster.operator():
        failed = condition(await measured(cluster), "Failed")
        assert cluster.kube.created_pods == []
        assert (await measured(cluster, "plain", sandbox={"image": "default"}))["phase"] == "Complete"
        assert (await measured(cluster, "chat", [{"name": "chat", "model": "scripted"}]))["phase"] == "Complete"
    assert failed["reason"] == "ImageNotBuilt"
    assert "can set the profile's `registry`" in failed["message"]


async def test_a_missing_image_names_the_command_and_its_digest_stays_pinned(cluster, registry, content_of):
    async with cluster.operator():
        assert f"`skilltrial build . --push {registry.url}/trials/team`" in (await measured(cluster))["message"]
        first = registry.put("trials/team", content_of(skill()))
        await cluster.edit("demo", suspend=True)
        await until(lambda: cluster.status("demo")["phase"] == "Suspended")
    second = registry.put("trials/team", content_of(skill()), version=2)
    async with cluster.operator():
        await cluster.edit("demo", suspend=False)
        assert (await cluster.at_rest("demo"))["results"][0]["lift"]["value"] == 1
        await measured(cluster, "later")
        assert (await measured(cluster, "again"))["unchanged"]
    assert [container["image"] for container in trial_containers(cluster)] == [first] * 2 + [second] * 2
    assert all(container["securityContext"]["readOnlyRootFilesystem"] for container in trial_containers(cluster))


async def test_packages_come_in_the_image_that_build_pushes_if_the_profile_has_a_registry(cluster, registry, tmp_path):
    versions = {"skill": "openpyxl", "older": "xlrd"}
    for name, package in versions.items():
        cluster.add_files(name, files := skill_files(cases(1), body=name) | {"requirements.txt": package})
        write_files(tmp_path / name / "demo", files)
    against = {"baseline": {"configMap": {"name": "older"}}}
    async with cluster.operator():
        message = (await measured(cluster, **against))["message"]
        assert "--baseline=OLDER_VERSION --push" in message
        await cluster.delete("demo")  # The change of the profile would resume it.
        image = registry.put("trials/team", re.search(r"lacks the image (\w+)", message)[1])
        assert (await measured(cluster, "again", **against))["problems"] == []
        named = await measured(cluster, "named", sandbox={"image": "default"})
    paths = [tmp_path / "skill", "--baseline", tmp_path / "older"]
    built = await asyncio.to_thread(command, "build", *paths, "--push", f"{registry.url}/trials/team")
    assert built.stdout == f"demo: present {image}\n"
    del cluster.profile["registry"]
    async with cluster.operator():
        without = await measured(cluster, "without")
    assert named["problems"] == without["problems"]
    assert "its image must hold these: openpyxl" in without["problems"][-1]
    assert [container["image"] for container in trial_containers(cluster)] == [image] * 2 + ["skilltrial:1"] * 2


async def test_a_namespace_gets_anothers_image_only_if_the_repository_is_shared(cluster, registry, content_of):
    registry.put("trials/team", content_of(skill()))
    async with cluster.operator():
        assert "/trials/other`" in (await measured(cluster, namespace="other"))["message"]
    cluster.profile["registry"] = {"repository": f"{registry.url}/trials/team", "shared": True}
    async with cluster.operator():
        assert (await measured(cluster, "shared", namespace="other"))["phase"] == "Complete"


async def test_a_registry_that_is_away_is_waited_for(cluster, registry, content_of):
    registry.put("trials/team", content_of(skill()))
    registry.status = 503
    async with cluster.operator():
        await cluster.evaluate("demo", agents=BUILTIN)
        await until(lambda: "answered 503" in cluster.status("demo").get("message", ""))
        registry.status = None
        assert (await cluster.at_rest("demo"))["phase"] == "Complete"


async def test_the_operator_logs_in_with_the_pull_secret_as_it_is_now(cluster, registry, content_of, tmp_path):
    registry.challenge = "Bearer"
    registry.put("trials/team", content_of(skill()))
    cluster.profile["registry"]["loginFile"] = str(tmp_path / "login")
    async with cluster.operator():
        assert "`registry.pullSecret`" in (await measured(cluster))["message"]
        (tmp_path / "login").write_text(docker_config(registry.host))
        assert (await measured(cluster, "again"))["phase"] == "Complete"


async def test_jobs_build_each_content_once_two_at_a_time_and_outlive_the_operator(building, registry):
    created, steps = building.kube.created_jobs, {"a": "one", "b": "one", "c": "two", "d": "three", "e": "four"}

    def waiting(words):
        return sum(words in building.status(name).get("message", "") for name in steps)

    async with building.operator():
        for name, step in steps.items():
            building.add_files(name, skill(step))
            await building.evaluate(name, name, agents=BUILTIN)
        await until(lambda: len(created) == 2 and waiting("building its image") + waiting("its turn") == 5)
    finish(created[0], registry)
    async with building.operator():
        await until(lambda: len(created) == 3 and waiting("its turn") >= 1)
        assert len(created) == 3
        finish(created[1], registry)
        await until(lambda: len(created) == 4)
        for job in created[2:]:
            finish(job, registry)
        assert [(await building.at_rest(name))["phase"] for name in steps] == ["Complete"] * 5
    assert len(created) == 4


async def test_namespaces_take_turns_at_building(building, registry):
    building.settings["builds"]["concurrency"], created = 1, building.kube.created_jobs
    async with building.operator():
        for name, namespace in zip("abcde", ["team"] * 4 + ["other"], strict=True):
            building.add_files(name, skill(name))
            await building.evaluate(name, name, namespace, agents=BUILTIN)
            await until(lambda name=name: "its image" in building.status(name).get("message", ""))
        for count in (2, 3):
            finish(created[-1], registry)
            await until(lambda count=count: len(created) == count)
    assert [job["metadata"]["labels"]["skilltrial.dev/namespace"] for job in created] == ["team", "team", "other"]


async def test_an_image_that_is_pushed_while_it_waits_for_its_turn_is_not_built(building, registry, content_of):
    building.settings["builds"]["concurrency"], created = 1, building.kube.created_jobs
    building.add_files("second", skill("second"))
    async with building.operator():
        await building.evaluate("first", agents=BUILTIN)
        await until(lambda: created)
        await building.evaluate("second", "second", agents=BUILTIN)
        await until(lambda: "its turn" in building.status("second").get("message", ""))
        registry.put("trials/team", content_of(skill("second")))
        finish(created[0], registry)
        assert (await building.at_rest("second"))["phase"] == "Complete"
    assert len(created) == 1


async def test_a_failed_build_shows_the_end_of_its_log_and_an_edit_builds_again(building, registry):
    created = building.kube.created_jobs
    async with building.operator():
        await building.evaluate("demo", agents=BUILTIN)
        await until(lambda: created)
        finish(created[0], registry, log="Get: a package\n" * 130 + "E: Unable to locate package nothing\n")
        failed = condition(await building.at_rest("demo"), "Failed")
        await building.edit("demo", retryLost=True)
        await until(lambda: len(created) == 2)
        finish(created[1], registry)
        assert (await building.at_rest("demo"))["phase"] == "Complete"
    assert failed["reason"] == "ImageNotBuilt"
    assert failed["message"].endswith("E: Unable to locate package nothing")


async def test_a_build_gets_its_own_files_and_only_its_push_gets_the_login(building, tmp_path):
    compose = {"services": {"main": {"build": {"context": ".", "args": {"WHO": "$(PIP_INDEX_URL)"}}}}}
    building.add_files("skill", skill() | {"evals/environment/compose.yaml": json.dumps(compose)})
    async with building.operator(), building.contexts.serving("127.0.0.1", 0) as port:
        await building.evaluate("demo", agents=BUILTIN)
        await until(lambda: building.kube.created_jobs)
        pod = building.kube.created_jobs[0]["spec"]["template"]["spec"]
        (fetching, builder), (pusher,) = pod["initContainers"], pod["containers"]
        url, _, *arguments = fetching["command"][3:]
        url = url.replace("operator:8083", f"127.0.0.1:{port}")
        await asyncio.to_thread(fetch, url, tmp_path, arguments)
        context = url.split("/")[3]
        of_the_skill = next(k[9:-4] for k in building.store.objects if k.startswith("archives/") and context not in k)
        with pytest.raises(urllib.error.HTTPError, match="403"):
            await asyncio.to_thread(urllib.request.urlopen, url.replace(context, of_the_skill))
    assert (tmp_path / "Dockerfile").read_text() == "FROM debian:12\nARG PIP_INDEX_URL\nRUN true\n"
    assert list(tmp_path.rglob("SKILL.md")) == []
    assert "--build-arg=WHO=$$(PIP_INDEX_URL)" in builder["command"]
    assert ["login" in json.dumps(each["volumeMounts"]) for each in (fetching, builder, pusher)] == [False, False, True]
    assert pod["automountServiceAccountToken"] is False


async def test_root_needs_the_grant_also_after_planning(cluster, registry, content_of):
    cluster.add_files("skill", skill() | AS_ROOT)
    registry.put("trials/team", content_of(skill()))
    async with cluster.operator():
        assert "not run: 0 must run as root" in (await measured(cluster))["message"]
        await cluster.delete("demo")  # The change of the profile would resume it.
    cluster.profile["root"] = True
    async with cluster.operator():
        await cluster.evaluate("held", agents=BUILTIN, suspend=True, fresh=True)
        await until(lambda: cluster.status("held").get("phase") == "Suspended")
        assert (await measured(cluster, "granted"))["phase"] == "Complete"
    cluster.profile["root"] = False
    async with cluster.operator():
        await cluster.edit("held", suspend=False)
        await until(lambda: "must run as root" in cluster.status("held").get("message", ""))
    assert [event for event in cluster.kube.events if "planned to run as root" in event["message"]]
    assert [pod["spec"]["hostUsers"] for pod in cluster.kube.created_pods] == [False, False]
    for container in trial_containers(cluster):
        assert container["securityContext"]["runAsUser"] == 0
        assert "readOnlyRootFilesystem" not in container["securityContext"]
        assert {"name": "HOME", "value": "/root"} in container["env"]


@pytest.mark.parametrize(
    ("setting", "has_asked", "trials"), [("preferred", True, 2), ("required", True, 0), ("never", False, 2)]
)
async def test_root_does_without_a_user_namespace_unless_one_is_required(
    cluster, registry, content_of, setting, has_asked, trials
):
    cluster.add_files("skill", skill() | AS_ROOT)
    registry.put("trials/team", content_of(skill()))
    cluster.profile |= {"root": True, "userNamespace": setting}
    cluster.kube.has_user_namespaces = False
    async with cluster.operator():
        status = await measured(cluster)
    assert len(cluster.agents.jobs) == trials
    assert condition(status, "Failed")["reason"] == ("Complete" if trials else "NoUserNamespace")
    assert any("hostUsers" in pod["spec"] for pod in cluster.kube.created_pods) is has_asked


async def test_a_sweep_runs_each_task_in_its_image_with_the_memory_that_is_allowed(cluster, registry, content_of):
    tasks = {
        name: task_files(settings=f"[environment]\nmemory_mb = {memory}\n", dockerfile=f"FROM debian:12\nRUN {name}\n")
        for name, memory in {"small": 512, "large": 4096, "huge": 65536, "unpushed": 512}.items()
    }
    images = {name: registry.put("trials/team", content_of(tasks[name])) for name in ("small", "large", "huge")}
    cluster.add_files("catalog", {f"{name}/{path}": text for name in tasks for path, text in tasks[name].items()})
    cluster.profile |= {"root": True, "resources": {"limits": {"memory": "2Gi"}}}
    cluster.agents.may_finish.clear()

    def said():
        return json.dumps([body.get("status") for body in cluster.kube.resources.values()])

    async with cluster.operator():
        await cluster.sweep("suite", template={"agents": ORACLE})
        await until(lambda: len(cluster.agents.jobs) == 6 and "skilltrial build unpushed --push" in said())
        await until(lambda: "allows 8192 MiB, less than is asked by huge" in said())
    limits = {each["image"]: each["resources"]["limits"]["memory"] for each in trial_containers(cluster)}
    assert limits == {images["small"]: "2Gi", images["large"]: "4096Mi", images["huge"]: "8192Mi"}
    assert not any("workingDir" in container for container in trial_containers(cluster))
