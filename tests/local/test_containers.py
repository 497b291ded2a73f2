"""Trials in containers: bubblewrap is not on PATH, and the engine is reached only over its API."""

import json
import os
import signal
import subprocess

import pytest

from harness.cluster import eventually
from harness.scripted_model import KEY
from harness.skills import cases, manifest, scripted_skill, write_files
from harness.workloads import ASK_MODEL
from local import test_isolation as isolation
from local import test_recovery as recovery
from skilltrial.util.cache import rules_folder
from skilltrial_local.sandboxes.containers.recipes import DEFAULT_IMAGE

# What holds for bubblewrap holds here.
test_secrets = isolation.test_a_trial_sees_no_key_no_answer_and_none_of_the_users_files
test_network_and_files = isolation.test_a_trial_reaches_nothing_but_the_gateway_and_writes_only_its_own_folders
test_requests = isolation.test_a_request_cannot_choose_its_model_or_address_or_reach_the_web
test_started_agent = isolation.test_a_started_agent_can_neither_fetch_the_skill_nor_disown_its_trial
test_leftovers = isolation.test_what_an_agent_leaves_behind_neither_holds_up_nor_changes_its_trial
test_own_processes = isolation.test_an_agent_can_stop_its_own_processes_without_harm
test_other_trials = isolation.test_a_trial_finds_no_file_of_another_and_an_ended_trials_token_is_dead
test_interrupt = recovery.test_an_interrupt_during_a_call_is_not_the_agents_crash


@pytest.fixture
def laptop(laptop, podman, tmp_path):
    """It has no program but the command: neither bubblewrap, an engine's client, nor an agent."""
    laptop.environment |= {"PATH": "/absent", "XDG_CACHE_HOME": str(tmp_path / "cache"), "DOCKER_HOST": podman.address}
    laptop.environment["SKILLTRIAL_COMPILED_RULES"] = str(rules_folder())  # Compiling them takes seconds.
    return laptop


def test_an_agent_runs_the_skills_script_and_a_second_run_builds_nothing(laptop, podman, tmp_path):
    arguments = [write_files(tmp_path / "demo", scripted_skill()), "--agent", "builtin"]
    result = laptop.run(*arguments).result
    assert result["score"] == {"with": 1, "without": 0}, result["problems"]
    images = podman("images", "--all", "--quiet")
    assert laptop.plan(*arguments, "--attempts", 1).json["skills"][0]["storedTrials"] == 2
    again = laptop.run(*arguments, "--attempts", 2)
    assert "2 trials came from the store, and 2 ran now." in again.stderr
    assert "Building" not in again.stderr
    assert podman("images", "--all", "--quiet") == images


def test_claude_code_comes_from_an_image_and_runs_the_skills_script(laptop, tmp_path):
    result = laptop.run(write_files(tmp_path / "demo", scripted_skill()), "--agent", "claude-code").result
    assert result["score"] == {"with": 1, "without": 0}, result["problems"]
    assert result["details"]["dimensions"]["discoverability"]["recall"] == 1


def test_a_named_image_gives_both_arms_its_files_and_variables_but_not_the_skill(laptop, podman, make_skill, tmp_path):
    dockerfile = f"""
        FROM {DEFAULT_IMAGE}
        COPY files /
        ENV GREETING=hello
        VOLUME /data
        USER root
        ENTRYPOINT ["false"]"""
    files = {
        "workspace/given.txt": "4711",
        "workspace/vendor/demo/SKILL.md": manifest(),
        "srv/skills/demo/SKILL.md": manifest(),
        "srv/skills/demo/notes.txt": "4711",
        "srv/skills/tugs/SKILL.md": manifest("tugs", "4711"),
    }
    context = {"Dockerfile": dockerfile, **{f"files/{name}": text for name, text in files.items()}}
    podman.build("localhost/own:1", write_files(tmp_path / "image", context))
    search = "grep -rl 47[1]1 /srv /opt/skilltrial/seeds/*/vendor vendor given.txt"
    agent = f"command:echo $GREETING $(id -u) $(stat -fc %T /data); {search} | sort"
    # Bubblewrap is there, but cannot run an image by its name.
    laptop.run(make_skill(cases(1)), "--agent", agent, "--image", "localhost/own:1", PATH=os.environ["PATH"])
    found = ["hello", "10001", "tmpfs", "/srv/skills/tugs/SKILL.md", "given.txt"]
    assert isolation.found_by_each_arm(laptop) == {"with": found, "without": found}


def test_an_image_that_cannot_be_built_is_reported_with_its_output(laptop, podman, make_skill, tmp_path):
    dockerfile = f"FROM {DEFAULT_IMAGE}\nRUN rm /etc/group && mkdir /etc/group"
    podman.build("localhost/broken:1", write_files(tmp_path / "image", {"Dockerfile": dockerfile}))
    done = laptop.run(make_skill(cases(1)), "--image", "localhost/broken:1")
    assert done.returncode == 3
    assert "the image of the sandbox cannot be built" in done.stderr
    assert "/etc/group" in done.stderr


def test_a_trial_of_one_sandbox_does_not_stand_for_one_of_the_other(laptop, make_skill):
    arguments = [make_skill(cases(1)), "--agent", "command:test -e /opt/skilltrial/python && echo container; true"]
    laptop.run(*arguments, PATH=os.environ["PATH"])
    forced = laptop.run(*arguments, "--sandbox", "container", PATH=os.environ["PATH"])
    assert "the container's image" in forced.stderr
    assert sorted(e["report"]["answer"].strip() for e in laptop.records("executions")) == ["", "", *["container"] * 2]


