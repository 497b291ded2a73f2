"""What a skill asks for in evals/: settings, set-up, companions, graders, tasks and images."""

import json
import re
import shutil
import subprocess

import pytest

from harness.skills import FACT, cases, harbor_task, manifest, skill_files, write_files
from skilltrial_cli.cluster.upload import gather

COPIES_CODE = "command:grep -rho 4711 .agents/skills > code.txt; ls /tests /logs/verifier 2>&1; true"


def config(**sections):
    return {"evals/config.yml": json.dumps({"schema_version": 1, **sections})}


def answers(laptop):
    return {arm: record["report"]["answer"].strip() for arm, record in laptop.by_arm("executions").items()}


def test_settings_apply_unless_a_flag_is_given_and_the_rest_are_named(laptop, make_skill):
    harbor = {"n_attempts": 2, "timeout_multiplier": 0.5, "stop_on_pass": True, "resources": {"cpus": 2}}
    skill = make_skill(cases(1), files=config(harbor=harbor))
    (row,) = laptop.plan(skill).json["skills"]
    assert row["trials"] == 4
    assert laptop.plan(skill, "--attempts", 5).json["skills"][0]["trials"] == 10
    assert "stop_on_pass is not applied" in row["problems"][0]
    assert row["problems"][1].endswith("harbor.resources")
    laptop.run(skill, "--agent", "chat")
    assert laptop.records("plans")[0]["cases"][0]["timeoutSeconds"] == 300


@pytest.mark.parametrize(
    ("sections", "cause"),
    [
        ({"harbor": {"n_attempts": "many"}}, "config.yml: harbor.n_attempts: must be a number"),
        ({"harbor": {"runtime_env": ["OPENAI_API_KEY"]}}, "a skill may not set 'OPENAI_API_KEY'"),
        ({"harbor": {"agent_workdir": "/usr"}}, "cannot be the agent's working folder"),
        ({"grading": {"mode": "custom_only"}}, "there is no grader.py"),
        ({"skill_workspace": {"mode": "group", "include": ["../.."]}}, "leads outside"),
    ],
)
def test_bad_settings_are_named(laptop, make_skill, sections, cause):
    done = laptop.plan(make_skill(cases(1), files=config(**sections)))
    assert done.returncode == 2
    assert cause in done.json["skills"][0]["problems"][0]


def test_variables_are_read_alike_in_settings_and_for_servers(laptop, make_skill):
    server = '[[mcp_servers]]\nname = "notes"\ncommand = "serve"\nenv = { QUIET = true, LEVEL = 2 }\n'
    files = config(harbor={"runtime_env": ["COLOUR=blue", "TOKEN"]}) | {"evals/environment/mcp_servers.toml": server}
    laptop.run(make_skill(cases(1), files=files), "--agent", "chat")
    environment = laptop.records("plans")[0]["environment"]
    assert environment["variables"] == {"COLOUR": "blue", "TOKEN": "${TOKEN}"}
    assert environment["mcpServers"][0]["command"] == ["env", "QUIET=true", "LEVEL=2", "serve"]


def test_set_up_runs_alike_in_both_arms_and_the_users_variables_stay_out_unless_named(laptop, make_skill):
    setup = [
        "find . -name SKILL.md > seen; echo $COLOUR-$TOKEN-$PRIVATE > made",
        "(until [ -e /tmp/started ]; do sleep 0.05; done; echo noise; echo up > server) &",
    ]
    variables = {"COLOUR": "blue", "TOKEN": "${TOKEN}", "PRIVATE": "${PRIVATE}"}
    skill = make_skill(
        cases(1), files=config(harbor={"pre_agent_setup": setup, "runtime_env": variables, "agent_workdir": "/srv/job"})
    )
    agent = "command:touch /tmp/started; until [ -s server ]; do sleep 0.05; done; pwd; cat seen made server"
    result = laptop.run(skill, "--agent", agent, "--timeout", 60, "--env", "TOKEN", TOKEN="t", PRIVATE="p").result
    assert answers(laptop) == dict.fromkeys(("with", "without"), "/srv/job\nblue-t-\nup")
    assert result["problems"][0].endswith("not passed in (--env, or a profile's env): PRIVATE")
    assert {file["path"] for file in laptop.records("executions")[0]["report"]["files"]} == {"server", "/tmp/started"}


def test_a_failing_set_up_is_not_scored_and_stops_only_its_skill(laptop, make_skill):
    make_skill(cases(20), "broken", files=config(harbor={"setup_commands": "echo no licence >&2; exit 7"}))
    make_skill(cases(1), "fine")
    broken, fine = laptop.run("skills").json["results"]
    assert broken["verdict"] == "not-run"
    assert fine["pairs"] == 1
    assert "setup: set-up command 1 exited with 7: no licence" in broken["problems"][-1]


