"""`skilltrial build`, as far as it needs no engine, and the files that `submit` sends for an image."""

import json
import os

import pytest

from harness.in_process import command
from harness.registry import BASIC, PASSWORD, USERNAME, FakeRegistry
from harness.skills import cases, write_files
from harness.tasks import DOCKERFILE, task_files
from skilltrial.suite import read_suite
from skilltrial_cli.cluster.upload import gather

HELPER = f"""#!/bin/sh
[ "$1 $(cat)" = "get $REGISTRY" ] || {{ echo credentials not found in native keychain; exit 1; }}
echo '{json.dumps({"ServerURL": "", "Username": USERNAME, "Secret": PASSWORD})}'
"""


def content_of(folder):
    return read_suite(folder, folder).cases[0].container.build.content


@pytest.fixture
def task(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    for name in ("DOCKER_CONFIG", "REGISTRY_AUTH_FILE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no-engine")
    return write_files(tmp_path / "tasks/demo", task_files())


@pytest.fixture
def registry(task):
    with FakeRegistry().serving() as fake:
        fake.image = fake.put("trials/team", content_of(task))
        yield fake


def push(registry, *arguments):
    return command("build", "tasks", "--push", f"{registry.url}/trials/team", *arguments)


@pytest.mark.parametrize(
    ("challenge", "file", "config"),
    [
        (None, ".docker/config.json", {}),
        ("Basic", ".docker/config.json", {"auths": {"HOST": {"auth": BASIC}}}),
        (
            "Bearer",
            ".docker/config.json",
            {"auths": {"https://HOST/v1/": {"username": USERNAME, "password": PASSWORD}}},
        ),
        ("Bearer", ".docker/config.json", {"auths": {"HOST": {"auth": "MDA6", "identitytoken": PASSWORD}}}),
        ("Bearer", ".docker/config.json", {"auths": {"HOST": {}}, "credsStore": "test.sh"}),
        ("Basic", ".docker/config.json", {"credHelpers": {"HOST": "test.sh"}, "credsStore": "absent"}),
        ("Basic", "containers/auth.json", {"auths": {"HOST": {"auth": "YTpi"}, "HOST/trials": {"auth": BASIC}}}),
    ],
)
def test_what_the_registry_holds_needs_no_engine(registry, task, tmp_path, monkeypatch, challenge, file, config):
    registry.challenge = challenge
    write_files(tmp_path, {file: json.dumps(config).replace("HOST", registry.host)})
    write_files(tmp_path, {"bin/docker-credential-test.sh": HELPER})
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("REGISTRY", registry.host)
    done = push(registry, "--json")
    assert done.returncode == 0
    assert json.loads(done.stdout)["skills"][0]["images"] == [
        {"content": content_of(task), "state": "present", "image": registry.image, "error": None}
    ]


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"auths": {"another.test": {"auth": BASIC}}}, "needs a login for trials/team: run `docker login 127.0.0.1:"),
        ({"auths": {"HOST": {"auth": "YTpi"}}}, "refuses the login"),
        ({"auths": {"HOST": PASSWORD}}, "config.json: cannot be read"),
        ({"credsStore": "absent"}, "docker-credential-absent, which Docker's config.json names, cannot be run"),
    ],
)
def test_a_login_that_fails_is_named_before_any_build(registry, tmp_path, config, cause):
    registry.challenge = "Bearer"
    write_files(tmp_path, {".docker/config.json": json.dumps(config).replace("HOST", registry.host)})
    done = push(registry)
    assert done.returncode == 3
    assert cause in done.stderr
    assert PASSWORD not in done.stderr


def test_an_edited_skill_keeps_its_image_and_an_edited_dockerfile_needs_an_engine(registry, task):
    write_files(task, {"environment/skills/tides/more.md": "Low at six."})
    write_files(task.parent / "broken", task_files(settings="[["))
    done = push(registry)
    assert done.returncode == 2
    assert f"demo: present {registry.image}" in done.stdout.splitlines()
    assert "broken/task.toml" in done.stdout
    write_files(task, {"environment/Dockerfile": f"{DOCKERFILE}RUN true\n"})
    assert "an image must be built, but no container engine answers" in push(registry).stderr


def test_a_skill_without_a_dockerfile_has_nothing_to_build(task, make_skill):
    done = command("build", make_skill(cases(1)))
    assert (done.returncode, done.stdout) == (0, "No skill needs an image.\n")


@pytest.mark.parametrize("repository", ["team/trials", "registry.test", "registry.test/Trials", "r.test/trials:1", ""])
def test_a_repository_is_named_with_its_host_and_without_a_tag(task, repository):
    done = command("build", task, "--push", repository)
    assert done.returncode == 2
    assert "--push: expected HOST/PATH" in done.stderr


def test_uploaded_files_make_the_same_image_and_hold_no_other_private_file(tmp_path):
    private = {"repository/.git/HEAD": "ref: refs/heads/main", ".env": "MODE=test", "other/.venv/a": "b"}
    dockerfile = f"{DOCKERFILE}COPY .env /srv\n"
    files = task_files(dockerfile=dockerfile) | {f"environment/{name}": text for name, text in private.items()}
    folder = write_files(tmp_path / "tasks/demo", files | {".env": "TOKEN=mine"})
    write_files(tmp_path / "tasks/other", task_files())
    tree, places, _ = gather(tmp_path / "tasks", ())
    write_files(tmp_path / "upload", {name: file.data for name, file in tree.files.items()})
    assert places == ["local/demo", "local/other"]
    assert content_of(tmp_path / "upload/local/demo") == content_of(folder)
    assert not {"local/demo/.env", "local/demo/environment/other/.venv/a"} & tree.files.keys()
