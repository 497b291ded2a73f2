"""Tasks and skills that bring a Dockerfile. bubblewrap is at hand, so the containers are chosen for the cases' sake."""

import json

import pytest

from harness.skills import cases, manifest, write_files
from harness.tasks import DOCKERFILE, reward_if, task_files
from skilltrial_local.sandboxes.containers.recipes import DEFAULT_IMAGE


@pytest.fixture
def laptop(laptop, podman):
    laptop.environment["DOCKER_HOST"] = podman.address
    return laptop


def by_name(done):
    return {result["skill"]: result for result in done.json["results"]}


def test_the_oracle_tests_the_tests_and_a_broken_build_stops_no_other_task(laptop, podman, tmp_path):
    variables = '[environment.env]\nPORT = "${PORT:-4711}"\n[verifier.env]\nWANTED = "4711"\n'
    benchflow = {
        name.replace("tests/", "verifier/").replace("solution/", "oracle/"): text
        for name, text in task_files(solution="cat /oracle/code.txt > /etc/code.txt").items()
        if name not in ("task.toml", "instruction.md")
    }
    tasks = {
        "sound": task_files(settings=variables, test=reward_if('[ "$(cat /etc/code.txt)$PORT" = $WANTED$WANTED ]')),
        "benchflow": benchflow | {"task.md": "---\nagent: {timeout_sec: 600}\n---\nGo.", "oracle/code.txt": "4711"},
        "offline": task_files(test="uvx pytest /tests\necho 0 > /logs/verifier/reward.txt"),
        "broken": task_files(dockerfile=f"{DOCKERFILE}RUN echo no such package && false\n"),
    }
    for name, files in tasks.items():
        write_files(tmp_path / "tasks" / name, files)
    results = by_name(laptop.command("run", "tasks", "--agent=oracle", "--json"))
    assert results["sound"]["score"] == {"with": 1, "without": 0}, results["sound"]["problems"]
    assert results["benchflow"]["score"] == {"with": 1, "without": 0}, results["benchflow"]["problems"]
    assert results["offline"]["pairs"] == 0
    assert "could not start its tests (uvx: command not found)" in str(results["offline"]["problems"])
    assert results["broken"]["problems"][0].endswith("no such package")

    images = podman("images", "--all", "--quiet")
    assert laptop.command("plan", "tasks/sound", "--agent=oracle", "--json").json["skills"][0]["storedTrials"] == 2
    again = laptop.command("run", "tasks/sound", "--agent=oracle", "--attempts=2")
    assert "2 trials came from the store, and 2 ran now." in again.stderr
    assert "Building" not in again.stderr
    assert podman("images", "--all", "--quiet") == images


def test_the_baseline_finds_no_trace_of_the_skills_although_the_image_and_its_base_copy_them(laptop, podman, tmp_path):
    base = {"Dockerfile": f"FROM {DEFAULT_IMAGE}\nCOPY old /usr/share/old\n", "old/SKILL.md": manifest("harbour")}
    podman.build("localhost/with-skill:1", write_files(tmp_path / "base", base))
    files = task_files(dockerfile=DOCKERFILE.replace(DEFAULT_IMAGE, "localhost/with-skill:1") + "COPY . /src\n")
    files["environment/notes/copy.sh"] = files["environment/skills/harbour/scripts/code.sh"]
    folders = "/root /opt/skills /src /srv /usr/share/old /tmp /etc"
    search = f"grep -rlE 'harbour|tides' {folders}; find / -xdev -name harbour -o -name tides -o -name '.skilltrial-s*'"
    laptop.run(write_files(tmp_path / "task", files), "--agent", f"command:{search}; ls /src/given.txt")
    found = {arm: record["report"]["answer"].split() for arm, record in laptop.by_arm("executions").items()}
    assert found["without"] == ["/src/given.txt"]
    assert "/opt/skills/harbour/scripts/code.sh" in found["with"]
    assert "/root/.claude/skills/tides/SKILL.md" in found["with"]