def test_companions_are_in_both_arms_without_their_evals(laptop, make_skill):
    make_skill(cases(1), "helper")
    skill = make_skill(cases(1), files=config(skill_workspace={"mode": "group", "include": ["helper"]}))
    laptop.run(skill, "--agent", "command:cd .agents/skills; find * -type f")
    assert answers(laptop) == {"with": "demo/SKILL.md\nhelper/SKILL.md", "without": "helper/SKILL.md"}


def test_the_comparison_arm_can_hold_an_older_version(laptop, make_skill, tmp_path):
    older = write_files(tmp_path / "older", skill_files([], body=FACT))
    result = laptop.run(make_skill(cases(10), body="FACT the code is 1234"), "--baseline", older).result
    assert result["verdict"] == "harms"
    assert result["score"] == {"with": 0, "without": 1}
    assert result["baseline"] == laptop.records("plans")[0]["baseline"]["digest"]


GRADER = """
import json, os
entry, trajectory = (json.load(open(os.environ[name])) for name in ("HARBOR_ENTRY_JSON", "HARBOR_ATIF_PATH"))
assert trajectory["steps"][0]["message"] == entry["question"] and "OPENAI_API_KEY" not in os.environ
assert not os.path.exists(".agents/skills/demo")
right = entry["wanted"] in open("code.txt").read()
json.dump({"overall": 0.75 * right, "custom_metrics": {"style": 0.5}}, open(os.environ["HARBOR_REWARD_JSON"], "w"))
"""


@pytest.mark.parametrize(("mode", "score"), [("custom_only", 0.75), ("default_plus_custom", 0)])
def test_a_custom_grader_runs_in_a_second_sandbox(laptop, make_skill, mode, score):
    skill = make_skill(cases(1, wanted="4711"), files={"evals/grader.py": GRADER} | config(grading={"mode": mode}))
    result = laptop.run(skill, "--agent", COPIES_CODE).result
    assert result["score"] == {"with": score, "without": 0}
    assert {m["name"]: m["lift"]["value"] for m in result["details"]["customMetrics"]} == {"overall": 0.75, "style": 0}
    for answer in answers(laptop).values():
        assert answer.count("No such file") == 2


def test_a_grader_that_leaves_no_reward_scores_nothing(laptop, make_skill):
    skill = make_skill(cases(1), files={"evals/grader.sh": "echo oops"} | config(grading={"mode": "custom_only"}))
    done = laptop.run(skill, "--agent", "chat")
    assert done.returncode == 3
    assert done.result["pairs"] == 0
    assert len(laptop.records("executions")) == 2
    assert "judge: the skill's own grader failed: grader.sh left no usable reward" in done.result["problems"][0]


def test_a_harbor_task_is_graded_by_its_tests_and_an_agent_cannot_write_its_own_reward(laptop, tmp_path):
    skill = write_files(tmp_path / "demo", {"SKILL.md": manifest()} | harbor_task())
    result = laptop.run(
        skill, "--agent", f"{COPIES_CODE}; mkdir -p /logs/verifier; echo 1 > /logs/verifier/reward.txt; true"
    ).result
    assert result["score"] == {"with": 1, "without": 0}
    assert result["problems"] == ["it names the image debian:12, but runs in the default sandbox unless you name one"]


def test_a_named_image_replaces_the_dockerfile_and_the_runner_is_injected_into_it(laptop, model, tmp_path):
    skill = write_files(tmp_path / "demo", {"SKILL.md": manifest()} | harbor_task(dockerfile="FROM x\nCOPY . /app\n"))
    # An image with a shell and its libraries, but no Python. It even holds a copy of the skill.
    image = write_files(
        tmp_path / "image", {"app/given.txt": "from the image", "app/.agents/skills/demo/SKILL.md": manifest()}
    )
    for name in ("bin", "lib", "lib64"):
        (image / name).symlink_to(f"usr/{name}")
    for program in ("bash", "cat", "grep"):
        for path in (shutil.which(program), *libraries_of(shutil.which(program))):
            place = image / "usr" / path.removeprefix("/usr").lstrip("/")
            place.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, place)
    agent = "command:grep -rho 4711 .agents/skills > code.txt; cat given.txt; type python3 || echo , no python"
    assert laptop.run(skill, "--agent", agent, "--image", image).result["score"] == {"with": 1, "without": 0}
    assert set(answers(laptop).values()) == {"from the image, no python"}


def libraries_of(program):
    return re.findall(
        r"(/\S+) \(0x", subprocess.run(["ldd", program], capture_output=True, text=True, check=True).stdout
    )


