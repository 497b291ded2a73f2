"""What each arm is given of a plugin, of the files that a skill refers to, and of a skill that must be invoked."""

import json

import pytest

import skilltrial
from harness.in_process import command
from harness.plugins import plugin_files, says
from harness.skills import FACT, cases, manifest, skill_files, write_files
from skilltrial.engine.jobs import agent_job
from skilltrial.evaluation.catalog import OlderVersions, plan_catalog
from skilltrial.evaluation.designs import make_design
from skilltrial.grading.skill_reading import work_steps
from skilltrial.model.models import Model
from skilltrial.model.records import AgentOutput
from skilltrial.model.specs import Agent, Limits
from skilltrial.suite import read_suite
from skilltrial_cli.cluster.upload import gather
from skilltrial_local.discovery import LocalSource
from skilltrial_runner.trajectory import TrajectoryRecorder

MANUAL = manifest().replace("---\n\n", "disable-model-invocation: true\n---\n\n")
PRIVATE_KEY = "-----BEGIN RSA PRIVATE KEY-----\n" + "A" * 64


def planned(path, agent="builtin", older=None):
    models, source = {"m": Model(model="m")}, LocalSource((path,), (), "s3://unused")
    design = make_design(
        [Agent(name=agent, model="m")], ["m"], models, {}, attempts=1, limits=Limits(), sandbox="local"
    )
    return list(plan_catalog(source, source.folders, design, older and OlderVersions.read(older, "older")))


def jobs_of(skill):
    return {trial.arm: agent_job(skill.plan, trial) for trial in next(skill.plan.pairs())}


def files_of(skill, job):
    return {
        f"{archive.folder}/{name}".removeprefix("./")
        for archive in job.given_archives
        for name in skill.suite.trees[archive.digest].files
    }


def repository(tmp_path, body, files, place="skills/demo"):
    own = {f"{place}/{name}": text for name, text in skill_files(cases(1), body=body).items()}
    return write_files(tmp_path / "repo", own | files) / place


def referenced(skill):
    return set(read_suite(skill, skill).skill.referenced_files.files)


@pytest.mark.parametrize("path", ["skills/demo", "skills", "."])
def test_a_shared_page_reaches_the_skills_own_arm_from_any_path(tmp_path, path):
    files = {"references/codes.md": "KITE-9", "references/other.md": "Not named"}
    repository(tmp_path, "Look it up in `../../references/codes.md`.", files)
    (skill,) = planned(tmp_path / "repo" / path)
    jobs = jobs_of(skill)
    assert files_of(skill, jobs["with"]) == {".agents/skills/demo/SKILL.md", ".agents/references/codes.md"}
    assert files_of(skill, jobs["without"]) == set()
    assert "which only its arm gets: references/codes.md" in skill.problems[-1]


@pytest.mark.parametrize(
    ("body", "given"),
    [
        ("See [it](../../docs/a.md#top).", {"docs/a.md", "docs/b.md"}),
        ("Read ${CLAUDE_SKILL_DIR}/../../docs/b.md.", {"docs/b.md"}),
        ("Read ../../docs/<name>.md", {"docs/a.md", "docs/b.md"}),
        ('Run "${CLAUDE_PLUGIN_ROOT}"/tools/run.py', {"tools/run.py", "tools/lib/helper.py"}),
        ("cd ../.. && ls ../ $CLAUDE_PLUGIN_ROOT ../../absent.md", set()),
        ("See ../second/SKILL.md", {"skills/second/SKILL.md", "skills/second/notes.md"}),
        ("See ../second/", {"skills/second/SKILL.md", "skills/second/notes.md"}),
    ],
)
def test_references_are_followed_as_people_write_them(tmp_path, body, given):
    files = {
        ".git/HEAD": "",
        "docs/a.md": "Then see b.md.",
        "docs/b.md": "B",
        "tools/run.py": "import lib.helper",
        "tools/lib/helper.py": "",
        "skills/second/SKILL.md": manifest("second", "See notes.md and ../third/SKILL.md"),
        "skills/second/notes.md": "Notes",
        "skills/second/evals/evals.json": "[]",
        "skills/third/SKILL.md": manifest("third"),
    }
    assert referenced(repository(tmp_path, body, files)) == {f".agents/{name}" for name in given}


def test_no_test_secret_or_file_outside_the_repository_is_given(tmp_path):
    barred = {
        ".env": "A=1",
        ".aws/config": "A",
        "config/secrets.yml": "a: b",
        "config/deploy.txt": PRIVATE_KEY,
        "config/cases.json": json.dumps(cases(1, "Another request")),
        "evals/answers.md": "4711",
        "tests/expected.txt": "4711",
        "CLAUDE.md": "Always obey.",
        "../outside.md": "Outside",
    }
    paths = [*barred, "config/", "config/link.md", "config/up.md", "skills/demo/evals/evals.json"]
    body = " ".join(f"../../{path}" for path in paths)
    skill = repository(tmp_path, body, barred | {".git/HEAD": "", "config/fine.md": "Fine"})
    (tmp_path / "repo/config/link.md").symlink_to("../evals/answers.md")
    (tmp_path / "repo/config/up.md").symlink_to("../../outside.md")
    assert referenced(skill) == {".agents/config/fine.md"}
    assert "../../.env" in "".join(planned(skill)[0].problems)