def test_the_tests_find_all_that_root_left_and_nothing_that_it_planted_for_them(laptop, tmp_path):
    work = """
        test ! -e /tests/test.sh && test ! -e /solution && id -u > /usr/local/id
        rm /srv/given.txt; mv /etc/apt /etc/moved; chmod 600 /etc/debian_version; rm /etc/issue; mkdir /etc/issue
        install -o 1234 -m 4750 /bin/true /usr/local/bin/own; ln /usr/local/bin/own /usr/local/bin/hard
        ln -s /etc/moved /link; head -c 40000000 /dev/urandom > /var/big; sha256sum /var/big > /var/big.sum
        mkdir -p /tests; echo planted > /tests/conftest.py; echo '{"reward": 0.5}' > /logs/verifier/reward.json
        (sleep 30; touch /late) > /dev/null 2>&1 &"""
    facts = [
        '[ "$(cat /usr/local/id)" = 0 ]',
        "[ ! -e /srv/given.txt -a ! -e /etc/apt -a -d /link/apt.conf.d -a -d /etc/issue ]",
        '[ "$(stat -c %a /etc/debian_version)" = 600 ]',
        '[ "$(stat -c %u:%a:%h /usr/local/bin/hard)" = 1234:4750:2 ]',
        "sha256sum --status -c /var/big.sum",
        "[ ! -e /tests/conftest.py -a ! -e /late ]",
    ]
    task = write_files(tmp_path / "task", task_files(test=reward_if(f"set -x; {' && '.join(facts)}")))
    result = laptop.run(task, "--agent", f"command:{work}").result
    assert result["score"] == {"with": 1, "without": 1}, [record["report"] for record in laptop.records("rewards")]
    assert len(laptop.by_arm("executions")["with"]["changes"]) == 2

    (task / "tests/test.sh").write_text(reward_if("[ -d /opt/skills/harbour -a -e /var/big ]"))
    regraded = laptop.command("regrade", task, "--json").result
    assert regraded["score"] == {"with": 1, "without": 0}
    assert len(laptop.records("executions")) == 2


def test_claude_code_works_as_root_and_loading_any_of_the_skills_counts(laptop, tmp_path):
    prompt = "[[run: sh /opt/skills/harbour/scripts/code.sh > /etc/code.txt]]"
    files = task_files(prompt) | {"environment/skills/demo/SKILL.md": manifest()}  # The scripted model loads this one.
    result = laptop.run(write_files(tmp_path / "task", files), "--agent=claude-code").result
    assert result["score"] == {"with": 1, "without": 0}, result["problems"]
    assert result["details"]["dimensions"]["discoverability"]["recall"] == 1


def test_a_skills_dockerfile_is_built_without_root_for_its_trials_beside_a_skill_in_bubblewrap(laptop, make_skill):
    dockerfile = f"FROM {DEFAULT_IMAGE}\nWORKDIR /app\nCOPY . .\nRUN <<EOF\n./make.sh > /etc/code.txt\nEOF\n"
    files = {"Dockerfile": dockerfile, "make.sh": "echo 4711", ".dockerignore": "*.log", "a.log": "", ".env": "K=1"}
    make_skill(cases(1), "built", files={f"evals/environment/{name}": text for name, text in files.items()})
    make_skill(cases(1), "plain")
    probe = "command:cat /etc/code.txt; id -u; touch /etc/new && echo writable; ls .env *.log make.sh; true"
    results = by_name(laptop.run("skills", "--agent", probe))
    assert results["built"]["score"] == {"with": 1, "without": 1}, results["built"]["problems"]
    assert results["plain"]["score"] == {"with": 0, "without": 0}
    answers = {json.loads(path.read_text())["report"]["answer"] for path in laptop.store.glob("**/built*/*/exec*/*")}
    assert answers == {"4711\n10001\nmake.sh\n"}