def test_what_cannot_be_provided_is_named_before_any_money_is_spent(laptop, make_skill):
    servers = '[[mcp_servers]]\nname = "api"\nurl = "http://localhost:8080"'
    make_skill(cases(1), "remote", files={"evals/environment/mcp_servers.toml": servers})
    make_skill(cases(1), "sidecar", files={"evals/environment/docker-compose.yaml": "services: {main: {}, db: {}}"})
    remote, sidecar = laptop.plan("skills").json["skills"]
    assert remote["problems"][0] == "builtin cannot use these MCP servers, in either arm: api"
    assert sidecar["trials"] == 0
    assert "sidecar containers are not supported" in sidecar["problems"][0]


def test_a_grader_finds_empty_folders_and_links_but_none_into_its_own_files(laptop, make_skill):
    grader = 'test -d out -a "$(cat link hard)" = aa -a ! -e cheat && echo 1 > $HARBOR_REWARD_TXT'
    skill = make_skill(cases(1), files={"evals/grader.sh": grader} | config(grading={"mode": "custom_only"}))
    agent = "command:mkdir out; printf a > file; ln -s file link; ln file hard; ln -s ../tests/entry.json cheat"
    assert laptop.run(skill, "--agent", agent).result["score"] == {"with": 1, "without": 1}


def test_files_and_settings_of_the_environment_that_do_not_apply_are_named(laptop, make_skill):
    servers = '[[mcp_servers]]\nname = "a"\ncommand = "x"\ncwd = "/"\n[mcpServers.b]\ncommand = "y"'
    skill = make_skill(
        cases(1), files={"evals/environment/mcp_servers.toml": servers, "evals/environment/data.csv": ""}
    )
    named = [problem.split()[-1] for problem in laptop.plan(skill).json["skills"][0]["problems"]]
    assert named == ["cwd", "mcpservers", "data.csv"]


@pytest.mark.parametrize(
    ("written", "score"), [("0.5", 0.5), ('{"right": 1, "tidy": 0.5}', 0.75), ('{"passed": 9, "failed": 1}', None)]
)
def test_a_reward_may_be_a_bare_number_or_several_named_ones_but_not_counts(laptop, make_skill, written, score):
    grader = {"evals/grader.sh": f"echo '{written}' > /logs/verifier/reward.json"}
    skill = make_skill(cases(1), files=grader | config(grading={"mode": "custom_only"}))
    assert laptop.run(skill, "--agent", "chat").result["score"] == {"with": score, "without": score}


def git(folder, *arguments):
    identity = ["-c", "user.name=Tester", "-c", "user.email=tester@example.com"]
    subprocess.run(["git", "-C", folder, *identity, *arguments], check=True, capture_output=True)


def committed(folder):
    for arguments in (["init"], ["add", "."], ["commit", "--message=First draft"], ["pack-refs", "--all"]):
        git(folder, *arguments)
    return folder


def test_a_repository_that_is_an_input_keeps_its_history_but_no_password(laptop, make_skill):
    skill = make_skill(cases(1), files={"evals/files/shop/a.txt": "a"})
    shop = committed(skill / "evals/files/shop")
    git(shop, "remote", "add", "origin", "https://me:hunter2@git.example/shop")
    git(shop, "config", "http.extraheader", "AUTHORIZATION: basic hunter2")
    script = "cd input/shop; git log --format=%s; git status --short; git remote get-url origin; grep -r hunter2 .git"
    laptop.run(skill, "--agent", f"command:{script}; true")
    for execution in laptop.records("executions"):
        assert execution["report"]["answer"].split("\n")[:2] == ["First draft", "https://git.example/shop"]
        assert "hunter2" not in execution["report"]["answer"]
    assert "local/demo/evals/files/shop/.git/HEAD" in gather(skill, ())[0].files


def test_the_baseline_gets_no_history_that_holds_the_skill(laptop, make_skill):
    skill = make_skill(cases(1), files={"evals/files/shop/a.txt": "a", "evals/files/shop/docs/SKILL.md": manifest()})
    committed(skill / "evals/files/shop")
    laptop.run(skill, "--agent", "command:find . -name HEAD | grep -c . || true")
    assert laptop.by_arm("executions")["without"]["report"]["answer"].strip() == "0"


def test_a_dataset_from_elsewhere_keeps_the_skills_files(laptop, make_skill):
    skill = make_skill(cases(1), files={"evals/files/given.txt": "4711"})
    write_files(laptop.folder, {"other.json": json.dumps([*cases(1), cases(2, files=["files/given.txt"])[1]])})
    result = laptop.run(skill, "--dataset", "other.json", "--agent", "command:cat input/given.txt").result
    assert (result["pairs"], result["score"]) == (2, {"with": 1, "without": 1})


def test_debians_chromium_starts_in_the_sandbox(laptop, make_skill):
    page = "'data:text/html,<script>document.write(4700 + 11)</script>'"
    agent = f"command:chromium --headless --no-sandbox --disable-gpu --dump-dom {page}"
    assert laptop.run(make_skill(cases(1)), "--agent", agent).result["score"] == {"with": 1, "without": 1}