def test_a_killed_command_leaves_no_container_and_repeats_no_finished_trial(laptop, podman, make_skill, hold):
    child = f"sleep 6004.{os.getpid()}"
    arguments = ["run", make_skill(cases(2, hold.direction)), *laptop.model, "--json", "--attempts", 1]
    arguments += ["--concurrency", 2, "--env", "PASSED", "--agent", f"command:setsid {child} & {ASK_MODEL}"]
    laptop.environment["PASSED"] = "a-value-for-the-agent"
    hold.release(2)
    with laptop.start(*arguments) as process:
        eventually(lambda: len(laptop.records("executions")) == 2 and hold.waiting == 2)
        described = podman.inspect(podman.containers()[0])
        # This one stands for a container that the command had created, and not yet started.
        labels = [f"--label={name}={value}" for name, value in described["Config"]["Labels"].items()]
        podman("create", "--network=none", *labels, DEFAULT_IMAGE, "true")
        process.stop(signal.SIGKILL)
        process.communicate()
    eventually(lambda: not podman.containers())
    assert subprocess.run(["pgrep", "-f", rf"{child}\b"], check=False).returncode == 1
    hold.release()
    assert "2 trials came from the store, and 2 ran now." in laptop.command(*arguments).stderr

    assert [mount for mount in described["Mounts"] if mount["Type"] != "tmpfs"] == []
    assert described["HostConfig"]["LogConfig"]["Type"] == "none"
    assert described["HostConfig"]["PidsLimit"] == 4096
    assert 4 * 2**30 < described["HostConfig"]["Memory"] < 9 * 2**30
    for secret in (KEY, "SKILLTRIAL_TOKEN", laptop.environment["PASSED"]):
        assert secret not in json.dumps(described)


def test_containers_end_by_themselves_if_nothing_is_left_to_remove_them(laptop, podman, make_skill, hold):
    with laptop.start("run", make_skill(cases(1, hold.direction)), *laptop.model, "--attempts", 1) as process:
        eventually(lambda: hold.waiting == 2)
        reaper = subprocess.check_output(["pgrep", "-P", str(process.pid), "-f", "containers.reaper"])
        os.kill(int(reaper), signal.SIGKILL)
        process.kill()
    eventually(lambda: not podman.containers())


def test_a_container_that_is_killed_from_outside_is_tried_again_and_not_scored(laptop, podman, make_skill, hold):
    with laptop.start("run", make_skill(cases(1, hold.direction)), *laptop.model, "--json", "--attempts=1") as process:
        eventually(lambda: hold.waiting == 2)
        podman("kill", podman.containers()[0])
        eventually(lambda: hold.waiting == 3 or laptop.records("faults"))
        hold.release()
        (result,) = json.loads(process.communicate()[0])["results"]
    assert result["score"] == {"with": 1, "without": 0}
    assert [record["fault"]["reason"] for record in laptop.records("faults")] == ["SandboxLost"]


def test_a_trial_has_no_privilege_and_ends_at_its_limit_on_memory(laptop, make_skill):
    hog = "python3 -c \"import time; held = b'x' * 2**28; time.sleep(600)\""
    state = "id -un; stat -c %U .; grep -e CapEff -e NoNewPrivs /proc/self/status; cp /bin/true .; ./true && echo runs"
    state += "; find / -xdev -maxdepth 2 -writable ! -type l; true"
    agent = f"command:if [ -e .agents/skills/demo ]; then {hog}; else {state}; fi"
    laptop.run(make_skill(cases(1)), "--agent", agent, "--memory", 128)
    reports = {arm: execution["report"] for arm, execution in laptop.by_arm("executions").items()}
    assert "it used more than 128 MiB of memory" in reports["with"]["error"]
    facts = ["agent", "agent", "CapEff:", "0" * 16, "NoNewPrivs:", "1", "runs"]
    assert reports["without"]["answer"].split()[: len(facts)] == facts
    assert sorted(reports["without"]["answer"].split()[len(facts) :]) == ["/home/agent", "/tmp", "/workspace"]


def test_every_byte_of_large_files_gets_in_and_out_and_the_skills_grader_runs(laptop, make_skill):
    # An engine detaches at the second pair of bytes, unless it is told not to.
    data = os.urandom(3 * 2**20) + b"\x10\x11" * 100
    grader = "cmp input/blob.bin copy.bin && echo 1 > /logs/verifier/reward.txt"
    files = {"evals/grader.sh": grader, "evals/config.yml": "grading: {mode: custom_only}", "evals/files/blob.bin": ""}
    skill = make_skill(cases(1), files=files)
    (skill / "evals/files/blob.bin").write_bytes(data)
    result = laptop.run(skill, "--agent", "command:cp input/blob.bin copy.bin").result
    assert result["score"] == {"with": 1, "without": 1}, result["problems"]


def test_what_a_container_cannot_be_given_is_refused_with_the_remedy(laptop, make_skill, tmp_path):
    skill, folder = make_skill(cases(1)), write_files(tmp_path / "files", {"bin/tool": ""})
    for option, remedy in (("--mount", "Put the files in an --image"), ("--image", "Name an image")):
        done = laptop.run(skill, option, folder)
        assert done.returncode == 2
        assert remedy in done.stderr


def test_doctor_finds_podman_at_its_usual_socket(laptop, podman, tmp_path):
    (tmp_path / "podman").mkdir()
    (tmp_path / "podman/podman.sock").symlink_to(podman.socket)
    done = laptop.command("doctor", "--json", DOCKER_HOST="", HOME=str(tmp_path), XDG_RUNTIME_DIR=str(tmp_path))
    sandbox = done.json["checks"][0]
    assert sandbox["status"] == "ok"
    assert sandbox["message"].startswith("Podman ")