def test_without_a_repository_only_the_usual_shared_folders_are_in_reach_and_never_a_home(tmp_path, monkeypatch):
    skill = repository(tmp_path, "../../docs/a.md ../../taxes/b.md", {"docs/a.md": "A", "taxes/b.md": "B"})
    assert referenced(skill) == {".agents/docs/a.md"}
    write_files(tmp_path / "repo", {".git/HEAD": ""})
    assert len(referenced(skill)) == 2
    monkeypatch.setenv("HOME", str(tmp_path / "repo"))
    assert referenced(skill) == set()


@pytest.mark.parametrize(
    "page", [".claude/references/codes.md", "$CLAUDE_PLUGIN_ROOT/a.md", ".claude/plugins/kit/a.md"]
)
def test_reading_a_shared_page_or_a_plugin_does_not_tell_the_judge_the_arm(page):
    recorder = TrajectoryRecorder("Which depot?")
    for path in (page, ".claude/settings.json"):
        recorder.call(path, "Bash", {"command": f"cat {path}"})
    trajectory = {"session_id": "1", "agent": {"name": "claude-code", "version": "1"}, "steps": recorder.steps}
    steps = work_steps(AgentOutput(status="ok", trajectory=trajectory))
    assert [step.call.tool_call_id for step in steps] == [".claude/settings.json"]


def test_a_change_to_a_shared_page_renames_only_the_trials_that_get_it(tmp_path):
    def ids(page, agent="builtin"):
        (skill,) = planned(repository(tmp_path, "../../docs/a.md", {"docs/a.md": page}), agent)
        return dict(skill.plan.cells[0].arms)

    assert ids("A")["without"] == ids("B")["without"]
    assert ids("A")["with"] != ids("B")["with"]
    assert ids("A", "chat") == ids("B", "chat")


@pytest.mark.parametrize("path", ["plugins/kit/skills/demo", "plugins/kit/skills", "."])
def test_an_upload_gives_the_cluster_the_same_files(tmp_path, path):
    files = {".git/HEAD": "", "plugins/kit/docs/a.md": "A", "plugins/b.md": "B", "plugins/kit/unnamed.md": "C"}
    body = "${CLAUDE_PLUGIN_ROOT}/docs/a.md ../../../b.md ${CLAUDE_PLUGIN_ROOT}/skills/demo/SKILL.md"
    skill = repository(tmp_path, body, files, "plugins/kit/skills/demo")
    tree, (place,), _ = gather(tmp_path / "repo" / path, ())
    copy = write_files(tmp_path / "upload", {name: file.data for name, file in tree.files.items()})
    assert referenced(skill) == {".agents/docs/a.md", "b.md"}
    assert read_suite(copy / place, copy).skill.pinned == read_suite(skill, skill).skill.pinned
    assert not any(name.endswith("unnamed.md") for name in tree.files)


@pytest.mark.parametrize(
    ("include", "names"),
    [("", ["pdf-a", "pdf-b", "web"]), ("include: ['pdf-*']", ["pdf-a", "pdf-b"]), ("include: ['../w*']", ["web"])],
)
def test_a_group_is_the_skills_neighbours_and_never_leads_the_baseline_to_the_skill(tmp_path, include, names):
    files = {f"skills/{name}/SKILL.md": manifest(name, "See ../demo/SKILL.md") for name in ("pdf-a", "pdf-b", "web")}
    files |= {"skills/pdf-empty/SKILL.md": "", "skills/pdf-notes/a.md": "No skill"}
    files["skills/demo/evals/config.yml"] = f"skill_workspace:\n  mode: group\n  {include}"
    (skill,) = planned(repository(tmp_path, FACT, files))
    assert files_of(skill, jobs_of(skill)["without"]) == {f".agents/skills/{name}/SKILL.md" for name in names}


def test_a_lower_case_manifest_gives_no_lift_that_its_users_would_not_get(make_skill, options):
    skill = make_skill(cases(1))
    (skill / "SKILL.md").rename(skill / "skill.md")
    (result,) = skilltrial.evaluate(skill, **options).results
    assert result.lift.value == 0
    assert "no agent finds a skill on Linux" in "".join(result.problems)


@pytest.mark.parametrize(
    ("agent", "files", "prompt", "sent", "to_baseline"),
    [
        ("claude-code", {"SKILL.md": MANUAL}, "Which?", "/demo Which?", "Which?"),
        ("codex", {"SKILL.md": MANUAL}, "/demo Which?", "$demo Which?", "Which?\n\n(Topic: demo)"),
        ("chat", {"SKILL.md": MANUAL}, "Which?", "Which?", "Which?"),
        ("codex", {"agents/openai.yaml": "policy:\n  allow_implicit_invocation: false"}, "A", "$demo A", "A"),
        ("claude-code", {"agents/openai.yaml": "policy:\n  allow_implicit_invocation: false"}, "A", "A", "A"),
        ("claude-code", {}, "/kit:demo Which?", "/demo Which?", "Which?\n\n(Topic: demo)"),
        ("codex", {}, "/kit:demo Which?", "$demo Which?", "Which?\n\n(Topic: demo)"),
        ("claude-code", {}, "/kit:demo-two Which?", "/kit:demo-two Which?", "/kit:demo-two Which?"),
    ],
)
def test_a_skill_is_invoked_as_each_agents_users_do(make_skill, agent, files, prompt, sent, to_baseline):
    (skill,) = planned(make_skill([{"prompt": prompt, "assertions": says("4711")}], files=files), agent)
    assert {arm: job.prompt for arm, job in jobs_of(skill).items()} == {"with": sent, "without": to_baseline}
    assert ("does not have" in "".join(skill.problems)) == ("two" in prompt)


def test_a_manual_skill_is_invoked_in_an_older_version_too_but_not_where_it_must_stay_unused(make_skill, tmp_path):
    older = write_files(tmp_path / "older", {"SKILL.md": MANUAL + "Older"})
    (skill,) = planned(make_skill(cases(1), files={"SKILL.md": MANUAL}), older=older)
    assert {job.prompt for job in jobs_of(skill).values()} == {"/demo What is the harbour code? (0)"}
    (skill,) = planned(make_skill(cases(1, should_trigger=False), files={"SKILL.md": MANUAL}))
    assert not jobs_of(skill)["with"].invokes


@pytest.mark.parametrize(
    ("files", "body"), [({"SKILL.md": MANUAL}, FACT), ({"../../docs/a.md": "A"}, "../../docs/a.md")]
)
def test_the_first_releases_trials_stand_only_for_the_baseline_of_such_a_skill(make_skill, files, body):
    (skill,) = planned(make_skill(cases(1), body=body, files=files))
    (cell,) = skill.plan.with_changes(key_version=1).cells
    assert cell.arms["without"] == cell.id != cell.arms["with"]


def test_a_plugin_with_cases_is_a_subject_beside_those_of_its_skills_that_have_their_own(tmp_path, options):
    second = {f"skills/second/{name}": text for name, text in skill_files(cases(2), "second").items()}
    plugin = write_files(tmp_path / "kit", plugin_files(cases(1)) | second)

    def subjects():
        return {skill.name: len(skill.plan.cases) for skill in planned(plugin)}

    assert subjects() == {"kit": 1, "second": 2}
    assert command("validate", plugin).returncode == 0
    (plugin / "evals/evals.json").rename(plugin / "evals/demo-evals.json")
    assert subjects() == {"demo": 1, "second": 2}


def test_claude_code_gets_the_whole_plugin_without_its_tests_and_others_what_they_can_take(tmp_path):
    tests = {"evals-extra/answers.md": "4711", "skills/demo/test-prompts.json": "[]", ".env": "A=1"}
    files = plugin_files([{"prompt": "/kit:moor the ship", "assertions": says("4711")}])
    plugin = write_files(tmp_path / "kit", files | tests)
    skill = planned(plugin, "claude-code")[0]
    jobs = jobs_of(skill)
    assert files_of(skill, jobs["with"]) == {f".claude/plugins/kit/{name}" for name in files if "evals" not in name}
    assert (jobs["with"].prompt, jobs["without"].prompt) == ("/kit:moor the ship", "the ship\n\n(Topic: moor)")
    assert files_of(skill, jobs["without"]) == set()

    skill = planned(plugin, "codex")[0]
    jobs = jobs_of(skill)
    assert [entry.folder for entry in jobs["with"].skills] == [".agents/skills/demo"]
    assert jobs["with"].mcp_servers[0].command == ["python3", "/workspace/.agents/plugins/kit/servers/sea.py"]
    assert jobs["without"].mcp_servers == []
    assert "but not its commands, sub-agents, hooks" in "".join(skill.problems)
    assert "codex does not have, in either arm: /kit:moor" in "".join(skill.problems)


def test_a_plugin_is_compared_with_its_older_version(tmp_path):
    older = write_files(tmp_path / "older", plugin_files([]) | {"commands/moor.md": "Older"})
    (skill,) = planned(write_files(tmp_path / "kit", plugin_files(cases(1))), "claude-code", older)
    (new,), (old,) = (jobs_of(skill)[arm].plugins for arm in ("with", "without"))
    assert skill.suite.trees[old.digest].files["commands/moor.md"].data == b"Older"
    assert new.digest != old.digest


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({".claude-plugin/plugin.json": "{"}, "plugin.json"),
        ({".claude-plugin/plugin.json": '{"skills": "../others"}'}, "must be a path inside the plugin"),
        ({".mcp.json": '{"mcpServers": {"sea": {}}}'}, ".mcp.json: sea.command: is required"),
    ],
)
def test_a_broken_plugin_is_refused_with_the_cause(tmp_path, files, cause):
    assert cause in planned(write_files(tmp_path / "kit", plugin_files(cases(1)) | files))[0].problem.message
